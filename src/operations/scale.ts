import { isReplicaCount, MAX_REPLICAS, type PoolStatus } from '../model/pool.ts';
import { InputError } from './errors.ts';
import { checkWait, follow, trackerOf, type Progress, type WaitOptions } from './follow.ts';
import { KINDS, parseName } from './kinds/index.ts';
import type { Goal, Item, Status } from './kinds/kind.ts';
import { find } from './lookup.ts';
import { ownedElsewhere } from './ownership.ts';
import type { Session } from './session.ts';
import { signal } from './signal.ts';

export interface ScaleOptions extends WaitOptions {
  /** `NAME` or `pool/NAME`. */
  pool: string;
  replicas: number;
  namespace?: string;
  /** Default: `running`. */
  wait?: Goal | 'none';
}

/** The count holds until an applied manifest changes `replicas`. */
export async function scale(session: Session, options: ScaleOptions): Promise<Progress[]> {
  const { pool, replicas, namespace } = options;
  const wait = checkWait(options.wait);
  const { kind, ref } = parseName(pool.includes('/') ? pool : `pool/${pool}`, namespace);
  if (kind !== KINDS.pools) throw new InputError(`${pool} is not a pool. \`slipway get pools\` lists them.`);
  if (!isReplicaCount(replicas)) throw new InputError(`The replicas must be a whole number from 0 to ${MAX_REPLICAS}.`);
  const item = (await find(session, kind, ref)) as Item<PoolStatus>;
  const deleting = `pool/${ref.name} is being deleted, so it cannot be scaled.`;
  const held = item.phase === 'Halted' && item.reason === 'WasReset' ? item.message : undefined;
  const objection = item.phase === 'Deleting' ? deleting : (held ?? ownedElsewhere(kind, item));
  if (objection) throw new InputError(objection);

  if (!(await signal(session, item, 'scale', replicas))) throw new InputError(deleting);
  const unchanged = item.replicas === replicas;
  // Any other count will do, since a later command may overtake this one.
  const isCurrent = (status: Status): boolean => unchanged || (status as PoolStatus).replicas !== item.replicas;
  const tracker = trackerOf(kind, item, unchanged ? 'unchanged' : 'scaled', isCurrent);
  tracker.progress.cluster = item.cluster;
  return follow(session, [tracker], wait, options);
}
