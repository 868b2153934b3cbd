// The SDK's thread for workflows, without the two things that take most of its time. The SDK has no options for them, so
// this reaches into it. Its version is pinned exactly, and test/system/worker/lean-worker.test.ts checks both.
import { BaseVMWorkflow, globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';
import { createContext, Script } from 'node:vm';
import { workerData as timeLimitMs } from 'node:worker_threads';

// The SDK would record a stack trace for every promise, only to answer the UI's Call Stack tab. Errors keep theirs.
globalHandlers.installed = true;
(globalHandlers['overridePrepareStackTrace'] as () => void).call(globalHandlers);

// A time limit keeps a workflow that loops from hanging all others, and each limit starts a thread. The SDK would set one
// for each of the five or so calls of an activation, and one for all of them does as well.
const [script, context] = [new Script('run()'), createContext()];
// eslint-disable-next-line @typescript-eslint/unbound-method -- It is called on the same object below.
const { activate } = BaseVMWorkflow.prototype;
BaseVMWorkflow.prototype.activate = function (activation): ReturnType<typeof activate> {
  context.run = (): unknown => activate.call(this, activation);
  return script.runInContext(context, { timeout: timeLimitMs as number }) as ReturnType<typeof activate>;
};

await import('@temporalio/worker/lib/workflow/workflow-worker-thread');
