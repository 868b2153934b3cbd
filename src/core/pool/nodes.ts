// What a pool asks of the workload cluster, and what it makes of the answer.
import { isTakenOver } from '../installation.ts';
import { GPU_LABEL, type NodeSettings } from '../kubernetes/node.ts';
import { someOf } from '../words.ts';
import { endsCluster, howItLeavesEtcd, standingOf, whyMustStay, type Standing } from './disruption.ts';
import { learnOfJoin } from './joining.ts';
import { replicasOf, updatedIn, works } from './member-health.ts';
import { leave, leavingOf, type Draining, type Member, type NodeState } from './member.ts';
import { drop } from './membership.ts';
import { warnOfPool, type PoolRecord, type Workload } from './record.ts';

export interface NodeRequest {
  name: string;
  providerID: string | null;
  /** `leaving` and `stopping` drain it. */
  task: 'read' | 'leaving' | 'stopping' | 'leaveEtcd' | 'uncordon' | 'remove';
  /** Its bootstrap token may still be there, and is revoked once its Node is Ready or removed. */
  hasToken: boolean;
  /** Where its VM is, in the pools of a KubernetesCluster. */
  place?: { host: string; vmid: number; zone?: string };
}

/** For the pools of a KubernetesCluster, whose Nodes and etcd members are Slipway's own. */
export interface OwnNodes extends NodeSettings {
  pool: string;
  region: string;
  areServers: boolean;
  isAutoscaled?: boolean;
  /** Set once they are known for sure. What has a member's name and is not among these has lost its VM. */
  members?: string[];
}

export const ownNodesOf = ({ ref, spec, members, searched, gpus }: PoolRecord): OwnNodes | undefined =>
  spec.nodes && {
    ...{ ...spec.nodes, pool: ref.name, region: spec.template.cluster.name, areServers: !!spec.role },
    labels: { ...gpuLabelOf(gpus), ...spec.nodes.labels },
    isAutoscaled: spec.autoscaling && true,
    members:
      searched && !members.some(({ status }) => isTakenOver(status)) ? members.map(({ name }) => name) : undefined,
  };

function gpuLabelOf(gpus: PoolRecord['gpus']): Record<string, string> {
  const [resource] = Object.keys(gpus?.counts ?? {});
  return resource ? { [GPU_LABEL]: resource.slice(0, resource.indexOf('.')) } : {};
}

/** All that a Node gets from its pool. One that is yet to be built has no host. */
export function labelsOf(
  own: OwnNodes,
  { host, zone = host }: { host?: string; zone?: string },
): Record<string, string> {
  return {
    'slipway/pool': own.pool,
    'topology.kubernetes.io/region': own.region,
    ...(zone && { 'topology.kubernetes.io/zone': zone }),
    // proxmox-csi-plugin prefers these two, and needs the host even where a zone has several.
    'topology.proxmox.sinextra.dev/region': own.region,
    ...(host && { 'topology.proxmox.sinextra.dev/node': host }),
    ...own.labels,
  };
}

export type NodeFindings =
  | Extract<Workload, { access: 'none' }>
  | { access: 'failed'; problem: string }
  | (Extract<Workload, { access: 'read' }> & { nodes: Record<string, NodeState> });

/** How long an unreachable API server may hold up the deletion of a whole pool, or the removal of a Node. */
const UNREACHABLE_TIMEOUT_MS = 30_000;

const TASKS = { drain: 'leaving', leaveEtcd: 'leaveEtcd', deleteVm: 'read', removeNode: 'remove' } as const;

export const nodeRequests = (pool: PoolRecord, now: number): NodeRequest[] =>
  pool.members
    .filter(
      (member) =>
        member.status.built &&
        !isTakenOver(member.status) &&
        (!pool.deleting?.forget || leavingOf(member)?.step === 'removeNode'),
    )
    .map((member) => ({
      name: member.name,
      providerID: member.status.providerID,
      task: taskFor(member, pool, now),
      hasToken: pool.spec.nodes
        ? !member.hasJoined
        : pool.spec.template.vm.bootstrap?.placeholders !== undefined && member.node?.state !== 'Ready',
      place: pool.spec.nodes && placeOf(member),
    }));

const placeOf = ({ zone, status: { host, vmid } }: Member): NodeRequest['place'] =>
  host && vmid ? { host, vmid, zone } : undefined;

function taskFor(member: Member, pool: PoolRecord, now: number): NodeRequest['task'] {
  const { state, down, node, isCalledBack } = member;
  if (state.is === 'leaving') return isPausedDrain(member, pool) ? 'read' : TASKS[state.step];
  if (down) return down.step === 'drain' ? 'stopping' : 'read';
  return isCalledBack || (node?.mark && works(member, pool, now)) ? 'uncordon' : 'read';
}

/** A pause holds what a rollout, healing or the autoscaler has begun, and lets a scale-down go on. */
export function isPausedDrain(member: Member, pool: PoolRecord): boolean {
  const { step, isHealed, isUnneeded } = leavingOf(member) ?? {};
  return (
    !!pool.paused &&
    !pool.deleting &&
    step === 'drain' &&
    member.status.built &&
    (!!isHealed || !!isUnneeded || !updatedIn(pool)(member))
  );
}

export function acceptNodes(pool: PoolRecord, requests: NodeRequest[], findings: NodeFindings, now: number): void {
  const since = pool.workload.access === 'failed' ? pool.workload.since : now;
  if (findings.access === 'read') pool.workload = { access: 'read', otherServers: findings.otherServers };
  else pool.workload = findings.access === 'failed' ? { ...findings, since } : findings;
  const tasks = new Map(requests.map(({ name, task }) => [name, task]));
  for (const member of pool.members) {
    const task = tasks.get(member.name);
    member.node = findings.access === 'read' ? findings.nodes[member.name] : undefined;
    if (member.node) learnFromNode(pool, member, member.node, now);
    if (task === 'uncordon' && findings.access !== 'failed') member.isCalledBack = undefined;
    if (task !== 'remove') continue;
    if (findings.access === 'failed') {
      // A server's Node stands for its seat in etcd, which its successor needs.
      if (
        !unreachableTooLong(pool, now) ||
        ((pool.spec.requireKubeconfig || member.isServer) && !pool.deleting && replicasOf(pool) > 0)
      )
        continue;
      warnOfPool(
        pool,
        `The Node of ${member.name} could not be removed. If it is still there, remove it with kubectl.`,
      );
    }
    drop(pool, member);
  }
}

function learnFromNode(pool: PoolRecord, member: Member, node: NodeState, now: number): void {
  member.volumes = node.volumes;
  learnOfJoin(pool, member, node);
  if (node.server || (pool.spec.role && node.state !== 'Absent')) member.isServer = true;
  // A drain that an earlier run of the pool began.
  if (node.mark === 'leaving' && !member.isCalledBack) leave(member, now);
  const bare = node.drain?.barePods ?? [];
  if (bare.length > 0)
    warnOfPool(pool, `The drain of ${member.name} evicted ${someOf(bare, 5)}, which no controller makes again.`);
}

/** Whether its Node is empty, or has had its time. */
export function isDrained(pool: PoolRecord, { node }: Member, draining: Draining, now: number): boolean {
  const { drainTimeoutSeconds, detachTimeoutSeconds = 0 } = pool.spec;
  const isOver = (since: number, seconds: number): boolean => seconds > 0 && now >= since + seconds * 1000;
  if (pool.workload.access === 'none') return true;
  const { waitsFor, pods, attached = [] } = node?.drain ?? {};
  // The time for a drain begins with the server's turn.
  if (waitsFor) draining.since = now;
  draining.emptySince = pods?.length === 0 && !waitsFor ? (draining.emptySince ?? now) : undefined;
  if (draining.emptySince !== undefined && (attached.length === 0 || isOver(draining.emptySince, detachTimeoutSeconds)))
    return true;
  return isOver(draining.since, drainTimeoutSeconds) || (!!pool.deleting && unreachableTooLong(pool, now));
}

/** Call it as a drain ends. `fate` is what becomes of the VM. */
export function warnIfUndrained(pool: PoolRecord, { name, node }: Member, fate: string): void {
  const left = node?.drain ? [...node.drain.pods, ...node.drain.attached].join('; ') : 'its Node could not be read';
  if (left && pool.workload.access !== 'none') warnOfPool(pool, `${name} was ${fate} undrained: ${left}.`);
}

/** Ends the drains that are over, and returns the members whose VMs may now be deleted, `most` at most. */
export function finishDrains(pool: PoolRecord, now: number, most = Infinity): Member[] {
  const finished: Member[] = [];
  let standing: Standing | undefined;
  for (const member of pool.members) {
    const { node, status } = member;
    const leaving = leavingOf(member);
    if (finished.length === most || !leaving || isBeingTakenOver(member) || isPausedDrain(member, pool)) continue;
    const isIntact = status.built && status.phase !== 'Deleting' && !isTakenOver(status) && !pool.deleting?.forget;
    if (leaving.step === 'drain' && isIntact) {
      if (!isDrained(pool, member, leaving, now)) continue;
      // A drain can take hours, and what held at its start may no longer.
      const hold = whyMustStay(member, { ...leaving, ends: 'destroyed' }, pool, (standing ??= standingOf(pool, now)));
      if (hold) {
        pool.hold = { ...hold, member: member.name };
        continue;
      }
      warnIfUndrained(pool, member, 'deleted');
      leaving.step = 'leaveEtcd';
      if (standing.voters.length > 0) standing = undefined;
    } else if (leaving.step !== 'drain' && leaving.step !== 'leaveEtcd') continue;
    const hasSeat = node
      ? howItLeavesEtcd(member, pool) === 'onRequest'
      : !!member.isServer && pool.workload.access === 'failed';
    if (isIntact && hasSeat && !pool.deleting && !endsCluster(pool)) continue;
    leaving.step = 'deleteVm';
    finished.push(member);
  }
  return finished;
}

/** Its workflow does not know the VM yet, so a delete would leave that behind. */
const isBeingTakenOver = ({ status, link }: Member): boolean =>
  link.state !== 'running' || (status.built && !status.providerID && ['Pending', 'Scheduling'].includes(status.phase));

const unreachableTooLong = ({ workload }: PoolRecord, now: number): boolean =>
  workload.access === 'failed' && now >= workload.since + UNREACHABLE_TIMEOUT_MS;
