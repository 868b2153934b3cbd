// A pool's phase, and the one thing that it most needs to say.
import { canonicalJson, digestOf } from '../model/digest.ts';
import type { Member, PoolRecord } from '../model/pool-record.ts';
import type { PoolStatus } from '../model/pool.ts';
import { kindOf, RESET_HOLD } from '../model/reasons.ts';
import {
  countOf,
  isRetrying,
  mustSearch,
  replicasOf,
  assessMembers,
  updatedIn,
  type AssessedMember,
} from './member-health.ts';

/** A Node that is not Ready so long after its VM started is unlikely to become so by itself. */
const JOIN_DEADLINE_MS = 15 * 60_000;

/** `stuck` needs a person or a change in the world; `waiting` is blocked for now; `working` is going as it should. */
const URGENCIES = ['stuck', 'waiting', 'working'] as const;

export interface Concern {
  urgency: (typeof URGENCIES)[number];
  reason: string;
  message: string;
}

export function statusOf(pool: PoolRecord, now: number): PoolStatus {
  const assessed = assessMembers(pool, now);
  const concerns = [
    ...poolConcerns(pool),
    ...pool.members.flatMap((member) => named(member, member.leaving && leavingConcern(member))),
    ...assessed.flatMap((one) => named(one.member, stayingConcern(one, pool, now))),
  ].sort((a, b) => URGENCIES.indexOf(a.urgency) - URGENCIES.indexOf(b.urgency));
  const [first] = concerns;
  const alike = countOf(concerns, ({ reason }) => reason === first?.reason) - 1;
  return {
    phase: phaseOf(pool, assessed, concerns),
    reason: first?.reason ?? null,
    message: first ? first.message + (alike > 0 ? ` (Other members with this reason: ${alike}.)` : '') : null,
    cluster: pool.spec.template.cluster.name,
    replicas: replicasOf(pool),
    current: pool.members.length,
    updated: countOf(assessed, ({ updated }) => updated),
    available: countOf(assessed, ({ health }) => health === 'available'),
    addressed: countOf(assessed, ({ member }) => member.status.addressed === true),
    specDigest: digestOf(pool.spec),
    attempt: pool.attempt,
    owner: pool.owner?.workflowId ?? null,
    warnings: pool.warnings,
  };
}

/** A run can inherit its memo from 0.1.0. Rewording that would take a command which the run's history lacks. */
export function keepInheritedWording(status: PoolStatus, shown: PoolStatus | undefined): PoolStatus {
  const message = status.message?.replace(/\(Other members with this reason: (\d+)\.\)$/, 'The same goes for $1 more.');
  return message && shown && canonicalJson(shown) === canonicalJson({ ...status, message }) ? shown : status;
}

/** `Halted` only once nothing else is under way, so that whoever waits sees all that could be done. */
function phaseOf(pool: PoolRecord, assessed: AssessedMember[], concerns: Concern[]): PoolStatus['phase'] {
  if (pool.deleting) return 'Deleting';
  if (pool.held) return 'Halted';
  if (concerns[0]?.urgency === 'stuck' && concerns.every(({ urgency }) => urgency !== 'working')) return 'Halted';
  if (!pool.searched) return 'Pending';
  if (!pool.members.every(updatedIn(pool))) return 'Rolling';
  return concerns.length === 0 && assessed.length === replicasOf(pool) ? 'Ready' : 'Scaling';
}

const named = ({ name }: Member, concern: Concern | undefined): Concern[] =>
  concern ? [{ ...concern, message: `${name}: ${concern.message}` }] : [];

function poolConcerns(pool: PoolRecord): Concern[] {
  const { obstacle, workload, spec } = pool;
  if (pool.held) return [{ ...RESET_HOLD, urgency: 'stuck' }];
  if (obstacle && mustSearch(pool)) return [{ ...obstacle, urgency: urgencyOf(obstacle.reason) }];
  if (workload.access !== 'failed') return [];
  const message =
    `Nodes cannot be read (${workload.problem}), so no running member counts as available or is replaced. ` +
    `Check the API server, and the Secret ${spec.kubeconfig?.name}.`;
  return [{ urgency: 'waiting', reason: 'NodesUnreadable', message }];
}

function urgencyOf(reason: string): Concern['urgency'] {
  const kind = kindOf(reason);
  return kind === 'needsPerson' ? 'stuck' : kind === 'progress' ? 'working' : 'waiting';
}

/** The member's own reason and message. */
function machineConcern(member: Member): Concern {
  const { phase, reason, message } = member.status;
  if (isRetrying(member)) return { urgency: 'working', reason: 'Starting', message: 'Trying again.' };
  const halts = ['Failed', 'Stopped', 'Unknown'].includes(phase);
  const urgency = halts ? 'stuck' : urgencyOf(reason ?? 'Starting');
  return { urgency, reason: reason ?? phase, message: message ?? `It is ${phase}.` };
}

export function leavingConcern(member: Member): Concern {
  const { leaving, node, status } = member;
  if (leaving?.step === 'removeNode') return working('RemovingNode', 'Removing its Node.');
  if (leaving?.step === 'deleteVm') {
    return status.phase === 'Deleting' ? machineConcern(member) : working('DestroyingVm', 'Deleting its VM.');
  }
  if (!node?.blockers?.length) return working('Draining', 'Draining its Node.');
  const message = `Its Node still has ${node.blockers.join('; ')}. Let these pods move, or delete them.`;
  return { urgency: 'waiting', reason: 'DrainBlocked', message };
}

/** Undefined for a member that is available, or that only waits for Nodes to be read. */
export function stayingConcern({ member, health }: AssessedMember, pool: PoolRecord, now: number): Concern | undefined {
  const { status, node } = member;
  if (status.phase !== 'Running') return machineConcern(member);
  if (health === 'available' || pool.workload.access === 'failed') return undefined;
  if (pool.workload.access === 'none') {
    return working('WaitingForMinReady', `It counts once it has run for ${pool.spec.minReadySeconds} s.`);
  }
  const state = node?.state === 'NotReady' ? 'Its Node is not Ready.' : 'Its Node has not joined.';
  if (!node || now < status.since + JOIN_DEADLINE_MS) return working('WaitingForNode', state);
  const cure = 'Look at cloud-init and the kubelet in the VM, or apply a template that works.';
  return { urgency: 'stuck', reason: 'NodeNotReady', message: `${state} ${cure}` };
}

const working = (reason: string, message: string): Concern => ({ urgency: 'working', reason, message });

/** Whether its workflow would start another attempt on `retry`. */
export const needsRetry = ({ status: { phase, reason } }: Member): boolean =>
  phase === 'Failed' || phase === 'Stopped' || (phase === 'Deleting' && urgencyOf(reason ?? 'Starting') === 'stuck');
