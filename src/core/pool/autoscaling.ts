// What cluster-autoscaler may do to a pool. It changes the count, and names each member that goes.
import { refused } from '../entity.ts';
import { BEING_DELETED } from '../machine/operations.ts';
import { AWAITS_APPLY, type Explained } from '../reasons.ts';
import { isProtectedMember } from './consent.ts';
import { standingOf, whyMustStay } from './disruption.ts';
import { assessMembers, countOf, replicasOf, takenMemberOf, updatedIn } from './member-health.ts';
import { isLeaving, leave, type Member } from './member.ts';
import { drop, membersNamed } from './membership.ts';
import { whyOutdated } from './outdated.ts';
import { warnOfPool, type PoolRecord } from './record.ts';
import type { AutoscaleRequest } from './spec.ts';

/** By then the autoscaler has given up on its call, and has let pods back onto the Node. */
export const REMOVAL_LASTS_MS = 20_000;

const NO_ROOM = ['NoHostFits', 'NoVmidFree', 'WaitingForAddress'];

export interface Failure extends Pick<Member['status'], 'message'> {
  reason: string;
  lacksRoom: boolean;
}

/** Why a new member will not become a Node by itself. */
function failureOf(pool: PoolRecord, member: Member): Failure | undefined {
  const { built, phase, reason, message } = member.status;
  if (member.guest?.hasFailed && !isProtectedMember(pool, member))
    return { reason: 'JoinFailed', message: member.guest.message ?? null, lacksRoom: false };
  const lacksRoom = NO_ROOM.includes(reason ?? '');
  return !built && (lacksRoom || phase === 'Failed') ? { reason: reason ?? phase, message, lacksRoom } : undefined;
}

const stayingIn = ({ members }: PoolRecord): Member[] => members.filter((member) => !isLeaving(member));

const holdsNothing = (pool: PoolRecord, member: Member): boolean => !member.status.built || !!failureOf(pool, member);

/** The count can fall this far by giving up new members alone. Any lower, and the pool would choose a Node to destroy. */
function floorOf(pool: PoolRecord): number {
  const established = countOf(stayingIn(pool), (member) => !holdsNothing(pool, member));
  return Math.max(pool.spec.autoscaling?.min ?? 0, Math.min(replicasOf(pool), established));
}

/** Why the autoscaler can change nothing now. */
function whyHeld(pool: PoolRecord): Explained | undefined {
  const { ref, spec, deleting, awaitsApply, paused, searched, obstacle } = pool;
  if (!spec.autoscaling) return refused(`pool/${ref.name} is not autoscaled. Give it min and max.`);
  if (deleting) return BEING_DELETED;
  if (awaitsApply) return AWAITS_APPLY;
  if (paused) return { reason: 'Paused', message: `pool/${ref.name} is paused, which holds autoscaling.` };
  if (takenMemberOf(pool)) return refused(`Another installation has taken over members of pool/${ref.name}.`);
  return whyOutdated(pool) ?? (searched ? undefined : (obstacle ?? refused(`pool/${ref.name} is only just starting.`)));
}

/** A rollout has more Nodes than its count, and its new ones look unneeded until the old ones are drained. */
function isRollingOut(pool: PoolRecord): boolean {
  const built = stayingIn(pool).filter(({ status }) => status.built);
  return built.length > replicasOf(pool) || !built.every(updatedIn(pool));
}

/** A pool as the autoscaler is told of it. */
export interface NodeGroup {
  size: number;
  min: number;
  max: number;
  instances: { member: Member; failure?: Failure }[];
}

/**
 * The autoscaler drains a Node before it asks for its removal, so the bounds already say what would be refused. It gives up
 * each member that has failed. Those that the pool would only make again are left out, or it would wait for them.
 */
export function nodeGroupOf(pool: PoolRecord): NodeGroup {
  const { min = 0, max = 0 } = pool.spec.autoscaling ?? {};
  const [replicas, staying, isHeld] = [replicasOf(pool), stayingIn(pool), !!whyHeld(pool)];
  const failed = staying.filter((member) => failureOf(pool, member)).reverse();
  const hidden = new Set(failed.slice(isHeld ? 0 : Math.max(0, replicas - floorOf(pool))));
  const size = Math.max(replicas - hidden.size, Math.min(replicas, staying.length - failed.length));
  const keepsAll = isHeld || isRollingOut(pool) || staying.some((member) => isProtectedMember(pool, member));
  const instances = pool.members
    .filter((member) => !hidden.has(member))
    .map((member) => ({ member, failure: isLeaving(member) ? undefined : failureOf(pool, member) }));
  const most = isHeld ? size : Math.max(size, max - (replicas - size));
  return { size, min: keepsAll ? size : Math.min(min, size), max: most, instances };
}

export function objectionToAutoscaling(
  pool: PoolRecord,
  request: AutoscaleRequest,
  now: number,
): Explained | undefined {
  const held = whyHeld(pool);
  if (held) return held;
  const { ref, spec } = pool;
  if ('remove' in request) {
    const members = membersNamed(pool, request.remove);
    if (members.length < new Set(request.remove).size) return refused(`Not all are members of pool/${ref.name}.`);
    return members.map((member) => whyKept(pool, member, now)).find(Boolean);
  }
  const { max = 0, min = 0 } = spec.autoscaling ?? {};
  const built = countOf(stayingIn(pool), ({ status }) => status.built);
  const [wanted, least] = [replicasOf(pool) + request.by, Math.max(min, Math.min(replicasOf(pool), built))];
  if (request.by > 0 && wanted > max) return refused(`pool/${ref.name} may have ${max} members, not ${wanted}.`);
  return request.by < 0 && wanted < least
    ? refused(`pool/${ref.name} keeps ${least} members. Only those that are not built yet can be called off.`)
    : undefined;
}

function whyKept(pool: PoolRecord, member: Member, now: number): Explained | undefined {
  if (isLeaving(member) || holdsNothing(pool, member)) return undefined;
  const stays = (why: string): Explained => refused(`${member.name} stays. ${why}`);
  const [scaledTo, min] = [replicasOf(pool) - 1, pool.spec.autoscaling?.min ?? 0];
  if (isProtectedMember(pool, member)) return stays('It has options.protection.');
  if (scaledTo < min) return stays(`The pool's min is ${min}.`);
  if (isRollingOut(pool)) return stays('The pool shrinks once its rollout has ended.');
  const hold = whyMustStay(
    member,
    { ends: 'destroyed', isUnneeded: true },
    { ...pool, scaledTo },
    standingOf(pool, now),
  );
  return hold && stays(hold.message);
}

/** A removal only marks its members. The next round decides, on what it has just read of their Nodes and VMs. */
export function acceptAutoscale(pool: PoolRecord, request: AutoscaleRequest, now: number): void {
  if ('remove' in request) {
    for (const member of membersNamed(pool, request.remove)) member.unneededAt = now;
    return;
  }
  const scaledTo = replicasOf(pool) + request.by;
  Object.assign(pool, { scaledTo, warnings: [] });
  const staying = assessMembers(pool, now).map(({ member }) => member);
  const unbuilt = staying.filter(({ status }) => !status.built).reverse();
  for (const member of unbuilt.slice(0, Math.max(0, Math.min(-request.by, staying.length - scaledTo))))
    letGo(pool, member, now);
}

export const hasUnneeded = ({ members }: PoolRecord): boolean => members.some(({ unneededAt }) => unneededAt);

/** Each that may go lowers the count by one, so that no other member goes and none takes its place. */
export function removeUnneeded(pool: PoolRecord, now: number): void {
  for (const member of pool.members) {
    const { name, unneededAt } = member;
    if (!unneededAt) continue;
    member.unneededAt = undefined;
    if (isLeaving(member) || now > unneededAt + REMOVAL_LASTS_MS || whyHeld(pool) || whyKept(pool, member, now))
      continue;
    const failure = failureOf(pool, member);
    if (failure)
      warnOfPool(pool, `The autoscaler gave up ${name} (${failure.reason}), which had said: ${failure.message}`);
    const replicas = replicasOf(pool);
    pool.scaledTo = holdsNothing(pool, member)
      ? Math.min(replicas, Math.max(replicas - 1, floorOf(pool)))
      : replicas - 1;
    letGo(pool, member, now);
  }
}

function letGo(pool: PoolRecord, member: Member, now: number): void {
  if (member.link.state === 'new') drop(pool, member);
  else leave(member, now, { isUnneeded: true });
}
