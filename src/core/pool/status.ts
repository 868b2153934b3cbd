// A pool's phase, and the one thing that it most needs to say, such as why a rollout waits.
import { digestOf } from '../digest.ts';
import { FILE_SOURCE } from '../ids.ts';
import { isTakenOver } from '../installation.ts';
import { AWAITS_APPLY, kindOf } from '../reasons.ts';
import { someOf } from '../words.ts';
import {
  leavingConcern,
  rolloutConcern,
  stayingConcernsIn,
  URGENCIES,
  urgencyOf,
  working,
  type Concern,
} from './concerns.ts';
import { vetoesIn, type Veto } from './consent.ts';
import { isSuperseded } from './joining.ts';
import {
  assessMembers,
  countOf,
  finishedIn,
  hasServers,
  isHeld,
  mustSearch,
  replicasOf,
  takenMemberOf,
  type AssessedMember,
} from './member-health.ts';
import { leavingOf, type Member } from './member.ts';
import { isBeyondReplicas, keptAddressesOf } from './ordinals.ts';
import { whyOutdated } from './outdated.ts';
import type { PoolRecord, PoolStatus } from './record.ts';
import { isOrdinal } from './spec.ts';
import { spreadFaultOf } from './spread.ts';

export interface PoolReview {
  status: PoolStatus;
  /** All that there is to say, the most urgent first. The status has only that one. */
  concerns: Concern[];
  /** The members whose turn to be replaced or changed has not come. */
  queued: string[];
}

export function reviewPool(pool: PoolRecord, now: number): PoolReview {
  const assessed = assessMembers(pool, now);
  const [isFinished, stayingConcern] = [finishedIn(pool), stayingConcernsIn(pool, now)];
  const stranded = pool.members.filter((member) => isStranded(member, pool));
  const others = pool.members.filter((member) => !isStranded(member, pool));
  const isRolling = !others.every(isFinished);
  const own = [
    ...poolConcerns(pool),
    ...(isRolling ? heldConcerns(pool) : []),
    ...vetoConcerns(pool, assessed),
    ...proofConcerns(pool),
    ...(lacksKubeconfig(pool, assessed, isFinished) ? [noKubeconfig(pool)] : []),
    ...others.flatMap((member) => named(member, leavingConcern(member, pool))),
    ...assessed.flatMap((one) => named(one.member, stayingConcern(one))),
    ...(isRolling ? assessed.flatMap((one) => named(one.member, rolloutConcern(one, isFinished))) : []),
  ];
  const concerns = [...holdConcerns(pool, own), ...own].sort(
    (a, b) => URGENCIES.indexOf(a.urgency) - URGENCIES.indexOf(b.urgency),
  );
  const [first] = [...concerns.filter(isTakenOver), ...concerns];
  const alike = countOf(concerns, ({ reason }) => reason === first?.reason) - 1;
  const phase = phaseOf(pool, assessed, concerns, isRolling);
  const finished = assessed.filter(({ member }) => isFinished(member));
  const oldData = countOf(finished, ({ member }) => hasOldData(member, pool));
  const nodesUnchecked =
    pool.workload.access === 'none' && !pool.spec.nodes && pool.members.some(({ status }) => status.built);
  const uneven = phase === 'Ready' ? spreadFaultOf(pool) : undefined;
  const well = uneven
    ? { reason: 'SpreadBroken', message: uneven }
    : { reason: null, message: nodesUnchecked ? uncheckedNodes(pool) : null };
  const { autoscaling } = pool.spec;
  const calm = pool.paused ? paused(pool) : well;
  const status: PoolStatus = {
    phase,
    reason: first?.reason ?? calm.reason,
    message: first ? first.message + (alike > 0 ? ` (Other members with this reason: ${alike}.)` : '') : calm.message,
    cluster: pool.spec.template.cluster.name,
    replicas: replicasOf(pool),
    current: pool.members.length,
    updated: finished.length - oldData,
    available: countOf(assessed, ({ health }) => health === 'available'),
    addressed: countOf(assessed, ({ member }) => member.status.addressed === true),
    specDigest: digestOf(pool.spec),
    attempt: pool.generation,
    owner: pool.owner?.workflowId ?? null,
    warnings: [
      ...(pool.paused && first && first.reason !== 'Paused' ? [paused(pool).message] : []),
      ...pool.warnings,
      ...strandedWarning(stranded),
      ...oldDataWarning(pool, oldData),
      ...lookalikeWarning(pool),
    ],
    ...(autoscaling && { min: autoscaling.min, max: autoscaling.max }),
    ...(oldData > 0 && { oldData }),
    ...(nodesUnchecked && { nodesUnchecked }),
    ...(hasServers(pool) && { role: 'server' }),
    ...((isRolling || (pool.isRolling && phase !== 'Ready')) && { rolling: true }),
    ...(pool.paused && { paused: true }),
    ...(pool.spec.naming === 'serial' && {
      lastNumber: pool.lastNumber,
      counted: countOf(pool.members, (member) => !isSuperseded(pool, member)),
    }),
    ...(pool.leases && { keptAddresses: keptAddressesOf(pool) }),
  };
  const isAtWork = new Set(concerns.filter(({ urgency }) => urgency === 'working').map(({ member }) => member));
  const queued = assessed.filter(({ member }) => !isFinished(member) && !isAtWork.has(member.name));
  return {
    status,
    concerns: first ? [first, ...concerns.filter((concern) => concern !== first)] : [],
    queued: queued.map(({ member }) => member.name),
  };
}

const hasOldData = ({ status: { built, seedCheck } }: Member, pool: PoolRecord): boolean =>
  built && !!seedCheck && !!pool.seedCheck && seedCheck !== pool.seedCheck;

const oldDataWarning = ({ ref }: PoolRecord, count: number): string[] =>
  count > 0
    ? [
        `Members with earlier bootstrap data: ${count}. \`slipway replace pool/${ref.name}\` builds them with the present.`,
      ]
    : [];

const uncheckedNodes = ({ spec: { kubeconfig } }: PoolRecord): string =>
  `Nodes are unchecked, and are not drained${kubeconfig ? `, since there is no Secret ${kubeconfig.name}` : ''}.`;

function lookalikeWarning({ workload, spec }: PoolRecord): string[] {
  const names = (workload.access === 'none' && workload.lookalikes) || [];
  return names.length > 0
    ? [
        `Secret ${someOf(names, 3)} looks like a kubeconfig, but this pool reads only ${spec.kubeconfig?.name}. If it is this cluster's, apply it under that name.`,
      ]
    : [];
}

function paused({ ref, spec, members }: PoolRecord): Concern {
  const isAsked = members.some((member) => member.state.is === 'toReplace' || leavingOf(member)?.isAsked);
  const queued = isAsked
    ? ` A replacement waits for that, unless you run \`slipway replace pool/${ref.name} --cancel\`.`
    : '';
  const held = spec.autoscaling ? 'replaced, changed, healed or autoscaled' : 'replaced, changed or healed';
  const message = `No member is ${held} until \`slipway resume pool/${ref.name}\`.${queued}`;
  return { urgency: 'stuck', reason: 'Paused', message };
}

function heldConcerns(pool: PoolRecord): Concern[] {
  if (pool.deleting || !isHeld(pool)) return [];
  const message = `The servers roll first. This pool goes on once pool/${pool.awaitsServers} is Ready.`;
  return [pool.paused ? paused(pool) : { urgency: 'waiting', reason: 'WaitingForServers', message }];
}

/** A hold is a fault only once nothing is under way that may end it. */
function holdConcerns({ hold }: PoolRecord, others: Concern[]): Concern[] {
  if (!hold || others.some(({ reason }) => reason === hold.reason)) return [];
  const { reason, message, endsBy, member } = hold;
  const isBusy = endsBy === 'itself' || others.some(({ urgency }) => urgency === 'working' || urgency === 'waiting');
  const isQueued = others.length > 0 && ['WaitingForServer', 'BudgetSpent'].includes(reason);
  const urgency = endsBy === 'person' || !isBusy ? 'stuck' : isQueued ? 'queued' : 'waiting';
  return [{ urgency, reason, member, message: `${member}: ${message}` }];
}

/** It has been replaced, and only its deletion waits. */
const isStranded = ({ state, status }: Member, { deleting }: PoolRecord): boolean =>
  !deleting &&
  state.is === 'leaving' &&
  !!state.stranded &&
  state.step === 'deleteVm' &&
  kindOf(status.reason ?? '') !== 'needsPerson';

function strandedWarning(members: Member[]): string[] {
  const hosts = [...new Set(members.map(({ status }) => status.host))].join(', ');
  const names = someOf(
    members.map(({ name }) => name),
    5,
  );
  return members.length > 0 ? [`Left to delete once ${hosts} is back: ${names}.`] : [];
}

/** `Halted` only once nothing else is under way, so that whoever waits sees all that could be done. */
function phaseOf(
  pool: PoolRecord,
  assessed: AssessedMember[],
  concerns: Concern[],
  isRolling: boolean,
): PoolStatus['phase'] {
  if (pool.deleting) return 'Deleting';
  if (pool.awaitsApply || pool.outdated || takenMemberOf(pool)) return 'Halted';
  if (concerns[0]?.urgency === 'stuck' && concerns.every(({ urgency }) => urgency !== 'working')) return 'Halted';
  if (!pool.searched) return 'Pending';
  if (isRolling || pool.members.some(({ down, status }) => down || status.awaitsPool)) return 'Rolling';
  return concerns.length === 0 && assessed.length === replicasOf(pool) ? 'Ready' : 'Scaling';
}

const named = ({ name }: Member, concern: Concern | undefined): Concern[] =>
  concern ? [{ ...concern, member: name, message: `${name}: ${concern.message}` }] : [];

function poolConcerns(pool: PoolRecord): Concern[] {
  const { obstacle, workload, spec } = pool;
  if (pool.awaitsApply) return [{ ...AWAITS_APPLY, urgency: 'stuck' }];
  const outdated = whyOutdated(pool);
  if (outdated) return [{ ...outdated, urgency: 'stuck' }];
  if (obstacle && mustSearch(pool)) return [{ ...obstacle, urgency: urgencyOf(obstacle.reason) }];
  if (workload.access !== 'failed') return [];
  const message =
    `Nodes cannot be read (${workload.problem}), so no running member counts as available or is replaced. ` +
    `Check the API server, and the Secret ${spec.kubeconfig?.name}.`;
  return [{ urgency: 'waiting', reason: 'NodesUnreadable', message }];
}

/** The members that would have to go, and may not. */
function vetoConcerns(pool: PoolRecord, assessed: AssessedMember[]): Concern[] {
  if (pool.deleting || !pool.searched) return [];
  const [vetoOf, replicas] = [vetoesIn(pool), replicasOf(pool)];
  const vetoed = assessed.filter(({ member }) => vetoOf(member));
  const isTooMany = countOf(vetoed, ({ updated }) => updated) > replicas && !isOrdinal(pool.spec);
  const blocked = vetoed.filter(({ member, updated }) => !updated || isTooMany || isBeyondReplicas(pool, member.name));
  const outdated = blocked.find(({ updated }) => !updated);
  const { member } = outdated ?? blocked[0] ?? {};
  const reason = member && vetoOf(member);
  if (!member || !reason) return [];
  const fault = outdated ? `${member.name} needs a new VM` : `The pool has more members than ${replicas}`;
  const command = outdated || pool.owner ? 'apply -f FILE' : `scale ${pool.ref.name} --replicas ${replicas}`;
  return [{ urgency: 'stuck', reason, message: `${fault}, ${cureFor(reason, command, pool)}` }];
}

function cureFor(veto: Veto, command: string, { ref }: PoolRecord): string {
  if (veto === 'NeedsConsent') return `and nobody has agreed to destroy a VM for that. \`slipway ${command}\` asks.`;
  const override = ref.source === FILE_SOURCE ? `Run \`slipway ${command} --unprotect\`, or take` : 'Take';
  return `but options.protection is set. ${override} the protection off in a change of its own.`;
}

/** A proof that has failed for a lack of room is repeated, but nothing goes on until someone makes room. */
function proofConcerns({ proof, deleting }: PoolRecord): Concern[] {
  if (!proof || deleting) return [];
  if (proof.state !== 'failed')
    return [working('StagingImage', proof.state === 'running' ? proof.message : 'A successor can be built.')];
  const { reason, message } = proof.why;
  const urgency = reason === 'NoHostFits' ? 'stuck' : urgencyOf(reason);
  return [{ urgency, reason, message: `No member goes, since its successor could not be built. ${message}` }];
}

/** Whether a built member would go or restart, if only the pool could see its Nodes. */
function lacksKubeconfig(
  pool: PoolRecord,
  assessed: AssessedMember[],
  isFinished: (member: Member) => boolean,
): boolean {
  if (!pool.spec.requireKubeconfig || pool.workload.access !== 'none') return false;
  const waits = ({ member, updated }: AssessedMember): boolean =>
    member.status.built && (!updated || (!isFinished(member) && !!member.status.restartNeeded));
  return assessed.some(waits) || assessed.length > replicasOf(pool);
}

const noKubeconfig = ({ spec: { kubeconfig } }: PoolRecord): Concern => ({
  urgency: 'waiting',
  reason: 'WaitingForKubeconfig',
  message:
    "No member is replaced, restarted or removed until the pool can tell that the others' Nodes are Ready. " +
    `Apply the Secret ${kubeconfig?.name}, with the cluster's kubeconfig under "value".`,
});
