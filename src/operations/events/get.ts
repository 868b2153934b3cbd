import { setTimeout as sleep } from 'node:timers/promises';
import { EVENT_KINDS, isAbout, type SlipwayEvent } from '../../core/events/event.ts';
import { FILE_SOURCE } from '../../core/ids.ts';
import type { Problem } from '../../manifests/problems.ts';
import { remoteVariableIn } from '../../temporal/settings.ts';
import { EventLog, searchMarkOf, type EventQuery } from '../../worker/home/event-log.ts';
import { InputError, unplaced } from '../errors.ts';
import type { Session } from '../session.ts';

export interface EventOptions {
  /** `NAME` or `KIND/NAME`. A pool, a cluster or a host includes its machines. */
  name?: string;
  namespace?: string;
  allNamespaces?: boolean;
  /** How far to look back. Without it, the result is the latest 1,000. */
  sinceMs?: number;
  /** Gets the events so far, and then the new ones as they come, until `signal`. The result is then empty. */
  onEvents?: (events: SlipwayEvent[]) => Promise<void> | void;
  signal?: AbortSignal;
  onNote?: (note: Problem) => void;
}

const LATEST = 1_000;
const WATCH_MS = 250;
/** An event that is written twice comes again within moments. */
const IDS_KEPT = 20_000;

/** Oldest first. It needs no Temporal, unless it watches. */
export async function events(session: Session, options: EventOptions): Promise<SlipwayEvent[]> {
  const { sinceMs, onEvents, onNote, signal } = options;
  const [log, query] = [new EventLog(session.home), queryOf(options)];
  if (remoteVariableIn(session.env) && !log.recall(searchMarkOf(FILE_SOURCE)))
    onNote?.(
      unplaced(`No worker has written to ${log.folder}. To see what the workers record, share that folder with them.`),
    );

  const readNew = onEvents && log.follow(query);
  const past = log.read(query, sinceMs === undefined ? LATEST + 1 : Infinity);
  if (sinceMs === undefined && past.length > LATEST) {
    past.shift();
    onNote?.(unplaced(`These are the latest ${LATEST} events. To see all of a period, give one, as in --since 7d.`));
  }
  if (!readNew) return past;

  // Nothing is noticed unless the embedded service runs.
  await session.joinIfAny();
  await onEvents(past);
  let known = new Set(past.map(({ id }) => id));
  while (await sleep(WATCH_MS, true, { signal }).catch(() => false)) {
    await session.keepService();
    await session.joinIfAny();
    const fresh = readNew().filter(({ id }) => !known.has(id) && known.add(id));
    if (known.size > 2 * IDS_KEPT) known = new Set([...known].slice(-IDS_KEPT));
    if (fresh.length > 0) await onEvents(fresh);
  }
  return [];
}

function queryOf({ name, namespace = 'default', allNamespaces, sinceMs }: EventOptions): EventQuery {
  const about = name === undefined ? undefined : parseSubject(name);
  return {
    since: sinceMs === undefined ? undefined : new Date(Math.max(Date.now() - sinceMs, 0)).toISOString(),
    mentions: about && JSON.stringify(about.name),
    matches: (event) =>
      (allNamespaces || (event.namespace ?? namespace) === namespace) && (!about || isAbout(event, about)),
  };
}

function parseSubject(text: string): { kind?: string; name: string } {
  const [, kind, name] = /^(?:([^/]*)\/)?([^/]+)$/.exec(text) ?? [];
  if (name && (kind === undefined || EVENT_KINDS.some((known) => known === kind))) return { kind, name };
  throw new InputError(`Give NAME or KIND/NAME, where KIND is one of ${EVENT_KINDS.join(', ')}.`);
}
