import { setTimeout as sleep } from 'node:timers/promises';
import { toleratingOutage } from './follow.ts';
import { get, type GetOptions } from './get.ts';
import type { Item } from './kinds/kind.ts';
import type { Session } from './session.ts';

interface WatchOptions extends GetOptions {
  kind: string;
  /** Gets all objects at first. Then it gets each again when it changes, and as `Gone` when it has left. */
  onItems: (items: Item[]) => Promise<void> | void;
  signal: AbortSignal;
}

const WATCH_MS = 500;
/** Longer than continue-as-new can leave a workflow out of a list. */
const GONE_AFTER_LOOKS = 3;

const textOf = ({ runId: _run, createdAt: _created, ...status }: Item): string => JSON.stringify(status);

export async function watch(session: Session, { onItems, signal, name, ...scope }: WatchOptions): Promise<void> {
  const first = await get(session, { ...scope, name });
  await onItems(first);
  const known = new Map(first.map((item) => [item.workflowId, { item, missed: 0 }]));
  while (!signal.aborted) {
    await sleep(WATCH_MS + known.size);
    await toleratingOutage(session, async () => {
      const items = (await get(session, scope)).filter((item) => (name ?? item.name) === item.name);
      const changes = items.filter((item) => {
        const before = known.get(item.workflowId)?.item;
        return !before || textOf(before) !== textOf(item);
      });
      for (const entry of known.values()) entry.missed++;
      for (const item of items) known.set(item.workflowId, { item, missed: 0 });
      for (const { item } of [...known.values()].filter(({ missed }) => missed >= GONE_AFTER_LOOKS)) {
        known.delete(item.workflowId);
        changes.push({ ...item, phase: 'Gone', reason: null, message: null });
      }
      if (changes.length > 0) await onItems(changes);
    });
  }
}
