import { CancellationScope, continueAsNew } from '@temporalio/workflow';
import type { AttemptInput, Progress } from '../../model/attempt.ts';
import { workflowIdOf } from '../../model/ids.ts';
import type { Phase } from '../../model/machine.ts';
import type { Explained } from '../../model/reasons.ts';
import { explain, failure } from '../failures.ts';
import { signals } from '../requests.ts';
import { StatusPublisher } from '../status.ts';
import { StartOver, Steps } from './step-runner.ts';

/** What an attempt shows before its first step. The machine shows the same without being told. */
export function openingOf(
  kind: 'provision' | 'delete',
  { claim }: Pick<AttemptInput, 'claim'>,
): Explained & { phase: Phase } {
  if (kind === 'delete')
    return { phase: 'Deleting', reason: 'StoppingVm', message: 'Stopping the VM, if there is one.' };
  if (claim && claim.stage !== 'void')
    return { phase: 'Provisioning', reason: 'Starting', message: 'Looking at what exists.' };
  return { phase: 'Scheduling', reason: 'Placing', message: 'Choosing a host.' };
}

/** The frame of a machine's child workflows. However one ends, the machine learns its claim first. */
export async function runAttempt(
  kind: 'provision' | 'delete',
  input: AttemptInput,
  work: (steps: Steps) => Promise<void>,
): Promise<Progress> {
  const { ref, machineUuid, claim, image, spec } = input;
  const publisher = new StatusPublisher<Progress>((progress, sequence) =>
    signals.signalIfRunning(workflowIdOf('machine', ref), 'progress', { ...progress, sequence }),
  );
  const progress: Progress = { machineUuid, claim, image, warnings: [], ...openingOf(kind, input) };
  const steps = new Steps(spec.cluster.connection, progress, publisher, ref);
  try {
    await work(steps);
    await CancellationScope.nonCancellable(() => publisher.flush());
    return progress;
  } catch (error) {
    await CancellationScope.nonCancellable(() => steps.record());
    if (error instanceof StartOver) return continueAsNew({ ...input, claim: progress.claim });
    throw failure(explain(error));
  }
}
