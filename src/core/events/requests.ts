// Who has asked an entity for what, and how its events put that.
import type { Asker } from '../asker.ts';
import { someOf } from '../words.ts';

/** The latest request of each kind, oldest first. The start of the workflow counts as `create`. */
export type Askers = { signal: string; asker?: Asker }[];

export function noteAsker(record: { askers?: Askers }, signal: string, asker: Asker | undefined): void {
  // A pool passes new settings on to its members, whoever has asked for the work that they are at.
  if (!asker && (!record.askers || signal === 'update')) return;
  record.askers = [...(record.askers ?? []).filter((one) => one.signal !== signal), { signal, asker }];
}

export const askerOf = ({ askers }: { askers?: Askers }, signals: readonly string[]): Asker | undefined =>
  askers?.findLast(({ signal }) => signals.includes(signal))?.asker;

/** The requests that lead to each kind of a machine's attempt. */
export const CAUSES = {
  provision: ['create', 'apply', 'update', 'replace', 'retry'],
  delete: ['delete'],
  change: ['create', 'apply', 'update', 'change', 'stop', 'start', 'restart', 'retry'],
  power: ['apply', 'change', 'stop', 'start', 'restart', 'retry'],
  migrate: ['migrate', 'retry'],
  replace: ['replace', 'retry'],
} as const;

/** For whom a pool or its owner is at work. A retry, a healing or a pause takes no rollout over. */
export const askerOfWork = (record: { askers?: Askers }): Asker | undefined =>
  askerOf(record, ['create', 'apply', 'scale', 'autoscale', 'replace', 'restore', 'delete']) ??
  askerOf(record, ['retry', 'heal', 'pause']);

/** What an owner sends to keep its children up to date. */
const ROUTINE = ['update', 'turn', 'ejectSeed', 'connection'];

const FLAGS = ['forget', 'unprotect', 'deleteLocalData', 'disrupt', 'force', 'adopt', 'fixDrift', 'restart'];

interface Details extends Record<string, unknown> {
  replicas?: number;
  members?: string[];
  by?: number;
  remove?: string[];
  backup?: string;
  from?: string;
  consent?: Record<string, unknown>;
}

/** Undefined for a routine one. It quotes no spec. */
export function describeRequest(signal: string, data: unknown): string | undefined {
  if (ROUTINE.includes(signal)) return undefined;
  const details = (typeof data === 'object' ? (data ?? {}) : { replicas: data }) as Details;
  const { replicas, members, backup, from, by = 0, remove } = details;
  const sentences: Record<string, string> = {
    apply: 'To apply its manifest',
    scale: `To scale it to ${replicas}`,
    autoscale: remove ? `To remove ${someOf(remove, 5)}` : `To ${by < 0 ? 'shrink' : 'grow'} it by ${Math.abs(by)}`,
    replace: `To replace ${members ? someOf(members, 5) : 'it'}`,
    cancelReplace: 'To call a replacement off',
    migrate: `To move it off ${from}`,
    pause: data ? 'To pause it' : 'To resume it',
    backup: 'To back it up',
    restore: `To restore it from ${backup}`,
  };
  const flags = FLAGS.filter((name) => (details[name] ?? details.consent?.[name]) === true);
  return `${sentences[signal] ?? `To ${signal} it`}${flags.length > 0 ? ` (${flags.join(', ')})` : ''}.`;
}
