// What an attempt becomes when someone resets it. Its machine may have done much since, so it only tells the machine.
import { CancellationScope, makeContinueAsNewFunc, workflowInfo } from '@temporalio/workflow';
import { workflowIdOf, type ObjectRef } from '../model/ids.ts';
import { SIGNALS } from '../model/schemas/signals.ts';
import { admit, unlessChildOf, wasReset } from './doors.ts';
import { failure } from './failures.ts';
import { signals } from './requests.ts';
import { escapeMarkdown, showDetails } from './visibility.ts';

export async function resetAttempt(ref: ObjectRef): Promise<never> {
  admit(ref, () => unlessChildOf(workflowIdOf('machine', ref)));
  const machineId = workflowIdOf('machine', ref);
  await CancellationScope.nonCancellable(() =>
    signals.signalIfRunning(machineId, SIGNALS.attemptWasReset.name, workflowInfo().firstExecutionRunId),
  );
  if (wasReset()) return continueAsResetAttempt(ref);
  const message = `A reset attempt does nothing. To try again, send the signal \`retry\` to ${machineId}, or run \`slipway retry\`.`;
  showDetails(escapeMarkdown(message));
  throw failure({ reason: 'AttemptInterrupted', message });
}

/** Ending the run is the one way to be sure that none of its steps goes on. */
export const continueAsResetAttempt = (ref: ObjectRef): Promise<never> =>
  makeContinueAsNewFunc<typeof resetAttempt>({ workflowType: 'resetAttempt' })(ref);
