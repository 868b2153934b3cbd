import { CancellationScope, condition, isCancellation, workflowInfo } from '@temporalio/workflow';
import { objectRefSchema, workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import {
  ATTEMPT_SIGNALS,
  attemptInputSchema,
  type AttemptInput,
  type AttemptStatus,
} from '../../core/machine/attempt.ts';
import type { AttemptSummary, MachineRecord } from '../../core/machine/record.ts';
import type { Phase } from '../../core/machine/status.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import type { Explained } from '../../core/reasons.ts';
import { onSignal, refuseOtherSignals } from '../entity/messages.ts';
import { StatusPublisher } from '../entity/publisher.ts';
import { checkStart, continueWith, unlessChildOf, wasReset } from '../entity/run.ts';
import { linkTo, showDetails } from '../entity/visibility.ts';
import { explain, failure } from '../failures.ts';
import { signals } from '../shared-requests.ts';
import { createContext, type Attempt } from './context.ts';
import { StartOver } from './step-runner.ts';

/** All that `machine` needs to know of one kind of attempt. It runs the workflow `<name>Machine` as its child. */
export interface AttemptKind {
  name: AttemptSummary['kind'];
  isDue(record: MachineRecord): boolean;
  /** For an operation on a built machine: what it is asked. */
  operationFor?(record: MachineRecord): AttemptInput['operation'];
  /** What shows before the first step. The machine shows it without being told. */
  opening(from: Pick<AttemptInput, 'claim' | 'operation'>): Explained & { phase: Phase };
  /** Returns `gone` if that is the machine's end. */
  onSuccess(record: MachineRecord, last: AttemptStatus, input: AttemptInput): 'gone' | void;
  onFailure(record: MachineRecord, why: Explained, input: AttemptInput): void;
  onCancel?(record: MachineRecord): void;
}

/** The frame of a machine's child workflows. However one ends, the machine learns its claim first. */
export async function runAttempt(
  kind: AttemptKind,
  input: AttemptInput,
  work: (attempt: Attempt) => Promise<void>,
): Promise<AttemptStatus> {
  checkStart(input, attemptInputSchema, () => unlessChildOf(workflowIdOf('machine', input.ref)));
  const { ref, machineUuid, claim, image, spec } = input;
  const machineId = workflowIdOf('machine', ref);
  const publisher = new StatusPublisher<AttemptStatus>((status, sequence) =>
    wasReset()
      ? Promise.resolve()
      : signals.signalIfRunning(machineId, ATTEMPT_SIGNALS.progress.name, { ...status, sequence }),
  );
  const status: AttemptStatus = { machineUuid, claim, image, warnings: [], ...kind.opening(input) };
  const attempt = { ...createContext(spec.cluster.connection, status, { publisher }), input };
  let cancelReason = `Someone cancelled it in Temporal. To go on, send the signal \`retry\` to ${machineId}.`;
  onSignal(ATTEMPT_SIGNALS.cancelReason, (reason) => (cancelReason = reason));
  refuseOtherSignals(`To retry or delete the machine, signal ${machineId}.`);
  const seeMachine = (): string => `${linkTo(machineId)} shows how the machine is now, and takes its signals.`;
  const run = async (): Promise<AttemptStatus> => {
    try {
      await work(attempt);
      await CancellationScope.nonCancellable(() => publisher.flush());
      showDetails(`**Done.** ${seeMachine()}`);
      return status;
    } catch (error) {
      await CancellationScope.nonCancellable(() => attempt.reporter.checkpoint());
      if (error instanceof StartOver) return continueWith({ ...input, claim: status.claim });
      if (!isCancellation(error)) {
        const why = explain(error);
        showDetails(`**Failed: ${why.reason}**\n\n${escapeMarkdown(why.message)}\n\n${seeMachine()}`);
        throw failure(why);
      }
      showDetails(`**Cancelled**: ${escapeMarkdown(cancelReason)}`);
      throw error;
    }
  };
  const outcome = run();
  await Promise.race([outcome.catch(() => undefined), CancellationScope.nonCancellable(() => condition(wasReset))]);
  return wasReset() ? continueAsResetAttempt(ref) : outcome;
}

/** What an attempt becomes when someone resets it. Its machine may have done much since, so it only tells the machine. */

export async function resetAttempt(ref: ObjectRef): Promise<never> {
  checkStart(ref, objectRefSchema, () => unlessChildOf(workflowIdOf('machine', ref)));
  const machineId = workflowIdOf('machine', ref);
  await CancellationScope.nonCancellable(() =>
    signals.signalIfRunning(machineId, ATTEMPT_SIGNALS.wasReset.name, workflowInfo().firstExecutionRunId),
  );
  if (wasReset()) return continueAsResetAttempt(ref);
  const message = `A reset attempt does nothing. To try again, send the signal \`retry\` to ${machineId}, or run \`slipway retry ${ref.name}\`.`;
  showDetails(escapeMarkdown(message));
  throw failure({ reason: 'AttemptInterrupted', message });
}

/** Ending the run is the one way to be sure that none of its steps goes on. */
const continueAsResetAttempt = (ref: ObjectRef): Promise<never> => continueWith(ref, 'resetAttempt');
