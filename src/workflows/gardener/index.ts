import { defineQuery, defineSignal, makeContinueAsNewFunc, setHandler, workflowInfo } from '@temporalio/workflow';
import type { WorkerRecord } from '../../model/gardener.ts';
import { followFile } from './file.ts';
import { followProtocol } from './protocol.ts';
import { GardenerWorkerRun } from './run.ts';

/** Keeps a Gardener Worker's machines as it asks, for as long as the Worker exists. */
export async function gardenerWorker(record: WorkerRecord): Promise<void> {
  const run = new GardenerWorkerRun(record);
  setHandler(defineQuery('record'), () => record);
  for (const signal of ['nudge', 'poolReport']) setHandler(defineSignal(signal), () => void (run.woken = true));
  setHandler(defineSignal('retry'), () => {
    record.untold = { ...record.untold, retry: true };
    run.woken = true;
  });

  const gone = await (record.spec ? followFile(run) : followProtocol(run));
  if (!gone) await makeContinueAsNewFunc<typeof gardenerWorker>({ memo: workflowInfo().memo })(record);
}
