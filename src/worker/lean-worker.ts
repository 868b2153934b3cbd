// The SDK has no options for this, so it reaches into the SDK, whose version is pinned exactly.
import { Worker } from '@temporalio/worker';
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';
import { createContext, Script } from 'node:vm';

type CreateWorkflowCreator = (typeof Worker)['createWorkflowCreator'];

/** A worker that runs workflows at less than half of the SDK's usual cost. */
export class LeanWorker extends Worker {
  protected static override async createWorkflowCreator(
    ...[bundle, options, logger]: Parameters<CreateWorkflowCreator>
  ): ReturnType<CreateWorkflowCreator> {
    // `debugMode` runs workflows in this thread, which saves copying each activation to another.
    const inThisThread = { ...options, debugMode: true, isolateExecutionTimeoutMs: undefined as never };
    const creator = await super.createWorkflowCreator(bundle, inThisThread, logger);

    // The SDK would record a stack trace for every promise, only to answer the UI's Call Stack tab.
    globalHandlers.uninstall();
    globalHandlers.promiseHookInstalled = false;

    // A time limit starts a thread. The SDK sets one for each of the five or so calls of an activation; one will do.
    const withinLimit = timeLimit(options.isolateExecutionTimeoutMs);
    return {
      destroy: () => creator.destroy(),
      async createWorkflow(workflowOptions) {
        const workflow = await creator.createWorkflow(workflowOptions);
        const activate = workflow.activate.bind(workflow);
        workflow.activate = (activation) => withinLimit(() => activate(activation));
        return workflow;
      },
    };
  }
}

/** Ends code that does not yield, so that a workflow that loops cannot hang the worker. */
function timeLimit(timeout: number): <T>(run: () => T) => T {
  const [script, context] = [new Script('run()'), createContext()];
  return (run) => script.runInContext(Object.assign(context, { run }), { timeout }) as never;
}
