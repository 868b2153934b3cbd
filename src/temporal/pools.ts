// What the pools of some machines know of them, for commands and activities alike.
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { workflowIdOf } from '../core/ids.ts';
import type { ListedMachine } from '../core/machine/status.ts';
import type { Obstacle } from '../core/maintenance/protocol.ts';
import { whyPoolCannotSpare } from '../core/maintenance/safety.ts';
import { groupBy } from '../core/maps.ts';
import type { PoolRecord } from '../core/pool/record.ts';
import { ReasonError } from '../core/reasons.ts';
import { CONCURRENCY, describeIfThere } from './workflows.ts';

const QUERY_TIMEOUT_MS = 30_000;

/** The record of each running pool that has some of these machines, with their names. */
export async function readPoolsOf(
  temporal: Client,
  machines: ListedMachine[],
): Promise<{ pool: PoolRecord; names: string[] }[]> {
  const members = machines.filter(({ status }) => status.pool);
  const byPool = groupBy(members, ({ ref, status }) => workflowIdOf('pool', { ...ref, name: status.pool ?? '' }));
  const pools = await pLimit(CONCURRENCY).map(byPool, async ([id, some]) => {
    if ((await describeIfThere(temporal, id))?.status.name !== 'RUNNING') return [];
    const ask = (): Promise<PoolRecord> => temporal.workflow.getHandle(id).query('record');
    const pool = await temporal.withDeadline(Date.now() + QUERY_TIMEOUT_MS, ask).catch((cause: unknown) => {
      const message = `No worker answered for ${id}. Check that \`slipway worker\` is running.`;
      throw new ReasonError('WaitingForWorker', message, { cause });
    });
    return [{ pool, names: some.map(({ ref }) => ref.name) }];
  });
  return pools.flat();
}

/** Why one of their pools cannot do without these machines. */
export async function whyPoolsCannotSpare(temporal: Client, machines: ListedMachine[]): Promise<Obstacle | undefined> {
  const pools = await readPoolsOf(temporal, machines);
  return pools.map(({ pool, names }) => whyPoolCannotSpare(pool, names, Date.now())).find(Boolean);
}
