// The autoscaled pools of one cluster, as its autoscaler reads and changes them.
import type { Client } from '@temporalio/client';
import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { verdictsIn } from '../../core/entity.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { STATUS_MEMO } from '../../core/memo.ts';
import { objectionToAutoscaling, REMOVAL_LASTS_MS } from '../../core/pool/autoscaling.ts';
import { isLeaving } from '../../core/pool/member.ts';
import { membersNamed } from '../../core/pool/membership.ts';
import { poolStatusSchema, type PoolRecord } from '../../core/pool/record.ts';
import { POOL_SIGNALS, type AutoscaleRequest } from '../../core/pool/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import { lookAtKubernetes } from '../../temporal/kubernetes.ts';
import { describeIfThere } from '../../temporal/workflows.ts';

/** One round of the autoscaler asks about every Node, and one reading serves it. */
const READING_LASTS_MS = 2_000;
const VERDICT_POLL_MS = 100;

export class AutoscaledPools {
  readonly #temporal: Client;
  readonly #cluster: ObjectRef;
  #reading: { pools: Promise<PoolRecord[]>; expires: number } | undefined;

  constructor(temporal: Client, cluster: ObjectRef) {
    this.#temporal = temporal;
    this.#cluster = cluster;
  }

  all(): Promise<PoolRecord[]> {
    if (!this.#reading || Date.now() > this.#reading.expires)
      this.#reading = { pools: this.#read(), expires: Date.now() + READING_LASTS_MS };
    return this.#reading.pools;
  }

  forget(): void {
    this.#reading = undefined;
  }

  /** Returns once the pool has stored it, and throws if the pool has refused. */
  async ask({ ref }: PoolRecord, request: AutoscaleRequest): Promise<void> {
    const handle = this.#temporal.workflow.getHandle(workflowIdOf('pool', ref));
    const requestId = randomUUID();
    await handle.signal(POOL_SIGNALS.autoscale.name, request, { requestId });
    try {
      for (const end = Date.now() + REMOVAL_LASTS_MS; Date.now() < end; await delay(VERDICT_POLL_MS)) {
        const { state, why } = verdictsIn((await handle.describe()).memo).find(({ id }) => id === requestId) ?? {};
        if (why) throw new ReasonError('Refused', why.message);
        if (state && !('remove' in request)) return;
        if (state === 'taken' && 'remove' in request) return requireLeaving(await handle.query('record'), request);
      }
      throw new ReasonError('WaitingForWorker', `pool/${ref.name} has not answered in time.`);
    } finally {
      this.forget();
    }
  }

  async #read(): Promise<PoolRecord[]> {
    const owner = workflowIdOf('kubernetes', this.#cluster);
    const { pools: names = [] } = (await lookAtKubernetes(this.#temporal, owner)) ?? {};
    const pools = names.map(async (name) => {
      const id = workflowIdOf('pool', { ...this.#cluster, name });
      const info = await describeIfThere(this.#temporal, id);
      const status = info?.status.name === 'RUNNING' && poolStatusSchema.safeParse(info.memo?.[STATUS_MEMO]).data;
      // The cluster lists every pool that it has had, and another may have taken such a name since.
      const isOwn = status && status.owner === owner && status.max !== undefined;
      return isOwn ? [await this.#temporal.workflow.getHandle(id).query<PoolRecord>('record')] : [];
    });
    return (await Promise.all(pools)).flat();
  }
}

/** The pool has decided on a fresh look at the Nodes, and its record shows why any stays. */
function requireLeaving(pool: PoolRecord, request: { remove: string[] }): void {
  const remove = membersNamed(pool, request.remove).flatMap((member) => (isLeaving(member) ? [] : member.name));
  if (remove.length === 0) return;
  const why = objectionToAutoscaling(pool, { remove }, Date.now());
  throw new ReasonError('Refused', why?.message ?? `${remove.join(', ')} cannot go just now.`);
}
