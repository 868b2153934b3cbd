// The answer to each call of deploy/autoscaler.proto. A node group is a pool, and its id is the pool's name.
import { GPU_LABEL } from '../../core/kubernetes/node.ts';
import { nodeGroupOf } from '../../core/pool/autoscaling.ts';
import { isLeaving, type Member } from '../../core/pool/member.ts';
import type { PoolRecord } from '../../core/pool/record.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { AutoscaledPools } from './pools.ts';
import { templateNodeOf } from './template.ts';

interface NodeId {
  providerID: string;
}

/** The fields of all requests. The decoder gives each call its own, with zero values for those that were not sent. */
export interface Request {
  id: string;
  delta: number;
  node: NodeId | null;
  nodes: NodeId[];
}

type Call = (pools: AutoscaledPools, request: Request) => Promise<object> | object;

export const CALLS = {
  Refresh(pools) {
    pools.forget();
    // If they cannot be read, the autoscaler skips its round. It would take a failed list for an empty one.
    return pools.all().then(() => ({}));
  },
  Cleanup: () => ({}),
  GPULabel: () => ({ label: GPU_LABEL }),
  GetAvailableGPUTypes: () => ({}),

  NodeGroups: async (pools) => ({ groups: (await pools.all()).map(groupOf) }),

  async NodeGroupForNode(pools, { node }) {
    const pool = node && (await pools.all()).find((one) => memberOf(one, node));
    return { group: pool ? groupOf(pool) : {} };
  },

  NodeGroupTargetSize: async (pools, { id }) => ({ size: nodeGroupOf(await poolOf(pools, id)).size }),

  async NodeGroupNodes(pools, { id }) {
    const instances = nodeGroupOf(await poolOf(pools, id)).instances.map(({ member, failure }) => ({
      id: member.status.providerID ?? placeholderOf(member),
      status: {
        state: isLeaving(member) ? 'deleting' : member.hasJoined ? 'running' : 'creating',
        failure: failure && {
          ...{ code: failure.reason, message: failure.message },
          class: failure.lacksRoom ? 'outOfResources' : 'other',
        },
      },
    }));
    return { instances };
  },

  async NodeGroupTemplateNodeInfo(pools, { id }) {
    const node = templateNodeOf(await poolOf(pools, id));
    return { oldNode: node, node };
  },

  async NodeGroupIncreaseSize(pools, { id, delta }) {
    if (delta <= 0) throw new ReasonError('InvalidSpec', 'An increase must be more than zero.');
    await pools.ask(await poolOf(pools, id), { by: delta });
    return {};
  },

  async NodeGroupDecreaseTargetSize(pools, { id, delta }) {
    if (delta >= 0) throw new ReasonError('InvalidSpec', 'A decrease must be less than zero.');
    await pools.ask(await poolOf(pools, id), { by: delta });
    return {};
  },

  async NodeGroupDeleteNodes(pools, { id, nodes }) {
    const pool = await poolOf(pools, id);
    const remove = nodes.flatMap((node) => memberOf(pool, node)?.name ?? []);
    if (remove.length < nodes.length) throw new ReasonError('Refused', `Not all of these Nodes are of pool/${id}.`);
    await pools.ask(pool, { remove });
    return {};
  },
} satisfies Record<string, Call>;

async function poolOf(pools: AutoscaledPools, id: string): Promise<PoolRecord> {
  const pool = (await pools.all()).find(({ ref }) => ref.name === id);
  if (!pool) throw new ReasonError('Refused', 'This cluster has no autoscaled pool of that name.');
  return pool;
}

function groupOf(pool: PoolRecord): object {
  const { min, max } = nodeGroupOf(pool);
  return { id: pool.ref.name, min, max };
}

/** Stands for a member until it has a VM. */
const placeholderOf = ({ name }: Member): string => `slipway://${name}`;

/** Never by a Node's name, which another VM may have. */
const memberOf = ({ members }: PoolRecord, { providerID }: NodeId): Member | undefined =>
  members.find((member) => providerID === member.status.providerID || providerID === placeholderOf(member));
