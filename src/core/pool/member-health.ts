// A pool's record, reduced to what the planner needs.
import { isTakenOver } from '../installation.ts';
import { changesBetween, type FieldChange } from '../machine/field-changes.ts';
import { askedInPlace, isLeaving, isRetrying, type Member } from './member.ts';
import { parseMemberName, revisionOf } from './names.ts';
import type { PoolRecord } from './record.ts';

/** In the order in which a scale-down takes them. */
export const HEALTHS = ['failed', 'noRoom', 'building', 'stopped', 'notReady', 'unknown', 'available'] as const;
export type Health = (typeof HEALTHS)[number];

export interface AssessedMember {
  member: Member;
  updated: boolean;
  health: Health;
}

/** A pool that another installation has taken a member from changes nothing, since the cluster is now that one's. */
export const takenMemberOf = ({ members }: PoolRecord): Member | undefined =>
  members.find(({ status }) => isTakenOver(status));

export const replicasOf = ({ deleting, scaledTo, spec }: PoolRecord): number =>
  deleting ? 0 : (scaledTo ?? spec.replicas);

/** The members that are not leaving, oldest first. */
export function assessMembers(pool: PoolRecord, now: number): AssessedMember[] {
  const isUpdated = updatedIn(pool);
  return pool.members
    .filter((member) => !isLeaving(member))
    .map((member) => ({ member, updated: isUpdated(member), health: healthOf(member, pool, now) }));
}

/** Its name tells, unless it has been changed in place. */
export const revisionOfMember = ({ ref }: PoolRecord, { name, status }: Member): string =>
  status.revision ?? parseMemberName(ref.name, name)?.revision ?? '';

/** Whether a member stays: it has the template, or can take it in place. */
export function updatedIn(pool: PoolRecord): (member: Member) => boolean {
  const [revision, changeable] = [revisionOf(pool.spec), changeableRevisions(pool)];
  return (member) => {
    const { state, before, status } = member;
    if (state.is === 'misplaced' || state.is === 'toReplace' || (state.is === 'leaving' && state.isReplaced))
      return false;
    if (state.is === 'unchangeable' && state.revision === revision) return false;
    const canTake = (own?: string): boolean => own === revision || (status.built && changeable.includes(own ?? ''));
    return (
      canTake(revisionOfMember(pool, member)) || (status.failedOperation === 'change' && canTake(before?.revision))
    );
  };
}

/** Whether it also has all of the template in force. */
export function finishedIn(pool: PoolRecord): (member: Member) => boolean {
  const [revision, isUpdated] = [revisionOf(pool.spec), updatedIn(pool)];
  const isChanging = ({ status }: Member): boolean =>
    (!!status.restartNeeded && !!pool.spec.update) || [status.operation, status.failedOperation].includes('change');
  return (member) =>
    isUpdated(member) && revisionOfMember(pool, member) === revision && !askedInPlace(member) && !isChanging(member);
}

/** Whether a pool's members keep their VMs through this change. */
export const isTakenInPlace = ({ update }: PoolRecord['spec'], { cost }: FieldChange): boolean =>
  update ? cost !== 'new VM' : cost === 'live';

/** Those that differ from the pool's only in what a VM can take in place. */
function changeableRevisions({ spec, earlierVms }: PoolRecord): string[] {
  const { template } = spec;
  const entries = Object.entries(earlierVms).filter(
    ([revision, vm]) =>
      revisionOf({ ...spec, template: { ...template, vm } }) === revision &&
      changesBetween(vm, template.vm).every((change) => isTakenInPlace(spec, change)),
  );
  return entries.map(([revision]) => revision);
}

/** It needs to read Nodes before it may take a running member away, and cannot. */
export const isBlind = ({ workload, spec }: PoolRecord): boolean =>
  workload.access === 'failed' || (workload.access === 'none' && spec.requireKubeconfig === true);

export const isOnOfflineHost = ({ status }: Member): boolean =>
  status.phase === 'Unknown' && status.reason === 'HostOffline';

/** A shutdown that has timed out may yet end. */
export const isBeingPowered = ({ status: { operation, failedOperation, phase } }: Member): boolean =>
  ['stop', 'start', 'restart'].includes(operation ?? '') ||
  (phase === 'Running' && ['stop', 'restart'].includes(failedOperation ?? ''));

export const DEFAULT_BOOT_SECONDS = 120;

/** When a running member with no Node to ask starts to count. */
export const availableAt = ({ status }: Member, { spec }: PoolRecord): number =>
  status.since +
  1000 * Math.max(spec.minReadySeconds, status.guestAnswered ? 0 : (spec.bootSeconds ?? DEFAULT_BOOT_SECONDS));

/** By then a Node shows its present boot and its roles. */
const NODE_SETTLES_MS = 120_000;

function healthOf(member: Member, pool: PoolRecord, now: number): Health {
  const { phase, reason, built, stoppedOnRequest } = member.status;
  if (isBeingPowered(member) && phase !== 'Unknown') return 'notReady';
  if (phase === 'Stopped' && stoppedOnRequest) return 'stopped';
  if (phase === 'Running' && member.guest?.hasFailed) return 'failed';
  if (phase === 'Running') {
    const evidence = evidenceOf(member, pool, now);
    return evidence === 'available' && (member.down || member.node?.mark) ? 'notReady' : evidence;
  }
  if ((phase === 'Failed' || phase === 'Stopped') && !isRetrying(member)) return 'failed';
  // A built member that is being taken over or retried may be serving all the while.
  if (built || phase === 'Unknown') return 'unknown';
  return reason === 'NoHostFits' || reason === 'NoVmidFree' ? 'noRoom' : 'building';
}

/** Whether it is seen to work, whatever the pool means to do with it. */
export const works = (member: Member, pool: PoolRecord, now: number): boolean =>
  member.status.phase === 'Running' && !isBeingPowered(member) && evidenceOf(member, pool, now) === 'available';

function evidenceOf(member: Member, pool: PoolRecord, now: number): Health {
  const { node, silence, lastBoot, status } = member;
  const { workload } = pool;
  if (silence) return silence === 'unlisted' ? 'unknown' : 'notReady';
  if (workload.access === 'none') return now >= availableAt(member, pool) ? 'available' : 'notReady';
  if (workload.access === 'failed' || !node) return 'unknown';
  const isFromLastBoot = !!lastBoot && node.bootId === lastBoot.id && status.since !== lastBoot.since;
  const mayBecomeServer = !!workload.otherServers && !node.server;
  if ((isFromLastBoot || mayBecomeServer) && now < status.since + NODE_SETTLES_MS) return 'notReady';
  return node.state === 'Ready' && !node.server?.lacks ? 'available' : 'notReady';
}

/** For some seconds after a restart, a Node still shows the state that it had before. */
export function noteLastBoot(member: Member): void {
  const id = member.node?.bootId;
  if (id && member.lastBoot?.id !== id) member.lastBoot = { id, since: member.status.since };
}

/** Whether rollouts wait, though scaling and a person's stops and restarts go on. */
export const isHeld = ({ paused, awaitsServers }: PoolRecord): boolean => !!paused || !!awaitsServers;

export const hasServers = ({ spec, members }: PoolRecord): boolean =>
  !!spec.role || members.some(({ isServer }) => isServer);

export const countOf = <T>(items: T[], test: (item: T) => boolean): number => items.filter(test).length;

/** A deletion skips the search for earlier members, unless the pool was told that there may be some. */
export const mustSearch = ({ searched, deleting, adopt }: PoolRecord): boolean =>
  !searched && (!deleting || (adopt === true && !deleting.forget));
