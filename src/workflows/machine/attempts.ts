// Runs one attempt as a child workflow, and takes its outcome on record.
import {
  CancellationScope,
  condition,
  isCancellation,
  startChild,
  type ChildWorkflowHandle,
} from '@temporalio/workflow';
import { attemptIdOf } from '../../core/ids.ts';
import { ATTEMPT_SIGNALS, type AttemptInput, type AttemptStatus } from '../../core/machine/attempt.ts';
import { mustInterrupt, whyInterrupted } from '../../core/machine/pending-spec.ts';
import { enterPhase, isStuck } from '../../core/machine/phases.ts';
import type { AttemptSummary, MachineRecord } from '../../core/machine/record.ts';
import { hasVm } from '../../core/machine/status.ts';
import { VERSION_MEMO } from '../../core/memo.ts';
import type { Explained } from '../../core/reasons.ts';
import { inPlaceOf } from '../../core/scheduler/overcommit.ts';
import type { AttemptKind } from '../attempt/run.ts';
import { isLongRun, startOnlyChild, wasReset } from '../entity/run.ts';
import { explain, failure, INTERRUPTED } from '../failures.ts';
import { doubtFromNow } from '../proxmox-calls.ts';
import { signals } from '../shared-requests.ts';
import { takeStatus } from './signals.ts';
import type { MachineState } from './state.ts';

const KEPT_ATTEMPTS = 10;

type AttemptWorkflow = (input: AttemptInput) => Promise<AttemptStatus>;

export async function runChild(state: MachineState, kind: AttemptKind): Promise<void> {
  const operation = kind.operationFor?.(state.record);
  const attempt = begin(state, kind, operation);
  let input = inputOf(state.record, operation);
  const attemptId = attemptIdOf(state.record.ref);
  const scope = new CancellationScope();
  let ended = false;
  const result = scope.run(async () => {
    const child = await startOnlyChild(attemptId, () =>
      startAttempt((input = inputOf(state.record, operation)), attempt),
    );
    attempt.runId = child.firstExecutionRunId;
    return Promise.race([child.result(), failIfDisplaced(state, child.firstExecutionRunId)]);
  });
  result.finally(() => (ended = true)).catch(() => undefined);
  // Each change of what an attempt waits for adds to the machine's history too.
  const isTooLong = (): boolean => isStuck(state.record) && isLongRun();
  await condition(() => ended || wasReset() || mustInterrupt(state.record, kind.name, state.restart) || isTooLong());
  if (wasReset()) {
    scope.cancel();
    return end(state, attempt, 'Cancelled', { message: "The machine's workflow was reset." });
  }
  const message = whyInterrupted(state.record, state.restart);
  if (!ended) await signals.signalIfRunning(attemptId, ATTEMPT_SIGNALS.cancelReason.name, message);
  if (!ended) scope.cancel();

  let last: AttemptStatus;
  try {
    takeStatus(state, (last = await result));
  } catch (error) {
    const [cancelled, { outOfSight }] = [isCancellation(error), state];
    if (cancelled && scope.consideredCancelled) {
      end(state, attempt, 'Cancelled', { message });
      return kind.onCancel?.(state.record);
    }
    const why = cancelled ? INTERRUPTED : explain(error);
    if (!cancelled && why.reason === INTERRUPTED.reason) state.claim.markCreateMaybeSent(doubtFromNow());
    end(state, attempt, 'Failed', why);
    kind.onFailure(state.record, why, input);
    if (outOfSight && hasVm(state.record.status)) enterPhase(state.record, 'Unknown', outOfSight, Date.now());
    return;
  }
  end(state, attempt, 'Succeeded');
  state.gone = kind.onSuccess(state.record, last, input) === 'gone';
}

/** A reset of an earlier attempt terminates the one that runs under the same id, and Temporal does not tell its parent. */
const failIfDisplaced = (state: MachineState, runId: string): Promise<never> =>
  new Promise((_, reject) => {
    state.onAttemptReset = (resetRunId) => {
      if (resetRunId !== runId) reject(failure(INTERRUPTED));
    };
  });

function begin(state: MachineState, kind: AttemptKind, operation: AttemptInput['operation']): AttemptSummary {
  const { record } = state;
  const attempt: AttemptSummary = { number: ++record.status.attempt, kind: kind.name, startedAt: Date.now() };
  record.attempts = [...record.attempts.slice(1 - KEPT_ATTEMPTS), attempt];
  const { phase, ...why } = kind.opening({ claim: record.claim, operation });
  enterPhase(record, phase, why, Date.now());
  state.attemptRunning = true;
  state.restart = false;
  state.lastSequence = 0;
  state.show();
  return attempt;
}

function end(
  state: MachineState,
  attempt: AttemptSummary,
  outcome: AttemptSummary['outcome'],
  why?: Partial<Explained>,
): void {
  Object.assign(attempt, { endedAt: Date.now(), outcome, ...why });
  state.attemptRunning = state.ending = false;
  state.outOfSight = undefined;
}

function inputOf(record: MachineRecord, operation: AttemptInput['operation']): AttemptInput {
  const { ref, uuid: machineUuid, adopt, image, claim, due, wasReset, owner } = record;
  const spec = operation ? record.spec : inPlaceOf(record.formerDiskBytes ?? 0, record.spec);
  // A pool starts a member with `adopt` when its earlier workflow was ended.
  const mayHaveVm = wasReset || (adopt && owner !== undefined);
  const { unprotect } = due.deletion ?? operation?.replacement ?? {};
  // After a reset it cannot be sure that it has never run.
  const member = owner?.pool
    ? { pool: owner.pool, index: owner.index, founder: owner.founder && !wasReset }
    : undefined;
  const leases = spec.vm.addressSources && record.status.leases;
  const { awaitsApply } = record.status;
  return { ref, machineUuid, spec, adopt, image, claim, mayHaveVm, awaitsApply, unprotect, operation, leases, member };
}

const startAttempt = (
  input: AttemptInput,
  { kind, number }: AttemptSummary,
): Promise<ChildWorkflowHandle<AttemptWorkflow>> =>
  startChild<AttemptWorkflow>(`${kind}Machine`, {
    workflowId: attemptIdOf(input.ref),
    args: [input],
    memo: VERSION_MEMO,
    staticSummary: `Attempt ${number}: ${input.operation?.power?.action ?? kind} ${input.ref.name}`,
    parentClosePolicy: 'REQUEST_CANCEL',
  });
