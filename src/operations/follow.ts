// Waiting for workflows to reach a goal. It reads only Temporal's own stores, so it puts no load on a worker.
import { isGrpcServiceError } from '@temporalio/client';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { verdictsIn, type Verdict } from '../core/entity.ts';
import { isTakenOver } from '../core/installation.ts';
import type { Explained } from '../core/reasons.ts';
import type { Signal } from '../core/signals.ts';
import { CONCURRENCY } from '../temporal/workflows.ts';
import { InputError } from './errors.ts';
import type { Goal, Item, Kind, State, Status } from './kinds/kind.ts';
import { ABANDONED, listWithMemos, look, type Found, type Lookup } from './lookup.ts';
import { request } from './requests.ts';
import type { Session } from './session.ts';

export type Action =
  | ('created' | 'updated' | 'unchanged' | 'retried' | 'scaled' | 'deleted' | 'forgotten' | 'absent')
  | ('stopped' | 'started' | 'restarted' | 'replaced' | 'moved' | 'paused' | 'resumed' | 'kept' | 'restored');

/** What was done to one object, and how far it has come. */
export interface Progress<S extends Status = Status> {
  action: Action;
  /** Still `waiting` at the end if the wait timed out, or none was asked for. */
  state: State;
  item: Item<S>;
  /** False while `item` still shows what was there before the action. */
  current: boolean;
  /** What the workflow has said of the request. Unset until it has, and where none was sent. */
  verdict?: Verdict['state'];
  /** Set by `apply` for a machine whose VM was there already, and was taken over. */
  adopted?: boolean;
  /** Set by whatever may destroy a VM: the cluster that it is on. */
  cluster?: string;
  /** Why it failed, where `item` cannot say. */
  problem?: string;
  /** The code for that. */
  reason?: string;
  /** Its page in the Temporal UI, where that is known. */
  link?: string;
}

export interface WaitOptions {
  /** Default: 20 minutes. When it has passed the operation returns, and the work goes on. */
  timeoutMs?: number;
  /** Ends the wait as a timeout does. */
  signal?: AbortSignal;
  /** Called once the requests are made, then after each look. */
  onProgress?: (progress: Progress[]) => void;
}

export interface GoalOptions extends WaitOptions {
  /** Default: `running`, which for `stop` means until it has stopped. */
  wait?: Goal | 'none';
}

export interface Tracker {
  kind: Kind;
  progress: Progress;
  /** Until the verdict under this id has come, the status is from before the request. */
  requestId?: string;
  /** In place of the operation's goal. */
  goal?: 'gone';
  /** In place of the kind's own, for an operation that has another end than a running machine. */
  stateOf?: (status: Status) => State;
}

export function trackerOf(kind: Kind, item: Item, action: Action, requestId?: string): Tracker {
  return { kind, progress: { action, state: 'waiting', item, current: requestId === undefined }, requestId };
}

/** Sends a request, and returns what follows it. */
export async function ask<Data>(
  session: Session,
  { kind, item }: { kind: Kind; item: Item },
  action: Action,
  signal: Signal<Data>,
  data: Data,
): Promise<Tracker> {
  // If the workflow has ended meanwhile, no verdict comes, and the next look says how it ended.
  return trackerOf(kind, item, action, (await request(session, item, signal, data)) ?? 'unsent');
}

export const DEFAULT_TIMEOUT_MS = 20 * 60_000;
/** So few are asked for one by one, which costs less than listing all, and is not held to ten calls a second. */
const FEW = 4;
const PAUSE_MS = { few: 25, many: 100, patient: 1_000, longest: 5_000 };
const QUICK_FOR_MS = 5 * 60_000;
const CALL_TIMEOUT_MS = 10_000;
/** What is being deleted cannot be applied, so the next command waits for a deletion that takes no longer. */
const DELETION_TURN_MS = 60_000;
/** A worker that takes no request for so long is down, and must not hold up every command. */
const UNHEARD_MS = 15_000;
/** gRPC's DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED and UNAVAILABLE. */
const TRANSIENT_CODES = [4, 8, 14];

/** A program in plain JavaScript can pass anything. */
export function checkWait(wait: string = 'running'): Goal | 'none' {
  if (wait === 'running' || wait === 'address' || wait === 'none') return wait;
  throw new InputError(`There is no "${wait}" to wait for. Use running, address or none.`);
}

export async function follow(
  session: Session,
  trackers: Tracker[],
  goal: Goal | 'gone' | 'none',
  { timeoutMs = DEFAULT_TIMEOUT_MS, signal, onProgress }: WaitOptions,
): Promise<Progress[]> {
  const report = (): Progress[] => {
    const progress = trackers.map(({ progress }) => ({ ...progress, link: session.linkTo(progress.item.workflowId) }));
    onProgress?.(progress);
    return progress;
  };
  const waiting = (): Tracker[] => trackers.filter(({ progress }) => progress.state === 'waiting');
  for (const tracker of waiting()) {
    record(tracker, { life: 'running', item: tracker.progress.item }, goal === 'none' ? 'running' : goal);
  }
  const deletes = trackers.some((tracker) => (tracker.goal ?? goal) === 'gone');
  session.turn?.passOn(
    () => untilHeard(session, trackers),
    goal === 'none' ? Infinity : deletes ? DELETION_TURN_MS : 0,
  );
  let latest = report();
  const started = Date.now();
  const left = (): number => started + timeoutMs - Date.now();
  let outages = 0;
  let lookMs = 0;
  while (goal !== 'none' && waiting().length > 0 && left() > 0) {
    const pause = Math.min(pauseFor(waiting().length, Date.now() - started, lookMs, outages), left());
    await sleep(pause, undefined, { signal }).catch(() => undefined);
    if (signal?.aborted) break;
    const lookedAt = Date.now();
    outages = (await toleratingOutage(session, () => refresh(session, waiting(), goal))) ? 0 : outages + 1;
    lookMs = Date.now() - lookedAt;
    latest = report();
  }
  return latest;
}

/** Until the lists, which the next command plans from, show each new object and each verdict. */
async function untilHeard(session: Session, trackers: Tracker[]): Promise<void> {
  let unheard = trackers.filter(({ requestId, progress }) => requestId ?? progress.action === 'created');
  for (let heardAt = Date.now(); unheard.length > 0 && Date.now() - heardAt < UNHEARD_MS;) {
    await sleep(pauseFor(unheard.length, 0, 0, 0));
    const listed = await listAll(session, unheard);
    const left = await pLimit(CONCURRENCY).map(unheard, async (tracker) => {
      const { kind, progress, requestId } = tracker;
      const found = listed.get(progress.item.workflowId);
      if (found) return !requestId || hasAnswered(verdictOn(tracker, found)) ? [] : [tracker];
      return (await look(session, kind, progress.item)).life === 'running' ? [tracker] : [];
    });
    if (left.flat().length < unheard.length) heardAt = Date.now();
    unheard = left.flat();
  }
}

/** The running workflows of the trackers' kinds, by id. */
async function listAll(session: Session, trackers: Tracker[]): Promise<Map<string, Found>> {
  const kinds = [...new Set(trackers.map(({ kind }) => kind))];
  const lists = await Promise.all(kinds.map((kind) => listWithMemos(session, kind)));
  return new Map(lists.flat().map((found) => [found.item.workflowId, found]));
}

function pauseFor(count: number, elapsedMs: number, lookMs: number, outages: number): number {
  // While hundreds wait, the end is far off and each look is costly: 0.2 s for 40, and 2.6 s for 200.
  const quick = count <= FEW ? PAUSE_MS.few : PAUSE_MS.many + (count / 4) ** 2;
  // A slow answer means a busy server, which has better things to do.
  const courteous = elapsedMs < QUICK_FOR_MS ? Math.min(5 * lookMs, PAUSE_MS.patient) : PAUSE_MS.patient;
  const usual = Math.max(quick, courteous);
  return Math.min(usual * 4 ** outages, PAUSE_MS.longest);
}

/** False if Temporal is throttling or restarting, which the work itself survives. */
export async function toleratingOutage(session: Session, read: () => Promise<void>): Promise<boolean> {
  await session.keepService();
  const client = await session.temporal();
  try {
    await client.withDeadline(Date.now() + CALL_TIMEOUT_MS, read);
    return true;
  } catch (error) {
    const cause = error instanceof Error && error.cause ? error.cause : error;
    if (isGrpcServiceError(cause) && TRANSIENT_CODES.includes(cause.code)) return false;
    throw error;
  }
}

async function refresh(session: Session, trackers: Tracker[], goal: Goal | 'gone'): Promise<void> {
  const listed = await listAll(session, trackers.length > FEW ? trackers : []);
  await pLimit(CONCURRENCY).map(trackers, async (tracker) => {
    const { kind, progress } = tracker;
    const found = listed.get(progress.item.workflowId);
    // A list may lag, so it is believed only about the run that is known, and never about a failure or an end.
    // Nor is it believed if it is from before a verdict that a look has shown.
    const isBehind = progress.current && tracker.requestId && !hasAnswered(verdictOn(tracker, found));
    const believed =
      found?.item.runId === progress.item.runId && !isBehind && stateOf(tracker, found.item, goal) !== 'failed';
    record(tracker, believed ? found : await look(session, kind, progress.item), goal);
  });
}

const stateOf = ({ kind, stateOf: own }: Tracker, status: Status, goal: Goal | 'gone'): State =>
  own?.(status) ?? kind.stateOf(status, goal);

const verdictOn = ({ requestId }: Tracker, lookup: Lookup | undefined): Verdict | undefined =>
  verdictsIn(lookup?.memo).find(({ id }) => id === requestId);

const hasAnswered = (verdict: Verdict | undefined): boolean => !!verdict && verdict.state !== 'received';

/** The status of a machine whose operation has failed mostly gives the same reason, and then speaks for itself. */
function fail(progress: Progress, state: Verdict['state'], { reason, message }: Explained): void {
  progress.state = 'failed';
  if (state === 'refused') progress.action = 'unchanged';
  if (state === 'refused' || reason !== progress.item.reason) Object.assign(progress, { reason, problem: message });
}

function record(tracker: Tracker, lookup: Lookup, usualGoal: Goal | 'gone'): void {
  const { progress, goal = usualGoal } = tracker;
  const { life, item } = lookup;
  if (life === 'running') {
    const verdict = verdictOn(tracker, lookup);
    progress.verdict = verdict?.state ?? progress.verdict;
    Object.assign(progress, { item, current: progress.current || hasAnswered(verdict) });
    if (verdict?.why) fail(progress, verdict.state, verdict.why);
    else if (progress.current) progress.state = stateOf(tracker, item, goal);
  } else if (life === 'abandoned') {
    Object.assign(progress, { state: 'failed', problem: ABANDONED });
  } else if (goal === 'gone') {
    // The last status names what a deletion has left.
    progress.state = 'done';
    if (item && isTakenOver(item)) progress.action = 'forgotten';
    if (item?.warnings?.length || item?.isDestroyed) Object.assign(progress, { item, current: true });
  } else {
    Object.assign(progress, { state: 'failed', problem: 'It was deleted meanwhile.' });
  }
}
