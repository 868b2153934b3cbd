// What the pools of a KubernetesCluster do beyond others, since Slipway itself makes their members join.
import { enqueue } from '../link.ts';
import type { GuestReport } from '../kubernetes/node.ts';
import type { AssessedMember } from './member-health.ts';
import { isLeaving, leave, leavingOf, type Member, type NodeState } from './member.ts';
import { parseMemberName, revisionOf } from './names.ts';
import type { PoolRecord } from './record.ts';

/** It is of a cluster that a restore has given up. */
export const isSuperseded = ({ ref, spec }: PoolRecord, { name }: Member): boolean =>
  !!spec.firstNumber && (parseMemberName(ref.name, name)?.number ?? Infinity) < spec.firstNumber;

export const hasOwnServers = ({ spec }: PoolRecord): boolean => !!spec.nodes && !!spec.role;

export function learnOfJoin(pool: PoolRecord, member: Member, node: NodeState): void {
  const { kubeadm } = pool.spec.template.vm;
  if (!kubeadm || node.state !== 'Ready' || node.server?.lacks) return;
  if (!member.hasJoined && pool.spec.template.ejectSeed !== false) enqueue(member.link, 'ejectSeed');
  Object.assign(member, { hasJoined: true, guest: undefined });
  // A VM that was taken over is only assumed to have the template.
  const revision = revisionOf(pool.spec);
  if (node.version !== kubeadm.version && member.status.revision === revision && member.state.is === 'staying')
    member.state = { is: 'unchangeable', revision };
}

/** A silent agent holds one of its host's workers for seconds, so few are asked at once, and those only late. */
const ASKED = { atOnce: 6, everyMs: 5_000, silentEveryMs: 30_000 };

export function guestsToAsk({ spec, members, deleting }: PoolRecord, now: number): Member[] {
  const askedAt = ({ guest, status }: Member): number => guest?.askedAt ?? status.since;
  const isDue = (member: Member): boolean =>
    member.status.phase === 'Running' &&
    !member.hasJoined &&
    !member.guest?.hasFailed &&
    !isLeaving(member) &&
    now >= askedAt(member) + (member.status.guestAnswered ? ASKED.everyMs : ASKED.silentEveryMs);
  const due = spec.nodes && !deleting ? members.filter(isDue) : [];
  return due.sort((a, b) => askedAt(a) - askedAt(b)).slice(0, ASKED.atOnce);
}

export function acceptGuestReport(member: Member, report: GuestReport | undefined, now: number): void {
  if (!member.hasJoined) member.guest = { ...report, askedAt: now };
}

/** kubeadm is not run twice on one disk. A member that never joined holds nothing, so it needs no consent to go. */
export function giveUpFailedJoins({ members }: PoolRecord, now: number): void {
  for (const member of members) if (member.guest?.hasFailed) leave(member, now, { unprotect: true });
}

/** etcd takes one new member at a time, and none while another is down. */
export function mayAddServer({ members }: PoolRecord, staying: AssessedMember[]): boolean {
  const hasSeat = (member: Member): boolean =>
    ['drain', 'leaveEtcd'].includes(leavingOf(member)?.step ?? '') && member.node?.server?.leavesEtcd !== 'done';
  return staying.every(({ health }) => health === 'available') && !members.some(hasSeat);
}
