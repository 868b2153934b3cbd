// A Worker of type `proxmox` from a file, with no Kubernetes at all.
import { defineSignal, log, setHandler, workflowInfo } from '@temporalio/workflow';
import { digestOf } from '../../model/digest.ts';
import { imagesIn, resolveImages, summarizePools, type PoolPlan } from '../../model/gardener-pools.ts';
import type { WorkerApplySignal } from '../../model/gardener.ts';
import { GARDENER_TIMING } from '../retries.ts';
import { tendPools } from './pools.ts';
import type { GardenerWorkerRun } from './run.ts';

/** True once the Worker is gone; false when the history has grown long. */
export async function followFile(run: GardenerWorkerRun): Promise<boolean> {
  const { record } = run;
  listen(run);
  while (!workflowInfo().continueAsNewSuggested) {
    run.woken = false;
    const { deletion, untold } = record;
    const spec = record.spec as PoolPlan;
    const plan = resolveImages(spec, imagesIn(Object.values(record.pools ?? {})));
    run.planned(summarizePools(plan));
    const shortfall = await tendPools(run, deletion ? [] : plan.pools);
    if (deletion && !shortfall) return true;
    const { reason = null, message = null, stuck = false } = shortfall ?? {};
    run.show({
      phase: deletion ? 'Deleting' : stuck ? 'Error' : shortfall ? 'Processing' : 'Succeeded',
      ...{ reason, message, failed: stuck, type: 'proxmox', specDigest: digestOf(spec) },
      attempt: run.status.attempt + (untold ? 1 : 0),
    });
    await run.rest(shortfall ? GARDENER_TIMING.pools : GARDENER_TIMING.idle);
  }
  return false;
}

function listen(run: GardenerWorkerRun): void {
  const { record } = run;
  setHandler(defineSignal<[WorkerApplySignal | undefined]>('apply'), (applied) => {
    // The UI lets anyone send anything.
    if (!Array.isArray(applied?.spec?.pools)) return log.warn('An apply signal without a spec was dropped');
    Object.assign(record, { spec: applied.spec, adopt: applied.adopt });
    record.untold = { ...record.untold, secretsChanged: record.untold?.secretsChanged || applied.secretsChanged };
    run.woken = true;
  });
  setHandler(defineSignal<[{ forget?: boolean }?]>('delete'), (options) => {
    record.deletion = { forget: record.deletion?.forget || options?.forget === true };
    run.woken = true;
  });
}
