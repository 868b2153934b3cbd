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
import { mustInterrupt } from '../../machines/pending-spec.ts';
import { enterPhase } from '../../machines/status.ts';
import type { AttemptInput, AttemptStatus } from '../../model/attempt.ts';
import { attemptIdOf } from '../../model/ids.ts';
import type { AttemptSummary } from '../../model/machine.ts';
import type { Explained } from '../../model/reasons.ts';
import type { AttemptKind } from '../attempt/attempt.ts';
import { explain, INTERRUPTED } from '../failures.ts';
import { doubtFromNow } from '../proxmox-calls.ts';
import { takeStatus } from './signals.ts';
import type { MachineState } from './state.ts';

const KEPT_ATTEMPTS = 10;

type AttemptWorkflow = (input: AttemptInput) => Promise<AttemptStatus>;

export async function runChild(state: MachineState, kind: AttemptKind): Promise<void> {
  const attempt = begin(state, kind);
  const scope = new CancellationScope();
  let ended = false;
  const result = scope.run(async () => {
    const child = await startOnlyChild(state, attempt);
    attempt.runId = child.firstExecutionRunId;
    return child.result();
  });
  result.finally(() => (ended = true)).catch(() => undefined);
  await condition(() => ended || mustInterrupt(state, kind.name));
  if (!ended) scope.cancel();

  try {
    takeStatus(state, await result);
  } catch (error) {
    const cancelled = isCancellation(error);
    if (cancelled && scope.consideredCancelled) return end(state, attempt, 'Cancelled');
    const why = cancelled ? INTERRUPTED : explain(error);
    if (!cancelled && why === INTERRUPTED) state.claim.markCreateMaybeSent(doubtFromNow());
    end(state, attempt, 'Failed', why);
    return kind.onFailure(state.record, why);
  }
  end(state, attempt, 'Succeeded');
  state.gone = kind.onSuccess(state.record) === 'gone';
}

function begin(state: MachineState, kind: AttemptKind): AttemptSummary {
  const { record } = state;
  const attempt: AttemptSummary = { number: ++record.status.attempt, kind: kind.name, startedAt: Date.now() };
  record.attempts = [...record.attempts.slice(1 - KEPT_ATTEMPTS), attempt];
  const { phase, ...why } = kind.opening(record);
  enterPhase(record, phase, why, Date.now());
  state.attemptRunning = true;
  state.restart = false;
  state.lastSequence = 0;
  state.show();
  return attempt;
}

function end(state: MachineState, attempt: AttemptSummary, outcome: AttemptSummary['outcome'], why?: Explained): void {
  Object.assign(attempt, { endedAt: Date.now(), outcome, ...why });
  state.attemptRunning = false;
}

/** An attempt of a reset or terminated machine of this name may still be running. It ends before ours begins. */
async function startOnlyChild(
  state: MachineState,
  { kind, number }: AttemptSummary,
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
