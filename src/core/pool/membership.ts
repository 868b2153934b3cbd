// Who a pool's members are: by their reports, by what Temporal and Proxmox show, and by the pool's own plan.
import { digestOf } from '../digest.ts';
import type { ImageSpec, ResolvedImage } from '../image.ts';
import { isTakenOver, whoseVms } from '../installation.ts';
import { enqueue, hasReported, runningLink, takeReport, type ChildLookup, type Report } from '../link.ts';
import type { VmSpec } from '../machine/spec.ts';
import { isOperated, type MachineStatus } from '../machine/status.ts';
import { overridesFor, spendConsent } from './consent.ts';
import { noteDiskBytes } from './disks.ts';
import { budgetOf } from './disruption.ts';
import { isSuperseded } from './joining.ts';
import { countOf, isOnOfflineHost, noteLastBoot, replicasOf, revisionOfMember } from './member-health.ts';
import { updateMembers } from './member-spec.ts';
import { isLeaving, leave, leavingOf, type Member, type MemberStatus } from './member.ts';
import { memberName, ordinalName, parseMemberName, revisionOf } from './names.ts';
import { forgetUnusedLeases, freeNames, indexOf, noteForSuccessor } from './ordinals.ts';
import type { MemberPlan } from './plan.ts';
import { warnOfPool, type PoolRecord } from './record.ts';
import { isOrdinal } from './spec.ts';
import { rezone, zoneOfHost } from './zones.ts';

/** A report from a member that is not on record means that the record is behind, as after a reset. */
export function acceptReport(pool: PoolRecord, report: Report<MachineStatus>, now: number): void {
  const { ref, status, gone } = report;
  const member = memberNamed(pool, ref.name) ?? (gone ? undefined : addMember(pool, ref.name, now));
  const news = member && takeReport(member.link, report);
  if (!news) return;
  if (gone && isTakenOver(status)) return forget(pool, member);
  if (gone) return markGone(pool, member, now);
  takeStatus(pool, member, status, now);
  if (news.refused !== 'change') return;
  if (member.state.is === 'spare') leave(member, now);
  else if (['staying', 'unchangeable'].includes(member.state.is))
    member.state = { is: 'unchangeable', revision: revisionOf(pool.spec) };
}

/** A member that the record lacks, as its own workflow describes it. */
export interface FoundMember {
  name: string;
  uuid: string;
  status: MachineStatus;
  imageSpec: ImageSpec;
  image?: ResolvedImage;
  /** Given for one member of each revision. */
  vm?: VmSpec;
}

export function acceptFound(pool: PoolRecord, found: FoundMember[], now: number): void {
  for (const { name, uuid, status, imageSpec, image, vm } of found) {
    const member = memberNamed(pool, name) ?? addMember(pool, name, now);
    // An ordinal member that is yet to be started has the name of the one that it follows, which may still be ending.
    if (!member || (member.link.state === 'new' && status.phase === 'Deleting')) continue;
    if (image && 'name' in imageSpec) pool.images[digestOf(imageSpec)] ??= image;
    member.uuid = uuid;
    if (member.link.state !== 'running') member.link = runningLink();
    // The spec may have changed while the pool did not know of it.
    if (!pool.awaitsApply && !pool.deleting) enqueue(member.link, 'update');
    if (!hasReported(member.link)) takeStatus(pool, member, status, now);
    if (vm) pool.earlierVms = { [revisionOfMember(pool, member)]: vm, ...pool.earlierVms };
  }
}

/** For the members whose workflows have ended, or whose names have turned out to be another's. */
export function acceptEnded(pool: PoolRecord, lookups: Record<string, ChildLookup<unknown>>, now: number): void {
  for (const member of pool.members.filter(({ link }) => link.state === 'running')) {
    const { life = 'running' } = lookups[member.name] ?? {};
    if (life === 'running') continue;
    if (life === 'completed' || life === 'foreign') markGone(pool, member, now);
    else if (pool.deleting?.forget) drop(pool, member);
    else if (leavingOf(member)?.step !== 'removeNode') markLost(member, now);
  }
}

export interface PoolVm {
  name: string;
  host: string;
  otherInstallation?: string;
}

/** Ends the search for earlier members, given the VMs of ours that Proxmox has and that no member claims. */
export function acceptSearch(pool: PoolRecord, vms: PoolVm[], now: number): void {
  const claimed = new Set(pool.members.map(({ name }) => name));
  const unclaimed = vms.filter(({ name }) => !claimed.has(name));
  if (unclaimed.length > 0 && !pool.adopt) {
    const message =
      `Proxmox has VMs of this pool that no workflow claims, such as ${unclaimed[0]?.name} (${unclaimed.length} in ` +
      `all). ${whoseVms(unclaimed.find((vm) => vm.otherInstallation)?.otherInstallation)}` +
      'Take them over with `slipway apply --adopt`, or remove them and retry.';
    pool.obstacle = { reason: 'AlreadyExists', message };
    return;
  }
  // Forgetting must not cost a VM, so a member that is found is taken to have the template. Its name proves no
  // difference: it does not tell what was changed in place, and another home gives the same `cloudInit` another revision.
  const revision = revisionOf(pool.spec);
  for (const { name, host } of unclaimed) {
    const member = addMember(pool, name, now);
    if (!member) continue;
    member.zone = zoneOfHost(pool.spec.zones, host);
    member.status = { ...member.status, host, built: true, revision };
    member.link = { state: 'lost' };
  }
  Object.assign(pool, { searched: true, obstacle: undefined });
  const assumed = countOf(unclaimed, ({ name }) => parseMemberName(pool.ref.name, name)?.revision !== revision);
  const cure = `If they were built from another image or other bootstrap data, run \`slipway replace pool/${pool.ref.name}\`.`;
  if (assumed > 0)
    warnOfPool(pool, `The VMs that were taken over (${assumed}) are assumed to have this template. ${cure}`);
  // Whoever is found may be part of a cluster.
  if (isOrdinal(pool.spec) && pool.members.some(({ status }) => status.built)) pool.founded = true;
  pool.members.sort((a, b) => numberOf(pool, a.name) - numberOf(pool, b.name));
  keepSize(pool);
  if (pool.members.some(({ zone, status }) => status.host && !zone)) rezone(pool, now);
  if (!pool.awaitsApply) updateMembers(pool, 'all');
}

/** A pool that starts anew has forgotten any `scale`, and forgetting must not cost a VM. */
function keepSize(pool: PoolRecord): void {
  const revisions = new Set(pool.members.map((member) => revisionOfMember(pool, member)));
  const { replicas, maxTotal } = budgetOf(pool.spec, replicasOf(pool));
  const staying = pool.members.filter((member) => !isLeaving(member) && !isSuperseded(pool, member));
  const highest = Math.max(0, ...staying.map(({ name }) => indexOf(pool, name) ?? 0));
  const size = Math.max(highest, revisions.size > 1 ? pool.members.length - (maxTotal - replicas) : staying.length);
  if (size <= replicas || pool.scaledTo !== undefined) return;
  pool.scaledTo = size;
  const wanted = pool.spec.autoscaling?.max ?? replicas;
  if (size <= wanted) return;
  const cure = `To shrink it, run \`slipway scale ${pool.ref.name} --replicas ${wanted}\`.`;
  warnOfPool(pool, `It was found with ${size} members, not ${wanted}, and keeps them. ${cure}`);
}

export function acceptPlan(pool: PoolRecord, { remove, create, isSpare, hold }: MemberPlan, now: number): void {
  pool.hold = hold;
  noteDiskBytes(pool);
  for (const member of remove) {
    const stranded = (member.state.is === 'toReplace' && isOnOfflineHost(member) && !isOrdinal(pool.spec)) || undefined;
    if (member.link.state === 'new') drop(pool, member);
    else leave(member, now, { stranded, ...overridesFor(pool, member) });
  }
  // No host that is lost keeps a restore waiting.
  for (const member of pool.members)
    if (member.state.is === 'leaving' && isSuperseded(pool, member) && isOnOfflineHost(member))
      member.state.stranded = true;
  spendConsent(pool, remove);
  const { ref, spec } = pool;
  const revision = revisionOf(spec);
  const ordinals = isOrdinal(spec) ? freeNames(pool) : [];
  pool.lastNumber = Math.max(pool.lastNumber, (spec.firstNumber ?? 1) - 1);
  const numbered = (number: number): string =>
    spec.naming ? ordinalName(ref.name, number) : memberName(ref.name, revision, number);
  for (const zone of create) {
    const name = ordinals.shift() ?? numbered(++pool.lastNumber);
    const status = { ...pending(now), ...(spec.naming && { revision }) };
    pool.members.push({ name, zone, state: { is: isSpare ? 'spare' : 'staying' }, link: { state: 'new' }, status });
  }
  forgetUnusedLeases(pool);
}

export function drop(pool: PoolRecord, member: Member): void {
  const index = pool.members.indexOf(member);
  if (index >= 0) pool.members = pool.members.toSpliced(index, 1);
}

function forget(pool: PoolRecord, member: Member): void {
  warnOfPool(pool, `${member.name} was only forgotten, since another installation has its VM.`);
  drop(pool, member);
}

const memberNamed = (pool: PoolRecord, name: string): Member | undefined =>
  pool.members.find((member) => member.name === name);

export function membersNamed(pool: PoolRecord, names: string[]): Member[] {
  const wanted = new Set(names);
  return pool.members.filter(({ name }) => wanted.has(name));
}

const numberOf = (pool: PoolRecord, name: string): number => parseMemberName(pool.ref.name, name)?.number ?? 0;

function pending(since: number): MemberStatus {
  const unplaced = { host: null, vmid: null, providerID: null };
  return { phase: 'Pending', reason: 'Starting', message: null, ...unplaced, built: false, since };
}

function addMember(pool: PoolRecord, name: string, now: number): Member | undefined {
  const number = numberOf(pool, name);
  if (number === 0) return undefined;
  const member: Member = { name, state: { is: 'staying' }, link: runningLink(), status: pending(now) };
  pool.lastNumber = Math.max(pool.lastNumber, number);
  pool.members.push(member);
  return member;
}

function takeStatus(pool: PoolRecord, member: Member, status: MachineStatus, now: number): void {
  const { phase, reason, message, host, vmid, since, failedOperation, stoppedOnRequest, revision } = status;
  const { awaitsPool, guestAnswered, seedCheck } = status;
  const operation = isOperated(status) ? status.operation : undefined;
  if (member.status.phase === 'Running' && (phase === 'Stopped' || operation === 'restart')) noteLastBoot(member);
  if (phase !== 'Running') member.silence = undefined;
  member.status = {
    ...{ phase, reason, message, host, vmid, since, operation, failedOperation, stoppedOnRequest, revision },
    awaitsPool,
    guestAnswered,
    seedCheck,
    built: status.built || member.status.built,
    providerID: status.providerID ?? member.status.providerID,
    addressed: status.addresses.some(({ type }) => type === 'InternalIP'),
    restartNeeded: status.restartNeeded && true,
  };
  noteForSuccessor(pool, member, status);
  member.zone ??= zoneOfHost(pool.spec.zones, host);
  if (phase === 'Deleting') leave(member, now);
}

function markGone(pool: PoolRecord, member: Member, now: number): void {
  const { deleting, spec, workload } = pool;
  const mayHaveNode =
    member.status.built &&
    !isTakenOver(member.status) &&
    !deleting?.forget &&
    spec.kubeconfig &&
    workload.access !== 'none';
  if (!mayHaveNode) return drop(pool, member);
  leave(member, now);
  Object.assign(member.state, { step: 'removeNode', stranded: undefined });
}

/** The member's VM is still the pool's, so a new workflow is to take it over. */
function markLost(member: Member, now: number): void {
  const { host, providerID, built, revision } = member.status;
  member.status = { ...pending(now), host, providerID, built, revision };
  member.link = { state: 'lost' };
  if (member.state.is === 'leaving' && member.state.step !== 'leaveEtcd') member.state.step = 'drain';
}
