// Healing, for a pool with `slipway/heal-after`. It acts only on what Proxmox or the workload cluster has reported.
import { uuidOfProviderId } from '../ids.ts';
import { enqueue } from '../link.ts';
import { isProtectedMember } from './consent.ts';
import { standingOf, whyMustStay, type Standing } from './disruption.ts';
import {
  countOf,
  isBeingPowered,
  isBlind,
  isOnOfflineHost,
  revisionOfMember,
  takenMemberOf,
  works,
} from './member-health.ts';
import { isLeaving, isRetrying, leave, leavingOf, type Member, type Silence, type Symptom } from './member.ts';
import { isLarge } from './pace.ts';
import { warnOfPool, type Hold, type PoolRecord } from './record.ts';

/** A member that is to be healed, and where its VM was. */
export interface UnhealthyMember {
  name: string;
  symptom: Symptom;
  uuid: string;
  clusterId?: string;
  host: string;
  vmid: number;
}

/** Those whose symptom Proxmox confirms, and why it does not confirm the others. */
export interface Confirmation {
  confirmed: UnhealthyMember[];
  whyNot?: string;
}

export interface SeeminglyWell {
  vmid: number;
  /** Its agent has answered before, and nothing else would show that the guest has hung. */
  asksAgent?: boolean;
}

export const SYMPTOMS: Record<Symptom, string> = {
  stopped: 'its VM was stopped outside Slipway',
  cannotStart: 'its VM does not start',
  missing: 'its VM is gone',
  hostOffline: 'its host is offline',
  nodeNotReady: 'its Node is not Ready',
};

function symptomOf(member: Member, { workload, spec }: PoolRecord): Symptom | undefined {
  const { phase, reason, built, operation, stoppedOnRequest } = member.status;
  if (!built || isLeaving(member) || operation || member.down || stoppedOnRequest || isRetrying(member))
    return undefined;
  if (isOnOfflineHost(member)) return 'hostOffline';
  if (phase === 'Stopped') return reason === 'VmStopped' ? 'stopped' : undefined;
  if (phase === 'Failed')
    return reason === 'VmMissing' ? 'missing' : reason === 'StartFailed' ? 'cannotStart' : undefined;
  const { node, hasJoined } = member;
  // Slipway knows that a node of its own has joined, so it also notices one that is gone, or a server that does not serve.
  const isDown = spec.nodes
    ? hasJoined && (node?.state !== 'Ready' || !!node.server?.lacks)
    : node?.state === 'NotReady';
  return phase === 'Running' && workload.access === 'read' && isDown ? 'nodeNotReady' : undefined;
}

/** Each symptom is timed from when the pool first saw it. */
export function noteSymptoms(pool: PoolRecord, now: number): void {
  for (const member of pool.members) {
    if (pool.spec.healAfterSeconds && works(member, pool, now)) member.workedIn = member.status.since;
    const symptom = pool.spec.healAfterSeconds ? symptomOf(member, pool) : undefined;
    if (symptom !== member.unhealthy?.symptom) member.unhealthy = symptom && { symptom, since: now };
  }
}

export const healAt = ({ unhealthy }: Member, { spec }: PoolRecord): number =>
  unhealthy && spec.healAfterSeconds ? unhealthy.since + spec.healAfterSeconds * 1000 : Infinity;

const isIll = ({ unhealthy, silence, status }: Member): boolean =>
  !!unhealthy || !!silence || status.phase === 'Unknown';

/** The members whose status says that they run. */
export function seeminglyWell(pool: PoolRecord): SeeminglyWell[] {
  const hasOnlyAgents = pool.workload.access === 'none' && !isLarge(pool);
  return pool.members.flatMap((member) => {
    const { phase, vmid, guestAnswered } = member.status;
    const isExpected =
      phase === 'Running' && !isBeingPowered(member) && (leavingOf(member)?.step ?? 'drain') === 'drain';
    return isExpected && vmid ? [{ vmid, asksAgent: hasOnlyAgents && guestAnswered }] : [];
  });
}

export function acceptSilences(pool: PoolRecord, silences: Record<number, Silence>): void {
  pool.unconfirmed = undefined;
  for (const member of pool.members)
    member.silence = member.status.phase === 'Running' ? silences[member.status.vmid ?? 0] : undefined;
}

/** Set if more than half are unhealthy. */
export function whyTooMany({ members, spec }: PoolRecord): string | undefined {
  const staying = members.filter((member) => !isLeaving(member));
  const unhealthy = countOf(staying, isIll);
  // The only worker of a pool is always more than half of it.
  if (unhealthy <= Math.max(staying.length / 2, spec.nodes ? 1 : 0)) return undefined;
  return `${unhealthy} of the pool's ${staying.length} members are unhealthy, which is more than half`;
}

/** Why this member is left as it is, however long it has been unhealthy. */
export function whyNotHealed(member: Member, pool: PoolRecord): string | undefined {
  const { symptom } = member.unhealthy ?? {};
  const { hardware } = pool.earlierVms[revisionOfMember(pool, member)] ?? pool.spec.template.vm;
  if (pool.paused) return 'the pool is paused';
  if (isBlind(pool)) return 'the workload cluster cannot be read';
  // Most of a small pool may well be on one host. Its cluster's API answers, and Proxmox confirms the loss.
  const tooMany = pool.spec.nodes && symptom !== 'nodeNotReady' ? undefined : whyTooMany(pool);
  if (tooMany || symptom === 'stopped') return tooMany;
  if (isProtectedMember(pool, member)) return 'options.protection is set';
  return symptom !== 'missing' && hardware.extraDisks.some(({ name }) => !name)
    ? 'that would destroy its data disks'
    : undefined;
}

/** What the rule says. Healing has no consent to lose local data. */
export function holdsOnHealing(pool: PoolRecord, now: number): (member: Member) => Hold | undefined {
  let standing: Standing | undefined;
  return (member) =>
    member.unhealthy?.symptom === 'stopped'
      ? undefined
      : whyMustStay(member, { ends: 'destroyed' }, pool, (standing ??= standingOf(pool, now)));
}

/** Those whose time has come. Proxmox must confirm each first. */
export function dueForHealing(pool: PoolRecord, now: number): UnhealthyMember[] {
  const holdOn = holdsOnHealing(pool, now);
  const due =
    pool.deleting || takenMemberOf(pool)
      ? []
      : pool.members.filter((member) => healAt(member, pool) <= now && !whyNotHealed(member, pool) && !holdOn(member));
  return due.flatMap(({ name, unhealthy, status: { host, vmid, providerID } }) =>
    unhealthy && host && vmid && providerID
      ? [{ name, symptom: unhealthy.symptom, uuid: uuidOfProviderId(providerID), host, vmid }]
      : [],
  );
}

/** The others are started, or have no VM left to lose. */
export const losesVm = ({ symptom }: UnhealthyMember): boolean => symptom !== 'stopped' && symptom !== 'missing';

interface Healed {
  member: Member;
  message: string;
}

/** Has each started or replaced, unless it has recovered meanwhile. Returns those, each with a sentence. */
export function acceptHealing(pool: PoolRecord, confirmed: UnhealthyMember[], now: number): Healed[] {
  noteSymptoms(pool, now);
  const isConfirmed = ({ name, symptom }: UnhealthyMember): boolean =>
    confirmed.some((one) => one.name === name && one.symptom === symptom);
  const names = dueForHealing(pool, now)
    .filter(isConfirmed)
    .map(({ name }) => name);
  const done: Healed[] = [];
  for (const member of pool.members) {
    const { name, unhealthy } = member;
    if (!unhealthy || !names.includes(name) || holdsOnHealing(pool, now)(member)) continue;
    const isStarted = unhealthy.symptom === 'stopped';
    const message = `${name} was ${isStarted ? 'started' : 'replaced'}, because ${SYMPTOMS[unhealthy.symptom]}.`;
    warnOfPool(pool, message);
    done.push({ member, message });
    if (isStarted) enqueue(member.link, 'retry');
    else leave(member, now, { isHealed: true, stranded: isOnOfflineHost(member) || undefined });
    member.unhealthy = undefined;
  }
  return done;
}
