// Asking a machine to move, stop or start, and waiting for its verdict. Each `requestId` is the same in every try of its
// activity, so that the request counts once.
import { cancellationSignal } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { setTimeout as delay } from 'node:timers/promises';
import { isOpen, verdictsIn, type Verdict } from '../../core/entity.ts';
import type { DrainOutcome, HostRef, Move } from '../../core/hosts.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { whyItCannotMove } from '../../core/machine/operations.ts';
import { MACHINE_SIGNALS } from '../../core/machine/signals.ts';
import { isOperated, type ListedMachine, type MachineStatus } from '../../core/machine/status.ts';
import { STATUS_MEMO } from '../../core/memo.ts';
import { kindOf, type Explained } from '../../core/reasons.ts';
import { lookAtMachine } from '../../temporal/machines.ts';
import { readCordons } from '../../temporal/records.ts';
import { describeIfThere, signalIfRunning } from '../../temporal/workflows.ts';

export const CALLED_OFF: Explained = {
  reason: 'AttemptInterrupted',
  message: 'The host was uncordoned, which ends its drain.',
};

export const isCordoned = async (temporal: Client, { site, host }: HostRef): Promise<boolean> =>
  (await readCordons(temporal, site)).includes(host);

/** Both are undefined once the workflow has ended. */
export async function readVerdict<Status = MachineStatus>(
  temporal: Client,
  workflowId: string,
  requestId?: string,
): Promise<{ status?: Status; verdict?: Verdict }> {
  const { status, memo } = (await describeIfThere(temporal, workflowId)) ?? {};
  if (status?.name !== 'RUNNING') return {};
  return { status: memo?.[STATUS_MEMO] as Status, verdict: verdictsIn(memo).find(({ id }) => id === requestId) };
}

/** With `drained`, it moves only while that host is cordoned. */
export async function moveMachine(
  temporal: Client,
  { ref, ...move }: Move,
  requestId: string,
  drained?: HostRef,
): Promise<DrainOutcome> {
  const id = workflowIdOf('machine', ref);
  const isPlacedElsewhere = ({ built, host }: MachineStatus): boolean => !built && host !== move.from;
  const look = (): Promise<ListedMachine | undefined> => lookAtMachine(temporal, id);
  const isReady = (one?: ListedMachine): boolean => !one || isAtRest(one.status) || isPlacedElsewhere(one.status);
  const seen = await until(look, (one) => !one || !wasOutOfReach(one.status), OBSERVED_WITHIN_MS);
  const machine = isReady(seen) ? seen : await until(look, isReady);
  if (!machine?.status.host) return { ref, action: 'gone' };
  const { host } = machine.status;
  if (isPlacedElsewhere(machine.status) || host === move.to) return { ref, action: 'moved', to: host };
  const obstacle = drained && !(await isCordoned(temporal, drained)) ? CALLED_OFF : whyItCannotMove(machine);
  if (obstacle) return { ref, action: 'stays', ...obstacle };

  const { from = host, to } = move;
  await signalIfRunning(temporal, id, MACHINE_SIGNALS.migrate.name, { from, to }, { requestId });
  // A machine that is paused, or has failed meanwhile, takes the request and does not get to it.
  const { status: after, verdict } = await until(
    () => readVerdict(temporal, id, requestId),
    ({ status, verdict }) =>
      !status || (!!verdict && verdict.state !== 'received' && (!isOpen(verdict) || isAtRest(status))),
  );
  if (!after?.host) return { ref, action: 'gone' };
  const hasMoved = verdict?.state === 'finished' || (host === from && after.host !== from);
  if (hasMoved && after.host === (to ?? after.host)) return { ref, action: 'moved', to: after.host };
  const { reason, message } = verdict?.why ?? after;
  return { ref, action: 'stays', reason: reason ?? 'AttemptInterrupted', message: message ?? 'It was not moved.' };
}

/** The observer takes this long to see the machines again, after the host of the only endpoint has rebooted. */
const OBSERVED_WITHIN_MS = 40_000;

const wasOutOfReach = ({ phase, reason }: MachineStatus): boolean =>
  phase === 'Unknown' && reason === 'ProxmoxUnreachable';

/** With no field, it is done. */
export interface PowerOutcome {
  waits?: Explained;
  failed?: Explained;
  /** It has failed meanwhile, so no retry of this request would start it. */
  skipped?: { message: string };
}

/** Returns once the request has ended, or the machine waits for something else than `shown`. */
export async function powerMachine(
  temporal: Client,
  ref: ObjectRef,
  { action, disrupt, requestId }: { action: 'stop' | 'start'; disrupt?: boolean; requestId: string },
  shown?: string,
): Promise<PowerOutcome> {
  const id = workflowIdOf('machine', ref);
  const before = await readVerdict(temporal, id, requestId);
  if (action === 'start' && !before.verdict && wasStoppedByPerson(before.status)) return {};
  if (action === 'start' && before.status?.phase === 'Failed')
    return { skipped: { message: before.status.message ?? '' } };
  const data = action === 'stop' ? { disrupt, forMaintenance: true } : {};
  await signalIfRunning(temporal, id, MACHINE_SIGNALS[action].name, data, { requestId });
  async function look(): Promise<PowerOutcome | undefined> {
    const { status, verdict } = await readVerdict(temporal, id, requestId);
    if (!status || status.phase === 'Deleting' || verdict?.state === 'finished') return {};
    if (verdict?.why) return { failed: verdict.why };
    const { reason, message } = status;
    const waits = reason && message && (reason === 'Paused' || kindOf(reason) !== 'progress');
    return verdict?.state === 'taken' && waits && message !== shown ? { waits: { reason, message } } : undefined;
  }
  return (await until(look, Boolean)) as PowerOutcome;
}

const wasStoppedByPerson = (status: MachineStatus | undefined): boolean =>
  !!status &&
  !status.forMaintenance &&
  (status.operation === 'stop' || (!!status.stoppedOnRequest && !status.operation && !status.failedOperation));

/** A build, an operation or a deletion that is under way ends first, unless it waits for something. */
export function isAtRest(status: MachineStatus): boolean {
  const { phase, reason } = status;
  if (isOperated(status)) return reason === 'Paused';
  return (
    ['Running', 'Stopped', 'Unknown', 'Failed'].includes(phase) ||
    reason === 'Paused' ||
    kindOf(reason ?? 'Starting') !== 'progress'
  );
}

const PAUSE_MS = { first: 100, longest: 2_000 };

export async function until<T>(read: () => Promise<T>, isDone: (value: T) => boolean, withinMs = Infinity): Promise<T> {
  const deadline = Date.now() + withinMs;
  for (let pause = PAUSE_MS.first; ; pause = Math.min(1.05 * pause, PAUSE_MS.longest)) {
    const value = await read();
    if (isDone(value) || Date.now() > deadline) return value;
    await delay(pause, undefined, { signal: cancellationSignal() });
  }
}
