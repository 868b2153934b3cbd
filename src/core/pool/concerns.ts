// What there is to say about one member: why it is not yet as it should be, and how urgent that is.
import { isTakenOver } from '../installation.ts';
import { kindOf } from '../reasons.ts';
import { cureForLostHost } from './disruption.ts';
import { healAt, holdsOnHealing, SYMPTOMS, whyNotHealed } from './healing.ts';
import { DEFAULT_BOOT_SECONDS, isOnOfflineHost, works, type AssessedMember } from './member-health.ts';
import {
  askedInPlace,
  isRetrying,
  leavingOf,
  type Member,
  type NodeState,
  type Silence,
  type Symptom,
} from './member.ts';
import { isPausedDrain } from './nodes.ts';
import { drainHold } from './power.ts';
import type { Hold, PoolRecord } from './record.ts';
import { isOrdinal } from './spec.ts';

/** A Node that is not Ready so long after its VM started is unlikely to become so by itself. */
const JOIN_DEADLINE_MS = 15 * 60_000;

/** `stuck` needs a person or a change in the world, `waiting` is blocked for now, and the others go as they should. */
export const URGENCIES = ['stuck', 'waiting', 'working', 'queued'] as const;

export interface Concern {
  urgency: (typeof URGENCIES)[number];
  reason: string;
  message: string;
  /** The member that it is about. The message then begins with its name. */
  member?: string;
}

export function urgencyOf(reason: string): Concern['urgency'] {
  const kind = kindOf(reason);
  return kind === 'needsPerson' ? 'stuck' : kind === 'progress' ? 'working' : 'waiting';
}

/** The member's own reason and message. */
function machineConcern(member: Member): Concern {
  const { phase, reason, message, operation, failedOperation } = member.status;
  if (isRetrying(member)) return { urgency: 'working', reason: 'Starting', message: 'Trying again.' };
  const halts = !operation && (!!failedOperation || ['Failed', 'Stopped', 'Unknown'].includes(phase));
  const urgency = halts ? 'stuck' : urgencyOf(reason ?? 'Starting');
  return { urgency, reason: reason ?? phase, message: message ?? `It is ${phase}.` };
}

/** Undefined for a member that is not leaving. */
export function leavingConcern(member: Member, pool: PoolRecord): Concern | undefined {
  const { status } = member;
  const leaving = leavingOf(member);
  if (!leaving) return undefined;
  if (isTakenOver(status)) return working('Forgetting', 'Forgetting it, since another installation has its VM.');
  if (leaving.step === 'removeNode') return working('RemovingNode', 'Removing its Node.');
  if (leaving.step === 'leaveEtcd') return working('LeavingEtcd', 'Taking it out of etcd.');
  if (leaving.step === 'deleteVm') {
    if (status.reason === 'Protected')
      return leaving.unprotect ? working('DestroyingVm', 'Deleting its VM.') : protectedByHand(member);
    return status.phase === 'Deleting' ? machineConcern(member) : working('DestroyingVm', 'Deleting its VM.');
  }
  return isPausedDrain(member, pool) || pool.hold?.member === member.name ? undefined : drainConcern(member);
}

function drainConcern(member: Member): Concern {
  const { reason, message } = drainHold(member);
  return { urgency: reason === 'Draining' ? 'working' : 'waiting', reason, message };
}

/** The member's own cures name commands that only its pool takes. */
const protectedByHand = ({ status: { vmid } }: Member): Concern => ({
  urgency: 'stuck',
  reason: 'Protected',
  message:
    `VM ${vmid} was protected in Proxmox, so it is left running. Run the command again with --unprotect, or run ` +
    `\`qm set ${vmid} --protection 0\` and retry the pool.`,
});

/** Undefined for a member that is available, or that only waits for Nodes to be read. */
export function stayingConcernsIn(pool: PoolRecord, now: number): (one: AssessedMember) => Concern | undefined {
  const holdOn = holdsOnHealing(pool, now);
  return (one) => stayingConcern(one, pool, now, holdOn);
}

type HoldOn = (member: Member) => Hold | undefined;

function stayingConcern(
  { member, health }: AssessedMember,
  pool: PoolRecord,
  now: number,
  holdOn: HoldOn,
): Concern | undefined {
  const { status, node } = member;
  const asked = askedInPlace(member);
  if (asked && !status.operation) return working('Changing', `It has been asked to ${asked}.`);
  if (member.down?.step === 'drain') return pool.hold?.member === member.name ? undefined : drainConcern(member);
  if (member.guest?.hasFailed && status.phase === 'Running')
    return {
      urgency: 'stuck',
      reason: 'JoinFailed',
      message: `Its guest says: "${member.guest.message}" Mend that; \`retry\` then builds another VM.`,
    };
  if (member.unhealthy && !isJoining(member, now))
    return healingConcern(member, member.unhealthy.symptom, pool, holdOn);
  if (isOrdinal(pool.spec) && isOnOfflineHost(member)) return onLostHost(member);
  if (health === 'stopped' && !status.operation && !status.failedOperation) return undefined;
  const isOperated = status.failedOperation || (status.operation && status.operation !== 'migrate');
  if (status.phase !== 'Running' || isOperated) return machineConcern(member);
  if (pool.workload.access === 'none' && pool.spec.nodes) return founderConcern(member, now);
  if (health === 'available' || pool.workload.access === 'failed') return undefined;
  if (member.silence) return silenceConcern(member, member.silence);
  if (member.down?.step === 'power' && status.awaitsPool) return working('StoppingVm', 'Its turn has come.');
  if (pool.workload.access === 'none') return bootConcern(member, pool);
  if (works(member, pool, now)) return working('WaitingForNode', 'Uncordoning its Node.');
  const state = member.guest?.message ?? stateOfNode(node);
  if (!node || now < status.since + JOIN_DEADLINE_MS) return working('WaitingForNode', state);
  const cure = pool.spec.nodes
    ? whyNotJoined(member)
    : 'Look at cloud-init and the kubelet in the VM, or apply a template that works.';
  return { urgency: 'stuck', reason: 'NodeNotReady', message: `${state} ${cure}` };
}

const whyNotJoined = ({ name }: Member): string =>
  `Check that the guest reaches its gateway and the mirror, and that no other device has its address; its log is /var/log/slipway.log. Then run \`slipway replace ${name}\`.`;

/** Its cluster tells the pool once the API answers. */
function founderConcern(member: Member, now: number): Concern {
  const state = member.guest?.message ?? 'It is starting the cluster.';
  if (now < member.status.since + JOIN_DEADLINE_MS) return working('WaitingForApi', state);
  return {
    urgency: 'stuck',
    reason: 'ApiUnreachable',
    message: `${state} Check that this computer reaches the API's address. ${whyNotJoined(member)}`,
  };
}

/** Every Node registers as not Ready, until its pod network is up. That halts no pool, even if all its members do so. */
const isJoining = ({ unhealthy, workedIn, status: { since } }: Member, now: number): boolean =>
  unhealthy?.symptom === 'nodeNotReady' && workedIn !== since && now < since + JOIN_DEADLINE_MS;

function stateOfNode(node: NodeState | undefined): string {
  if (!node || node.state === 'Absent') return 'Its Node has not joined.';
  if (node.state === 'NotReady') return 'Its Node is not Ready.';
  const { lacks } = node.server ?? {};
  if (!lacks) return 'Its Node has yet to report since the VM started.';
  return lacks === 'vote' ? 'It has no vote in etcd.' : `Its pod ${lacks} is not Ready.`;
}

function bootConcern({ status }: Member, { spec }: PoolRecord): Concern {
  const { minReadySeconds, bootSeconds = DEFAULT_BOOT_SECONDS } = spec;
  return status.guestAnswered || minReadySeconds >= bootSeconds
    ? working('WaitingForMinReady', `It counts once it has run for ${minReadySeconds} s.`)
    : working(
        'WaitingForGuest',
        `It counts once its guest's agent answers, or else once it has run for ${bootSeconds} s.`,
      );
}

/** Its own workflow soon says more, except of a guest that has hung. */
const silenceConcern = ({ name }: Member, silence: Silence): Concern => ({
  urgency: 'waiting',
  reason: 'WaitingForGuest',
  message:
    silence === 'agent'
      ? `Its guest's agent no longer answers. Look at the VM's console, or run \`slipway restart ${name} --force\`.`
      : `Proxmox shows its VM as ${silence}.`,
});

function onLostHost(member: Member): Concern {
  const { name, state, status } = member;
  const cure =
    state.is === 'toReplace'
      ? `Its VM is destroyed once the host is back, unless you run \`slipway replace ${name} --cancel\`.`
      : cureForLostHost(member);
  return { urgency: 'stuck', reason: 'HostOffline', message: `${status.host} is offline. ${cure}` };
}

function healingConcern(member: Member, symptom: Symptom, pool: PoolRecord, holdOn: HoldOn): Concern {
  if (isOrdinal(pool.spec) && symptom === 'hostOffline') return onLostHost(member);
  const reason = symptom === 'nodeNotReady' ? 'NodeNotReady' : (member.status.reason ?? '');
  const [fault, objection] = [SYMPTOMS[symptom], whyNotHealed(member, pool)];
  const cure = pool.paused
    ? `Run \`slipway resume pool/${pool.ref.name}\`.`
    : 'Mend the cause, or use `slipway replace`.';
  if (objection)
    return {
      urgency: 'stuck',
      reason,
      message: `${fault}. It is not healed, because ${objection}. ${cure}`,
    };
  const hold = holdOn(member);
  if (hold)
    return {
      urgency: hold.endsBy === 'person' ? 'stuck' : 'waiting',
      reason: hold.reason,
      message: `${fault}. Healing waits. ${hold.message}`,
    };
  const when = `${new Date(healAt(member, pool)).toISOString().slice(11, 19)} UTC`;
  const outlook = pool.whyHealingWaits
    ? `Healing waits: ${pool.whyHealingWaits}`
    : `Unless it recovers, it is ${symptom === 'stopped' ? 'started' : 'replaced'} at ${when}.`;
  return { urgency: 'waiting', reason, message: `${fault}. ${outlook}` };
}

/** What may keep a rollout from its next step, though the member itself is as it should be. */
export function rolloutConcern(
  { member, health, updated }: AssessedMember,
  isFinished: (member: Member) => boolean,
): Concern | undefined {
  if (health === 'stopped') {
    const message = 'It was stopped on request, and counts against maxUnavailable. Start it, or raise that.';
    return { urgency: 'stuck', reason: 'StoppedOnRequest', message };
  }
  if (
    !updated ||
    isFinished(member) ||
    askedInPlace(member) ||
    member.status.operation ||
    member.status.awaitsPool ||
    member.status.failedOperation
  )
    return undefined;
  const [reason, step] = member.status.restartNeeded ? ['RestartNeeded', 'restart'] : ['Changing', 'change'];
  return { urgency: 'queued', reason, message: `It waits for its turn to ${step}.` };
}

export const working = (reason: string, message: string): Concern => ({ urgency: 'working', reason, message });
