import type { ObjectRef } from '../core/ids.ts';
import { serversPoolOf } from '../core/kubernetes/spec.ts';
import { previewScale } from '../core/pool/preview.ts';
import type { PoolRecord, PoolStatus } from '../core/pool/record.ts';
import { objectionToScaling } from '../core/pool/requests.ts';
import { MAX_REPLICAS, POOL_SIGNALS, replicasSchema } from '../core/pool/spec.ts';
import { consentTo, untilAgreed, type ConsentOptions, type Outlook } from './consent.ts';
import { InputError } from './errors.ts';
import { type GoalOptions, ask, checkWait, follow, type Progress } from './follow.ts';
import { KINDS, parseName } from './kinds/index.ts';
import type { Item } from './kinds/kind.ts';
import { awaitsRequest } from './kinds/pool.ts';
import { find, ownedElsewhere, recordOf } from './lookup.ts';
import type { Session } from './session.ts';

export interface ScaleOptions extends GoalOptions, ConsentOptions {
  /** `NAME` or `pool/NAME`. */
  pool: string;
  replicas: number;
  namespace?: string;
}

/** The count holds until an applied manifest changes `replicas`. */
export async function scale(session: Session, options: ScaleOptions): Promise<Progress[]> {
  const { pool, replicas, namespace } = options;
  const wait = checkWait(options.wait);
  const { kind, ref } = parseName(pool.includes('/') ? pool : `pool/${pool}`, namespace);
  if (kind === KINDS.kubernetes)
    throw new InputError(
      `A cluster is scaled by its pools, such as ${serversPoolOf(ref.name)}. \`slipway get pools\` lists them.`,
    );
  if (kind !== KINDS.pools) throw new InputError(`${pool} is not a pool. \`slipway get pools\` lists them.`);
  if (!replicasSchema.safeParse(replicas).success)
    throw new InputError(`The replicas must be a whole number from 0 to ${MAX_REPLICAS}.`);
  const agreed = await untilAgreed(session, () => assessScale(session, ref, replicas), options);
  if (Array.isArray(agreed)) return agreed;
  const { item, outlooks } = agreed;
  const action = item.replicas === replicas && !awaitsRequest(item) ? 'unchanged' : 'scaled';
  const consent = consentTo(outlooks[0], options);
  const tracker = await ask(session, { kind, item }, action, POOL_SIGNALS.scale, { replicas, consent });

  tracker.progress.cluster = item.cluster;
  return follow(session, [tracker], wait, options);
}

async function assessScale(
  session: Session,
  ref: ObjectRef,
  replicas: number,
): Promise<{ item: Item<PoolStatus>; outlooks: [Outlook] }> {
  const item = (await find(session, KINDS.pools, ref)) as Item<PoolStatus>;
  const wasReset = item.phase === 'Halted' && item.reason === 'WasReset' ? item.message : undefined;
  // A KubernetesCluster leaves its pools' counts alone until its file changes them.
  const owner = item.owner?.startsWith('kubernetes/') ? undefined : ownedElsewhere(KINDS.pools, item);
  const objection = item.phase === 'Deleting' ? beingDeleted(ref) : (wasReset ?? owner);
  if (objection) throw new InputError(objection);

  // A pool that no worker has seen has no members yet.
  const record = item.reason === 'WaitingForWorker' ? undefined : ((await recordOf(session, item)) as PoolRecord);
  const refusal = record && objectionToScaling(record, replicas);
  if (refusal) throw new InputError(refusal.message);
  const machines = record ? previewScale(record, replicas, Date.now()) : [];
  return { item, outlooks: [{ item, cluster: item.cluster, machines }] };
}

const beingDeleted = ({ name }: ObjectRef): string => `pool/${name} is being deleted, so it cannot be scaled.`;
