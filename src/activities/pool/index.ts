import type { ObjectRef } from '../../model/ids.ts';
import type { NodeErrand, NodeFindings, Roll } from '../../model/pool-record.ts';
import type { SecretKeyRef } from '../../model/secret.ts';
import type { ActivityDependencies } from '../dependencies.ts';
import { withReasons } from '../edge.ts';
import { callRoll, updateMembers, type MemberUpdates } from './members.ts';
import { tendNodes } from './nodes.ts';
import { lookAtPools, type PoolFate } from './owned.ts';

export interface PoolActivities {
  callRoll: (pool: ObjectRef, known: string[]) => Promise<Roll>;
  updateMembers: (pool: ObjectRef, updates: MemberUpdates) => Promise<void>;
  tendNodes: (kubeconfig: SecretKeyRef, errands: NodeErrand[]) => Promise<NodeFindings>;
  lookAtPools: (worker: ObjectRef, names: string[]) => Promise<Record<string, PoolFate>>;
}

export const createPoolActivities = ({ temporal, secrets }: ActivityDependencies): PoolActivities =>
  withReasons({
    callRoll: (pool, known) => callRoll(temporal, pool, known),
    updateMembers: (pool, updates) => updateMembers(temporal, pool, updates),
    tendNodes: (kubeconfig, errands) => tendNodes(secrets, kubeconfig, errands),
    lookAtPools: (worker, names) => lookAtPools(temporal, worker, names),
  } satisfies PoolActivities);
