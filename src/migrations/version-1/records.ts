// From the records of 0.1.0 and 0.2.0 to those of version 2, as pure functions.
import { blankRecord } from '../../core/entity.ts';
import { enqueue, runningLink } from '../../core/link.ts';
import { ClaimKeeper } from '../../core/machine/claim.ts';
import type { Due, MachineEvent, MachineRecord } from '../../core/machine/record.ts';
import { needsRetry, type Leaving, type Member, type MemberState, type MemberStatus } from '../../core/pool/member.ts';
import type { OwnedPool, PoolRequest } from '../../core/pool/owner.ts';
import type { PoolRecord } from '../../core/pool/record.ts';
import type { PoolSpec } from '../../core/pool/spec.ts';
import type { Lease, LedgerState } from '../../core/scheduler/protocol.ts';
import type { WorkerRecord } from '../../integrations/gardener/record.ts';

type NewFields = 'version' | 'generation' | 'requests';

export interface MachineRecordV1 extends Omit<MachineRecord, NewFields | 'events' | 'due'> {
  events?: MachineEvent[];
  due: Due & { deletion?: { held?: boolean } };
}

/** What the history of a machine's attempt shows. */
export interface AttemptTrace {
  /** When its latest activity was scheduled. */
  lastStepAt?: number;
  mayHaveCreated: boolean;
}

/** A write is sent within 15 s of being scheduled, and is in its host's queue within 35 s more. */
const LANDS_WITHIN_MS = 50_000;

/** The running attempt ends with the upgrade. Its work is still due, so the next goes on from what exists. */
export function upgradeMachine(earlier: MachineRecordV1, trace: AttemptTrace, now: number): MachineRecord {
  const { events = [], due, ...rest } = structuredClone(earlier);
  const record: MachineRecord = { ...rest, ...blankRecord(), events, due };
  if (due.deletion) {
    const { held, ...deletion } = due.deletion;
    record.due.deletion = { ...deletion, awaitsRetry: held };
  }
  const attempt = record.attempts.at(-1);
  if (!attempt || attempt.outcome) return record;
  Object.assign(attempt, {
    endedAt: now,
    outcome: 'Cancelled',
    message: 'Slipway was upgraded, and the next attempt goes on.',
  });
  if (record.claim && trace.lastStepAt) {
    const claim = new ClaimKeeper(record);
    const notAfter = Math.max(trace.lastStepAt + LANDS_WITHIN_MS, record.claim.notAfter ?? 0);
    if (trace.mayHaveCreated) claim.markCreateMaybeSent(notAfter);
    else claim.doubt(notAfter);
  }
  return record;
}

interface Untold {
  spec?: boolean;
  secretsChanged?: boolean;
  retry?: boolean;
}

interface MemberV1 extends Pick<Member, 'name' | 'uuid' | 'zone' | 'unhealthy'> {
  status: MemberStatus & { attempt: number };
  sequence: number;
  launch?: 'create' | 'adopt';
  leaving?: Omit<Leaving, 'is'>;
  replace?: { unprotect?: boolean };
  misplaced?: boolean;
  spare?: boolean;
  untold?: Untold;
  retried?: number;
  asked?: { step: 'change' | 'restart' };
  oldBootId?: string;
}

export interface PoolRecordV1 extends Omit<PoolRecord, NewFields | 'members'> {
  members: MemberV1[];
  attempt: number;
  untold?: Untold;
  held?: boolean;
  healingHeld?: string;
}

export function upgradePool(earlier: PoolRecordV1, now: number): PoolRecord {
  const { members, attempt, untold, held, healingHeld, earlierVms = {}, ...rest } = earlier;
  return {
    ...{ ...rest, ...blankRecord(), generation: attempt, earlierVms, awaitsApply: held, whyHealingWaits: healingHeld },
    // A member that the pool was just starting may not have been started.
    resyncAt: 0,
    members: members.map((member) => upgradeMember(member, held ? undefined : untold, now)),
  };
}

function upgradeMember(earlier: MemberV1, ofPool: Untold | undefined, now: number): Member {
  const { name, uuid, zone, unhealthy, sequence, launch, untold, retried, asked, oldBootId } = earlier;
  const { attempt, ...status } = earlier.status;
  const link: Member['link'] = launch
    ? { state: launch === 'create' ? 'new' : 'lost' }
    : { state: 'running', sequence };
  const lastBoot = oldBootId ? { id: oldBootId, since: 0 } : undefined;
  const member: Member = { name, uuid, zone, state: stateOfMember(earlier), link, status, unhealthy, lastBoot };
  if (untold?.spec || ofPool?.spec) enqueue(link, 'update');
  if (untold?.secretsChanged || ofPool?.secretsChanged) enqueue(link, 'update', 'secrets');
  if (needsRetry(member) && (ofPool?.retry || untold?.retry || retried === attempt)) enqueue(link, 'retry');
  // No verdict will come. Until it is overdue, a member that may be restarting counts against the budget.
  if (asked?.step === 'restart' && link.state === 'running') link.awaiting = { id: '', step: 'restart', at: now };
  return member;
}

function stateOfMember({ leaving, replace, misplaced, spare }: MemberV1): MemberState {
  if (!leaving)
    return spare
      ? { is: 'spare' }
      : replace
        ? { is: 'toReplace', ...replace }
        : { is: misplaced ? 'misplaced' : 'staying' };
  // Its `delete` may not have been sent, so it is sent again.
  const step = leaving.step === 'deleteVm' ? 'drain' : leaving.step;
  return { is: 'leaving', ...leaving, step, isReplaced: !!replace || misplaced, unprotect: replace?.unprotect };
}

export interface WorkerRecordV1 extends Omit<WorkerRecord, NewFields | 'pools' | 'forPools'> {
  pools?: Record<string, PoolSpec>;
  untold?: Untold;
  held?: boolean;
}

export function upgradeWorker({ pools = {}, untold, held, ...rest }: WorkerRecordV1): WorkerRecord {
  const owned = Object.entries(pools).map(([name, spec]): [string, OwnedPool] => [name, { spec, link: runningLink() }]);
  const forPools: PoolRequest[] = untold ? ['apply'] : [];
  if (untold?.secretsChanged) forPools.push('secrets');
  if (untold?.retry) forPools.push('retry');
  return { ...rest, ...blankRecord(), awaitsApply: held, pools: Object.fromEntries(owned), forPools };
}

/** The attempts that held places have ended. Their room stays counted until the inventory shows what they built. */
const SETTLES_WITHIN_MS = 30_000;

export function upgradeLedger({ leases, quarantined }: LedgerState, now: number): LedgerState {
  const settle = (lease: Lease): Lease =>
    lease.state === 'pending'
      ? lease
      : { ...lease, state: 'built', expires: Math.min(lease.expires, now + SETTLES_WITHIN_MS) };
  return { leases: leases.map(settle), questions: [], quarantined };
}
