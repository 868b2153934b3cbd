// The one rule that decides whether a member may go down. Rollouts, scale-downs, replacements, healing, restarts and
// stops all ask it: once before the Node is drained, and again before the step that cannot be undone.
import { FILE_SOURCE } from '../ids.ts';
import { someOf } from '../words.ts';
import { isSuperseded } from './joining.ts';
import { assessMembers, isBlind, isOnOfflineHost, replicasOf, works } from './member-health.ts';
import { isLeaving, leavingOf, LEFT_ETCD_ANNOTATION, type Member } from './member.ts';
import { isBeyondReplicas } from './ordinals.ts';
import type { Hold, PoolRecord } from './record.ts';
import { isOrdinal, type PoolSpec } from './spec.ts';

export interface Budget {
  replicas: number;
  maxTotal: number;
  minAvailable: number;
}

/** Shares are rounded as Kubernetes rounds them. If both then come to zero nothing could move, so one may be missing. */
export function budgetOf({ maxSurge, maxUnavailable }: PoolSpec, replicas: number): Budget {
  const amount = (value: number | string, round: (share: number) => number): number =>
    String(value).endsWith('%') ? round((parseFloat(String(value)) * replicas) / 100) : Number(value);
  const surge = amount(maxSurge, Math.ceil);
  const unavailable = amount(maxUnavailable, Math.floor) || (surge === 0 ? 1 : 0);
  return {
    replicas,
    maxTotal: replicas === 0 ? 0 : replicas + surge,
    minAvailable: Math.max(0, replicas - unavailable),
  };
}

export type Disruption = { ends: 'stopped' } | { ends: 'destroyed'; deleteLocalData?: boolean; isUnneeded?: boolean };

/** What the rule needs to know of the other members. `countAsGoing` keeps it true while a round takes several. */
export interface Standing {
  available: Set<Member>;
  /** Those that the pool is taking down, or has not yet seen come back. */
  underWay: Member[];
  /** The members that etcd counts, and those of them that vote now. */
  voters: Member[];
  serving: Member[];
}

export function standingOf(pool: PoolRecord, now: number): Standing {
  const voters = pool.members.filter((member) => isVoter(member, pool));
  const available = assessMembers(pool, now).filter(({ health }) => health === 'available');
  return {
    available: new Set(available.map(({ member }) => member)),
    underWay: pool.members.filter(
      (member) => member.down || (isLeaving(member) && member.status.built && !leavingOf(member)?.stranded),
    ),
    voters,
    serving: voters.filter((member) => works(member, pool, now) && !isPastReturn(member)),
  };
}

export function countAsGoing({ available, underWay }: Standing, member: Member): void {
  available.delete(member);
  if (member.status.built) underWay.push(member);
}

/** Undefined if the member may go down. Deleting a whole pool is asking for just that. */
export function whyMustStay(
  member: Member,
  disruption: Disruption,
  pool: PoolRecord,
  standing: Standing,
): Hold | undefined {
  if (!member.status.built || pool.deleting) return undefined;
  if (isSuperseded(pool, member))
    return disruption.ends === 'destroyed' ? localData(member, disruption, pool) : undefined;
  return (
    (disruption.ends === 'destroyed' ? (localData(member, disruption, pool) ?? heldName(member, pool)) : undefined) ??
    unknownState(member, disruption, pool) ??
    (isVoter(member, pool) && !endsCluster(pool) ? etcd(member, disruption, pool, standing) : undefined) ??
    budget(member, disruption, pool, standing)
  );
}

/** A pool of all the servers that is scaled to zero. Nothing would be left to keep a majority for. */
export const endsCluster = (pool: PoolRecord): boolean => replicasOf(pool) === 0 && otherServersOf(pool).voters === 0;

const otherServersOf = ({ workload }: PoolRecord): { voters: number; serving: number } =>
  (workload.access === 'read' && workload.otherServers) || { voters: 0, serving: 0 };

/** With no Nodes to tell who has joined, every built member of a pool of servers may have. */
const isVoter = ({ isServer, status, node }: Member, { spec, workload }: PoolRecord): boolean =>
  node?.server?.leavesEtcd !== 'done' && (!!isServer || (!!spec.role && status.built && workload.access !== 'read'));

const isPastReturn = (member: Member): boolean => ((leavingOf(member) ?? member.down)?.step ?? 'drain') !== 'drain';

const isGone = ({ status }: Member): boolean => status.reason === 'VmMissing';

const namesOf = (members: Member[]): string =>
  someOf(
    members.map(({ name }) => name),
    3,
  );

function localData(
  member: Member,
  { deleteLocalData, isUnneeded }: Extract<Disruption, { ends: 'destroyed' }>,
  { ref }: PoolRecord,
): Hold | undefined {
  if (!member.volumes || deleteLocalData || isGone(member)) return undefined;
  const command =
    isUnneeded || leavingOf(member)?.isHealed || member.unhealthy
      ? `run \`slipway replace ${member.name}\``
      : 'run the command again';
  const override = ref.source === FILE_SOURCE ? `, or ${command} with --delete-local-data` : '';
  const message = `Its Node holds the only copy of the PersistentVolume ${someOf(member.volumes, 3)}. Move that data and delete the claim${override}.`;
  return { reason: 'LocalData', message, endsBy: 'person' };
}

/** An ordinal member's successor needs its name and its address, which the old VM would come back with. */
function heldName(member: Member, pool: PoolRecord): Hold | undefined {
  if (!isOrdinal(pool.spec) || !isOnOfflineHost(member) || isBeyondReplicas(pool, member.name)) return undefined;
  return {
    reason: 'HostOffline',
    message: `${member.status.host} is offline. ${cureForLostHost(member)}`,
    endsBy: 'person',
  };
}

export const cureForLostHost = ({ name }: Member): string =>
  'Bring the host back. If it is lost for good, remove it from the Proxmox cluster, with its folder under ' +
  `/etc/pve/nodes, and only then run \`slipway replace ${name}\`.`;

function unknownState(member: Member, disruption: Disruption, pool: PoolRecord): Hold | undefined {
  const { unconfirmed, workload, spec } = pool;
  if (unconfirmed)
    return {
      reason: unconfirmed.reason,
      message: `Proxmox cannot say whether the others run. ${unconfirmed.message}`,
      endsBy: 'others',
    };
  // A person may empty a pool that cannot see its Nodes. The autoscaler may not, since they may have volumes.
  const isByHand = disruption.ends === 'destroyed' && !disruption.isUnneeded;
  if (!isBlind(pool) || (isByHand && (replicasOf(pool) === 0 || (isGone(member) && !spec.requireKubeconfig))))
    return undefined;
  const secret = spec.kubeconfig?.name;
  return workload.access === 'failed'
    ? {
        reason: 'NodesUnreadable',
        message: `Nodes cannot be read. Check the API server, and the Secret ${secret}.`,
        endsBy: 'itself',
      }
    : {
        reason: 'WaitingForKubeconfig',
        message: `The pool must first see its Nodes. Apply the Secret ${secret}, with the cluster's kubeconfig under "value".`,
        endsBy: 'itself',
      };
}

function etcd(member: Member, { ends }: Disruption, pool: PoolRecord, standing: Standing): Hold | undefined {
  const isServing = standing.serving.includes(member);
  // A drain can be undone, so it keeps no dead server from being replaced, and two drains do not wait for each other.
  const waitsForDrains = isServing && !standing.underWay.includes(member);
  const ahead = standing.underWay.filter(
    (one) => one !== member && (waitsForDrains || isPastReturn(one) || !(one.down ?? leavingOf(one))),
  );
  if (ahead.length > 0)
    return {
      reason: 'WaitingForServer',
      message: `Servers go down one at a time, and ${namesOf(ahead)} is first.`,
      endsBy: 'itself',
    };

  const others = otherServersOf(pool);
  const voters = standing.voters.length + others.voters;
  const serving = standing.serving.length + others.serving;
  const left = serving - Number(isServing);
  if (ends === 'destroyed' && voters === 1) return isGone(member) ? undefined : ONLY_SERVER;
  const leavesEtcd = ends === 'destroyed' ? howItLeavesEtcd(member, pool) : undefined;
  // A member that is taken out first no longer counts, but taking it out needs a majority too.
  const needed = Math.max(
    majorityOf(leavesEtcd ? voters - 1 : voters),
    majorityOf(voters) - Number(isServing && !!leavesEtcd),
  );
  if (left < needed) {
    const down = standing.voters.filter((one) => one !== member && !standing.serving.includes(one));
    const cure =
      serving < voters - Number(!isServing)
        ? `Mend or replace ${down.length > 0 ? namesOf(down) : "the cluster's other servers"} first.`
        : ends === 'stopped'
          ? 'Add servers first.'
          : takeOutByHand(member);
    const message = `Without it, ${left} of ${voters} servers would work, and etcd needs ${needed}. ${cure}`;
    return { reason: 'NoMajority', message, endsBy: others.serving < others.voters ? 'itself' : 'others' };
  }
  return leavesEtcd === 'byHand' && isLeaving(member)
    ? { reason: 'StillInEtcd', message: `etcd would go on counting it. ${takeOutByHand(member)}`, endsBy: 'person' }
    : undefined;
}

const majorityOf = (voters: number): number => Math.floor(voters / 2) + 1;

/** Undefined if it keeps its seat, or if nothing tells. */
export function howItLeavesEtcd({ name, node }: Member, pool: PoolRecord): 'onRequest' | 'byHand' | undefined {
  const { leavesEtcd } = node?.server ?? {};
  if (leavesEtcd !== 'bySuccessor') return leavesEtcd === 'done' ? undefined : leavesEtcd;
  return isOrdinal(pool.spec) && !isBeyondReplicas(pool, name) ? undefined : 'byHand';
}

const takeOutByHand = ({ name }: Member): string =>
  'Take it out of etcd, as with `talosctl etcd leave` or `etcdctl member remove`, and then run ' +
  `\`kubectl annotate node ${name} ${LEFT_ETCD_ANNOTATION}=true\`.`;

export const ONLY_SERVER: Hold = {
  reason: 'OnlyServer',
  message:
    "It is the cluster's only server, so its successor would have nothing to join. Scale the pool to three first, or delete the pool to start anew.",
  endsBy: 'person',
};

/** A stop or a restart cannot surge, so it may always take one. A pool of servers never gives up more. */
function budget(
  member: Member,
  { ends }: Disruption,
  pool: PoolRecord,
  { available, underWay, voters }: Standing,
): Hold | undefined {
  const { replicas, minAvailable } = budgetOf(pool.spec, replicasOf(pool));
  const allowed = ends === 'stopped' ? Math.max(1, replicas - minAvailable) : replicas - minAvailable;
  const least = replicas - (voters.length > 0 ? Math.min(allowed, 1) : allowed);
  if (available.has(member) && available.size <= least) {
    const message = `The pool must keep ${least} of ${replicas} members available, and has ${available.size}. Start or mend the others${voters.length > 0 ? '' : ', or raise maxUnavailable'}.`;
    return { reason: 'BudgetSpent', message, endsBy: 'others' };
  }
  // Members that do not count as available may be working all the same.
  const ahead = ends === 'stopped' && !underWay.includes(member) ? underWay.filter((one) => !isLeaving(one)) : [];
  return ahead.length >= allowed && ahead.length > 0
    ? { reason: 'BudgetSpent', message: `It waits until ${namesOf(ahead)} is available again.`, endsBy: 'others' }
    : undefined;
}
