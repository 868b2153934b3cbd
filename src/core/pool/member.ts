// What a pool knows of one member.
import { isTakenOver } from '../installation.ts';
import type { GuestReport } from '../kubernetes/node.ts';
import { isAsked, type Link } from '../link.ts';
import type { MachineStatus } from '../machine/status.ts';
import { kindOf } from '../reasons.ts';
import type { Consent } from './spec.ts';

export interface Member {
  /** `<pool>-<revision>-<number>`, so that a name alone tells a pool that lost its record all it needs; or `<pool>-<number>`. */
  name: string;
  /** The one that its workflow was started with. Another workflow needs it to find a half-made VM. */
  uuid?: string;
  zone?: string;
  /** What the pool means to do with it. */
  state: MemberState;
  link: Link<MemberRequest>;
  /** What it last reported. `built` stays true once it has been, even if its workflow is started again. */
  status: MemberStatus;
  /** What the workload cluster last said. */
  node?: NodeState;
  /** Kept only in a pool that heals. */
  unhealthy?: { symptom: Symptom; since: number };
  /** The `since` of the status in which it was last seen to work. Only a pool that heals keeps it. */
  workedIn?: number;
  /** The revision that it had before its latest change in place. */
  before?: { revision?: string };
  /** It has been seen as a server, so etcd may count on it. */
  isServer?: boolean;
  /** The PersistentVolumes that its Node held the only copy of, when that was last read. */
  volumes?: string[];
  /** Set from when the pool grants its stop or restart, until it is seen to be stopped or to work again. */
  down?: Draining & { step: 'drain' | 'power' };
  /** Its Node's boot from before it went down, and the `since` of its status then. */
  lastBoot?: { id: string; since: number };
  /** What Proxmox said against its status, at the pool's last look. */
  silence?: Silence;
  /** Its drain was called off, and its Node is yet to be uncordoned. */
  isCalledBack?: boolean;
  /** When the autoscaler asked for its removal, until a round has decided on that. */
  unneededAt?: number;
  /** These two are for the pools of a KubernetesCluster. Its guest is asked how far it is until it has joined. */
  hasJoined?: boolean;
  guest?: Partial<GuestReport> & { askedAt: number };
}

/** What a person has allowed beyond the loss of the VM. */
export type Overrides = Pick<Consent, 'unprotect' | 'deleteLocalData'>;

export type MemberState =
  | { is: 'staying' }
  /** It stands in while others restart, in a pool that may surge but have no member unavailable. */
  | { is: 'spare' }
  /** A change of zones left it outside them, or in one that has too many. */
  | { is: 'misplaced' }
  /** It turned out not to take this revision in place. */
  | { is: 'unchangeable'; revision: string }
  /** Someone has asked for a new VM in its place. */
  | ({ is: 'toReplace' } & Overrides)
  | Leaving;

export type Silence = 'stopped' | 'frozen' | 'unlisted' | 'agent';

export interface Draining {
  since: number;
  /** When its last pod went. */
  emptySince?: number;
}

/** After the step `drain` there is no way back. */
export interface Leaving extends Draining, Overrides {
  is: 'leaving';
  step: 'drain' | 'leaveEtcd' | 'deleteVm' | 'removeNode';
  /** Someone has asked for a new VM in its place, and may call that off. */
  isAsked?: boolean;
  isHealed?: boolean;
  /** The autoscaler has named it. */
  isUnneeded?: boolean;
  /** It leaves as part of a rollout, even if it has the template. */
  isReplaced?: boolean;
  /** It is on an offline host, and keeps no successor waiting. */
  stranded?: boolean;
}

/** `secrets` goes with an `update`, and says that a Secret has changed. `change` and `restart` are for a change in place, and `turn` lets it go down. */
export type MemberRequest = 'update' | 'secrets' | 'retry' | 'change' | 'restart' | 'turn' | 'ejectSeed';

export type MemberStatus = Pick<
  MachineStatus,
  'phase' | 'reason' | 'message' | 'host' | 'vmid' | 'providerID' | 'built' | 'since'
> &
  Pick<MachineStatus, 'operation' | 'failedOperation' | 'stoppedOnRequest' | 'revision'> &
  Pick<MachineStatus, 'awaitsPool' | 'guestAnswered' | 'seedCheck'> & {
    addressed?: boolean;
    restartNeeded?: boolean;
  };

export type Symptom = 'stopped' | 'cannotStart' | 'missing' | 'hostOffline' | 'nodeNotReady';

export interface NodeState {
  state: 'Absent' | 'NotReady' | 'Ready';
  /** Our mark of a drain that has begun, before a deletion or before a stop. */
  mark?: 'leaving' | 'stopping';
  bootId?: string;
  /** The kubelet's, in the pools of a KubernetesCluster. */
  version?: string;
  server?: ServerState;
  /** The PersistentVolumes that it holds the only copy of. */
  volumes?: string[];
  /** Set by a round of draining. */
  drain?: DrainState;
}

export interface ServerState {
  /** Why it does not serve, even if its Node is Ready. */
  lacks?: 'vote' | 'kube-apiserver' | 'etcd';
  /** Unset where nothing tells. `bySuccessor`: a new server of its name takes its seat, and otherwise a person must act. */
  leavesEtcd?: 'onRequest' | 'bySuccessor' | 'byHand' | 'done';
}

/** A person's word that a server is no longer a member of etcd. */
export const LEFT_ETCD_ANNOTATION = 'slipway/left-etcd';

export interface DrainState {
  /** Why it has not begun. */
  waitsFor?: string;
  /** The first few that are still there, and why. */
  pods: string[];
  /** The volumes that are yet to be detached. */
  attached: string[];
  /** Those that this round has evicted, and that no controller makes again. */
  barePods?: string[];
}

export const isLeaving = ({ state }: Member): boolean => state.is === 'leaving';

export const leavingOf = ({ state }: Member): Leaving | undefined => (state.is === 'leaving' ? state : undefined);

/** A member that is leaving counts towards the surge until its VM is gone. */
export const takesRoom = ({ state }: Member): boolean =>
  state.is !== 'leaving' || (state.step !== 'removeNode' && !state.stranded);

/** It does nothing to a member that is leaving already. */
export function leave(member: Member, now: number, how: Partial<Leaving> = {}): void {
  const { state } = member;
  if (state.is === 'leaving') return;
  const isReplaced = ['misplaced', 'unchangeable', 'toReplace'].includes(state.is) || undefined;
  const asked = state.is === 'toReplace' && {
    isAsked: true,
    unprotect: state.unprotect || how.unprotect,
    deleteLocalData: state.deleteLocalData || how.deleteLocalData,
  };
  member.down = member.isCalledBack = undefined;
  member.state = { is: 'leaving', step: 'drain', since: now, isReplaced, ...how, ...asked };
}

/** Its failure is from before a retry that it has yet to answer. */
export const isRetrying = ({ link }: Member): boolean => isAsked(link, 'retry');

/** What it has been asked to do for a change in place, until it has answered. */
export const askedInPlace = ({ link }: Member): 'change' | 'restart' | undefined =>
  (['restart', 'change'] as const).find((step) => isAsked(link, step));

/** Whether its workflow would start another attempt on `retry`. */
export const needsRetry = ({ status: { phase, reason, failedOperation, stoppedOnRequest } }: Member): boolean =>
  !isTakenOver({ reason }) &&
  (phase === 'Failed' ||
    !!failedOperation ||
    (phase === 'Stopped' && !stoppedOnRequest) ||
    (phase === 'Deleting' && kindOf(reason ?? '') === 'needsPerson'));
