import { proxyActivities } from '@temporalio/workflow';
import type { SpreadActivities } from '../../activities/hosts/spread.ts';
import type { PoolRecord } from '../../core/pool/record.ts';
import { describeSpread, isSpreadInDoubt, layoutOf, spreadFaultOf } from '../../core/pool/spread.ts';
import { explain } from '../failures.ts';
import { BEST_EFFORT } from '../retries.ts';

const { findBetterSpread } = proxyActivities<SpreadActivities>({ ...BEST_EFFORT, summary: 'Look at the spread' });

/** True if the pool now has something else to say of its spread. A look that fails is repeated in the next round. */
export async function lookAtSpread(pool: PoolRecord): Promise<boolean> {
  if (!isSpreadInDoubt(pool, Date.now())) return false;
  const [layout, before] = [layoutOf(pool), spreadFaultOf(pool)];
  const { cluster, scheduling } = pool.spec.template;
  try {
    const move = await findBetterSpread(cluster.connection, pool.ref, scheduling.spread?.group ?? '');
    pool.spread = { layout, at: Date.now(), fault: move && describeSpread(pool, move) };
  } catch (error) {
    explain(error);
  }
  return spreadFaultOf(pool) !== before;
}
