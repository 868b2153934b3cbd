// The Temporal UI lists a machine as Running for as long as it exists. So one that has failed gets a row that says so.
import {
  CancellationScope,
  ChildWorkflowFailure,
  condition,
  isCancellation,
  startChild,
  TemporalFailure,
  TerminatedFailure,
} from '@temporalio/workflow';
import { z } from 'zod';
import { failureIdOf, objectRefSchema, workflowIdOf } from '../../core/ids.ts';
import { machineStatusSchema } from '../../core/machine/status.ts';
import { paragraphs } from '../../core/markdown.ts';
import { VERSION_MEMO } from '../../core/memo.ts';
import { SIGNALS } from '../../core/signals.ts';
import { onSignal, refuseOtherSignals } from '../entity/messages.ts';
import { checkStart, startOnlyChild, unlessChildOf, wasReset } from '../entity/run.ts';
import { linkTo, showDetails } from '../entity/visibility.ts';
import { signals } from '../shared-requests.ts';
import { detailsOf } from './details.ts';

const failureSchema = z.strictObject({ ref: objectRefSchema, status: machineStatusSchema });
type Failure = z.infer<typeof failureSchema>;

/** Runs for as long as its machine is `Failed`, and passes `retry` on to it. */
export async function failedMachine(input: Failure): Promise<void> {
  checkStart(input, failureSchema, () => unlessChildOf(workflowIdOf('machine', input.ref)));
  const machineId = workflowIdOf('machine', input.ref);
  let retry = false;
  onSignal(SIGNALS.retry, () => (retry = true));
  refuseOtherSignals(`It takes \`retry\`. To delete the machine, signal ${machineId}.`);
  const seeMachine = `${linkTo(machineId)} shows how the machine is now. While it is Failed, a notice that is ended comes back.`;
  showDetails(paragraphs(detailsOf(input.ref, input.status), seeMachine));
  try {
    for (;;) {
      await condition(() => retry || wasReset());
      if (wasReset()) break;
      retry = false;
      await signals.signalIfRunning(machineId, 'retry', null);
    }
  } catch (error) {
    if (!isCancellation(error)) throw error;
  }
  showDetails(`**This notice has ended.** ${seeMachine}`);
}

/** The machine's end of it. */
export class FailureNotice {
  #scope: CancellationScope | undefined;
  #latest: Failure | undefined;

  update(failure: Failure): void {
    this.#latest = failure;
    if (failure.status.phase !== 'Failed') {
      this.#scope?.cancel();
      this.#scope = undefined;
    } else if (!this.#scope) {
      const scope = (this.#scope = new CancellationScope());
      scope.run(() => this.#keepListed(scope, failure)).catch(ignoreEnd);
    }
  }

  /** Ending the notice mends nothing, so another takes its place. */
  async #keepListed(scope: CancellationScope, first: Failure): Promise<void> {
    while (!scope.consideredCancelled && !wasReset()) await start(this.#latest ?? first).catch(unlessTerminated);
  }
}

function unlessTerminated(error: unknown): void {
  if (!(error instanceof ChildWorkflowFailure && error.cause instanceof TerminatedFailure)) throw error;
}

async function start({ ref, status }: Failure): Promise<void> {
  const workflowId = failureIdOf(ref);
  const child = await startOnlyChild(workflowId, () =>
    startChild<typeof failedMachine>('failedMachine', {
      workflowId,
      args: [{ ref, status }],
      memo: VERSION_MEMO,
      staticSummary: `${ref.name} has failed: ${status.reason}`,
      parentClosePolicy: 'REQUEST_CANCEL',
    }),
  );
  await child.result();
}

function ignoreEnd(error: unknown): void {
  if (!(error instanceof TemporalFailure)) throw error;
}
