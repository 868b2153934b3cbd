// A pool's look at its members' Nodes, and what it does to them in the same call.
import type { SecretData, SecretKeyRef } from '../core/connection.ts';
import type { AppliedSecrets } from '../core/grants.ts';
import { uuidOfProviderId } from '../core/ids.ts';
import { groupBy } from '../core/maps.ts';
import type { NodeState, ServerState } from '../core/pool/member.ts';
import { ordinalOf } from '../core/pool/names.ts';
import type { NodeFindings, NodeRequest, OwnNodes } from '../core/pool/nodes.ts';
import { ReasonError } from '../core/reasons.ts';
import { revokeBootstrapToken } from './bootstrap-token.ts';
import { KubeClient } from './client.ts';
import { drain, uncordon } from './drain.ts';
import { ignoringKube, isKubeError } from './errors.ts';
import { keepLabels } from './kubeadm/labels.ts';
import { Seats } from './kubeadm/seats.ts';
import { NODE, readNode, type Node } from './node.ts';
import { refOf } from './objects.ts';
import { askToLeaveEtcd, hasLeftEtcd, isServerNode, readServers } from './servers.ts';
import { listVolumes, localVolumesOf } from './volumes.ts';
import { inWorkloadCluster } from './workload-cluster.ts';

/** A cluster that does not answer is a finding, not a failure. */
export async function tendNodes(
  secrets: AppliedSecrets,
  kubeconfig: SecretKeyRef,
  requests: NodeRequest[],
  own?: OwnNodes,
): Promise<NodeFindings> {
  try {
    const findings = await inWorkloadCluster(secrets, kubeconfig, (kube, keys) =>
      tendAll(kube, requests, own && { ...own, keys }),
    );
    return findings ?? { access: 'none', lookalikes: secrets.kubeconfigsIn(kubeconfig.namespace) };
  } catch (error) {
    if (isKubeError(error) || error instanceof ReasonError) return { access: 'failed', problem: error.message };
    throw error;
  }
}

async function tendAll(
  kube: KubeClient,
  requests: NodeRequest[],
  own?: OwnNodes & { keys: SecretData },
): Promise<NodeFindings> {
  const [objects, volumes] = await Promise.all([kube.list(NODE), listVolumes(kube)]);
  const all = objects.map(readNode);
  const nodes = requests.map(finderAmong(all));
  const servers = await (own ? ownServers(kube, own, requests, all) : othersServers(kube, nodes, all));
  const localVolumes = localVolumesOf(volumes, all);
  const hasNoNetwork = own?.awaitsPlugin && !all.some(({ conditions }) => conditions.Ready);

  async function tend(request: NodeRequest, node: Node | undefined): Promise<NodeState> {
    const { name, task, providerID, hasToken } = request;
    const isReady = node?.conditions.Ready || (hasNoNetwork && node?.awaitsNetwork);
    if (hasToken && providerID && (isReady || task === 'remove'))
      await revokeBootstrapToken(kube, uuidOfProviderId(providerID));
    const server = await servers.tend(request, node);
    if (node && task === 'remove') await kube.delete(refOf(node.object));
    const mark = task === 'leaving' || task === 'stopping' ? task : undefined;
    const held = localVolumes(name, node);
    const known = { volumes: held.length > 0 ? held : undefined, server };
    if (!node || task === 'remove') return { state: 'Absent', ...known, drain: mark && { pods: [], attached: [] } };
    // A new Node counts only once it has its labels.
    const isLabelled = !own || (await keepLabels(kube, node, own, request, held.length > 0)) || !hasToken;
    if (task === 'uncordon' && node.mark) await uncordon(kube, node);
    return {
      state: isReady && isLabelled ? 'Ready' : 'NotReady',
      ...known,
      bootId: node.bootId,
      version: own && node.version,
      mark: task === 'uncordon' ? undefined : (mark ?? node.mark),
      drain: mark && (await drain(kube, node, mark, { volumes, takesTurns: !!server && !!servers.others?.voters })),
    };
  }

  const states = requests.map(async (request, index) => [request.name, await tend(request, nodes[index])] as const);
  return { access: 'read', nodes: Object.fromEntries(await Promise.all(states)), otherServers: servers.others };
}

/** A cluster's servers, as one pool sees them. `others` is set if it has any itself. */
interface PoolServers {
  /** Takes it out of etcd if its task says so. Undefined for a member that is no server. */
  tend(request: NodeRequest, node: Node | undefined): Promise<ServerState | undefined>;
  others?: { voters: number; serving: number };
}

/** Of a cluster that someone else has set up, of which only Nodes and pods tell. */
async function othersServers(kube: KubeClient, members: (Node | undefined)[], all: Node[]): Promise<PoolServers> {
  const own = new Set(members.filter((node) => node !== undefined));
  const hasServers = [...own].some(isServerNode);
  const servers = await readServers(kube, hasServers ? all.filter(isServerNode) : [], own);
  const others = [...servers].filter(([node, { leavesEtcd }]) => !own.has(node) && leavesEtcd !== 'done');
  const serving = others.filter(([{ conditions }, { lacks }]) => conditions.Ready && !lacks).length;
  return {
    async tend({ task }, node) {
      if (node && task === 'leaveEtcd' && !hasLeftEtcd(node)) await askToLeaveEtcd(kube, node);
      return node && task !== 'remove' ? servers.get(node) : undefined;
    },
    others: hasServers ? { voters: others.length, serving } : undefined,
  };
}

/** Of a KubernetesCluster. It also clears away what is left of members that the pool no longer has, as after a restore. */
async function ownServers(
  kube: KubeClient,
  own: OwnNodes & { keys: SecretData },
  requests: NodeRequest[],
  all: Node[],
): Promise<PoolServers> {
  const isStray = (name: string): boolean =>
    !!own.members && !!ordinalOf(own.pool, name) && !own.members.includes(name);
  for (const { name, conditions, object } of all)
    if (isStray(name) && !conditions.Ready) await kube.delete(refOf(object));
  if (!own.areServers) return { tend: () => Promise.resolve(undefined) };
  const seats = await Seats.read(own.keys, all);
  // etcd refuses a change for some seconds after the last one. The next look asks again.
  await seats.removeSilent(({ name }) => isStray(name)).catch(ignoringKube());
  return {
    async tend({ name, task }) {
      if (task === 'leaveEtcd') await seats.leave(name).catch(ignoringKube());
      if (task === 'remove') await seats.remove((seat) => seat.name === name);
      return seats.stateOf(name);
    },
    others: seats.others(own.members ?? requests.map(({ name }) => name)),
  };
}

/** A name counts only for a Node that states no identity, so that another VM's Node is never drained. */
function finderAmong(nodes: Node[]): (request: NodeRequest) => Node | undefined {
  const keyed = nodes.flatMap((node) =>
    (node.uuids.length > 0 ? node.uuids : [`name ${node.name}`]).map((key) => ({ key, node })),
  );
  const byKey = groupBy(keyed, ({ key }) => key);
  return ({ name, providerID }) => {
    const found = byKey.get(uuidOfProviderId(providerID ?? '')) ?? byKey.get(`name ${name}`) ?? [];
    return (found.find(({ node }) => node.conditions.Ready) ?? found[0])?.node;
  };
}
