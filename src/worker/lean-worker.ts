// The SDK has no option for this, so it reaches into the SDK, whose version is pinned exactly.
import { Worker } from '@temporalio/worker';
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';

type CreateWorkflowCreator = (typeof Worker)['createWorkflowCreator'];

/**
 * The SDK records a stack trace for every promise of every workflow, only to answer the UI's Call Stack tab. That can
 * be turned off only where workflows run in the worker's own thread, which also saves copying each activation. The
 * limit on how long a workflow may run without yielding stays.
 */
export class LeanWorker extends Worker {
  protected static override async createWorkflowCreator(
    ...[bundle, options, logger]: Parameters<CreateWorkflowCreator>
  ): ReturnType<CreateWorkflowCreator> {
    const creator = await super.createWorkflowCreator(bundle, { ...options, debugMode: true }, logger);
    globalHandlers.uninstall();
    globalHandlers.promiseHookInstalled = false;
    return creator;
  }
}
