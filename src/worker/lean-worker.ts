import { Worker } from '@temporalio/worker';
import { ThreadedVMWorkflowCreator, WorkerThreadClient } from '@temporalio/worker/lib/workflow/threaded-vm';
import { Worker as Thread } from 'node:worker_threads';
import { WORKFLOW_THREAD } from '../process/build.ts';

type CreateWorkflowCreator = (typeof Worker)['createWorkflowCreator'];

/** The SDK's worker, but with `workflow-thread.ts` as the thread that runs workflows. */
export class LeanWorker extends Worker {
  protected static override async createWorkflowCreator(
    ...[workflowBundle, options, logger]: Parameters<CreateWorkflowCreator>
  ): ReturnType<CreateWorkflowCreator> {
    const thread = new Thread(WORKFLOW_THREAD, { workerData: options.isolateExecutionTimeoutMs });
    const client = new WorkerThreadClient(thread, logger);
    await client.send({
      ...{ type: 'init', workflowBundle, reuseV8Context: true, hasPatchActivationCallback: false },
      registeredActivityNames: new Set(options.activities.keys()),
      // The thread sets the limit itself.
      isolateExecutionTimeoutMs: undefined as never,
    });
    return new ThreadedVMWorkflowCreator([client]);
  }
}
