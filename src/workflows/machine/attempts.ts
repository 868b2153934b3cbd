// Runs one attempt as a child workflow, and takes its outcome on record.
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  CancellationScope,
  condition,
  getExternalWorkflowHandle,
  isCancellation,
  sleep,
  startChild,
  type ChildWorkflowHandle,
} from '@temporalio/workflow';
import type { AttemptInput, Progress } from '../../model/attempt.ts';
import { canonicalJson } from '../../model/digest.ts';
import { attemptIdOf } from '../../model/ids.ts';
import type { Attempt } from '../../model/machine.ts';
import type { Explained } from '../../model/reasons.ts';
import { reviewSpec } from '../../machines/spec-change.ts';
import { explain, INTERRUPTED } from '../failures.ts';
import { DELETE_AGAIN } from '../retries.ts';
import { openingOf } from '../attempt/attempt.ts';
import { knownAddresses } from './guest.ts';
import { stopped, takeProgress } from './signals.ts';
import type { MachineState } from './state.ts';
import { doubtFromNow } from '../attempt/step-runner.ts';

const KEPT_ATTEMPTS = 10;

type Kind = Attempt['kind'];
type AttemptWorkflow = (input: AttemptInput) => Promise<Progress>;

export async function runChild(state: MachineState, kind: Kind): Promise<void> {
  const attempt = begin(state, kind);
  const scope = new CancellationScope();
  let ended = false;
  const result = scope.run(async () => {
    const child = await startOnlyChild(state, attempt);
    attempt.runId = child.firstExecutionRunId;
    return child.result();
  });
  result.finally(() => (ended = true)).catch(() => undefined);
  await condition(() => ended || mustInterrupt(state, kind));
  if (!ended) scope.cancel();

  try {
    takeProgress(state, await result);
  } catch (error) {
    const cancelled = isCancellation(error);
    if (cancelled && scope.consideredCancelled) return end(state, attempt, 'Cancelled');
    const why = cancelled ? INTERRUPTED : explain(error);
    if (!cancelled && why === INTERRUPTED) assumeTheWorst(state);
    return fail(state, attempt, why);
  }
  succeed(state, attempt);
}

function begin(state: MachineState, kind: Kind): Attempt {
  const { record } = state;
  const attempt: Attempt = { number: ++record.status.attempt, kind, startedAt: Date.now() };
  record.attempts = [...record.attempts.slice(1 - KEPT_ATTEMPTS), attempt];
  const { phase, ...why } = openingOf(kind, record);
  state.enter(phase, why);
  state.attemptRunning = true;
  state.restart = false;
  state.heard = 0;
  state.show();
  return attempt;
}

/** An attempt of a reset or terminated machine of this name may still be running. It ends before ours begins. */
async function startOnlyChild(
  state: MachineState,
  { kind, number }: Attempt,
): Promise<ChildWorkflowHandle<AttemptWorkflow>> {
  const workflowId = attemptIdOf(state.record.ref);
  for (let pause = 1_000; ; pause = Math.min(2 * pause, 15_000)) {
    const { ref, uuid: machineUuid, spec, adopt, image, claim } = state.record;
    try {
      return await startChild<AttemptWorkflow>(`${kind}Machine`, {
        workflowId,
        args: [{ ref, machineUuid, spec, adopt, image, claim }],
        staticSummary: `Attempt ${number}: ${kind} ${ref.name}`,
        parentClosePolicy: 'REQUEST_CANCEL',
      });
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      await getExternalWorkflowHandle(workflowId).cancel().catch(explain);
      await sleep(pause, { summary: 'Wait for an earlier attempt to end' });
    }
  }
}

function mustInterrupt(state: MachineState, kind: Kind): boolean {
  const { offer, record, restart, stuck } = state;
  const { deletion, paused } = record.due;
  if (restart || paused || deletion?.forget || (deletion && kind === 'provision')) return true;
  if (!offer) return false;
  const { verdict } = reviewSpec(record, offer.spec);
  if (verdict === 'refused') return false;
  if (stuck) return verdict === 'accepted' || !!offer.secretsChanged || !!offer.adopt;
  // Once the VM exists, only a change to what is built is worth losing the attempt's progress.
  const sameVm = canonicalJson(offer.spec.vm) === canonicalJson(record.spec.vm);
  return kind === 'provision' && verdict === 'accepted' && !(sameVm && record.claim?.stage === 'seen');
}

/** A terminated attempt could not say what it had sent. */
function assumeTheWorst({ record: { claim } }: MachineState): void {
  if (!claim) return;
  claim.notAfter = doubtFromNow();
  if (claim.stage === 'reserved') claim.stage = 'sent';
}

function end(state: MachineState, attempt: Attempt, outcome: Attempt['outcome'], why?: Explained): void {
  Object.assign(attempt, { endedAt: Date.now(), outcome, ...why });
  state.attemptRunning = false;
}

function succeed(state: MachineState, attempt: Attempt): void {
  const { status, due, claim } = state.record;
  end(state, attempt, 'Succeeded');
  if (attempt.kind === 'delete') {
    state.gone = true;
    return;
  }
  state.enter(status.phase, status.phase === 'Stopped' && claim ? stopped(claim.placement) : undefined);
  Object.assign(status, { built: true, addresses: knownAddresses(state.record) });
  Object.assign(due, { provision: false, addresses: true });
}

function fail(state: MachineState, attempt: Attempt, why: Explained): void {
  const { due } = state.record;
  end(state, attempt, 'Failed', why);
  state.enter(attempt.kind === 'delete' ? 'Deleting' : 'Failed', why);
  due.provision = false;
  if (attempt.kind === 'delete' && due.deletion) {
    due.deletion.at = Date.now() + Math.min(DELETE_AGAIN.first * 2 ** due.deletion.failures++, DELETE_AGAIN.longest);
  }
}
