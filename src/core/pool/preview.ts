// What a request would do to a pool: the planner itself, run in a world where all goes well.
import type { ObjectRef } from '../ids.ts';
import { runningLink } from '../link.ts';
import { changesBetween, type FieldChange } from '../machine/field-changes.ts';
import type { MachineSpec } from '../machine/spec.ts';
import type { Succession } from '../machine/successors.ts';
import { isProtectedMember, losesLocalData } from './consent.ts';
import { isSuperseded } from './joining.ts';
import { isTakenInPlace, revisionOfMember, updatedIn } from './member-health.ts';
import { memberSpec, retiringIn } from './member-spec.ts';
import { isLeaving, type Member, type MemberStatus } from './member.ts';
import { acceptPlan, acceptSearch } from './membership.ts';
import { revisionOf } from './names.ts';
import { catchUp } from './outdated.ts';
import { planPool, type MemberPlan } from './plan.ts';
import type { PoolRecord } from './record.ts';
import { acceptDeletion, acceptScale, acceptSpec, newPoolRecord } from './requests.ts';
import type { PoolInput } from './spec.ts';
import { successionOf } from './succession.ts';

export interface Change {
  action: 'create' | 'remove' | 'change';
  ref: ObjectRef;
  /** For a member: its pool's name. */
  pool?: string;
  why?: string;
  /** Only for a member that would be built at once. Where later ones go depends on what has left by then. */
  spec?: MachineSpec;
  /** For the first member that would go before its successor is built: what the pool would prove. */
  succession?: Succession;
  /** Set for a removal that destroys a built VM. */
  loss?: Loss;
}

export interface Loss {
  /** As the pool knows it. The member's own memo can lag behind its report. */
  vm: Pick<MemberStatus, 'host' | 'vmid' | 'providerID'>;
  isProtected: boolean;
  hasLocalData?: boolean;
  /** It goes for being outdated, and not only for being one too many. */
  isReplaced: boolean;
  /** The changes of the template that it does not take in place, as far as its own template is known. */
  changes: FieldChange[];
  /** An earlier request has had consent for it, and is still under way. */
  isAgreed: boolean;
}

export const HAS_LOCAL_DATA = 'has local data';

/** The removals that destroy a built VM. Empty if all of them have had consent already. */
export function lossesIn(changes: Change[]): Change[] {
  const losses = changes.filter(({ loss }) => loss);
  return losses.every(({ loss }) => loss?.isAgreed) ? [] : losses;
}

/** Each round walks all members. After so many, the rest of a rollout is planned in one go. */
const EXACT_ROUNDS = 200;

/** What applying would create, change and remove, in order. */
export function previewPool(
  { ref, spec }: PoolInput,
  existing: PoolRecord | undefined,
  now: number,
  unclaimed: { name: string; host: string }[] = [],
): Change[] {
  const pool = copyOf(existing ?? newPoolRecord({ ref, spec }));
  acceptSpec(pool, { spec, adopt: true }, now);
  const { outdated } = pool;
  if (outdated) catchUp(pool, outdated);
  if (!pool.searched) acceptSearch(pool, outdated?.newer ?? unclaimed, now);
  return changesTo(pool, existing, now);
}

export function previewScale(existing: PoolRecord, replicas: number, now: number): Change[] {
  const pool = copyOf(existing);
  acceptScale(pool, replicas);
  return changesTo(pool, existing, now);
}

/** For a pool that its Worker no longer has. */
export function previewRemoval(existing: PoolRecord, isAgreed: boolean, now: number): Change[] {
  const pool = copyOf(existing);
  acceptDeletion(pool, {});
  return rehearse(pool, now).map(({ loss, ...change }) => ({
    ...change,
    why: 'pool removed',
    loss: loss && { ...loss, isAgreed },
  }));
}

const copyOf = (pool: PoolRecord): PoolRecord => ({ ...structuredClone(pool), proof: undefined });

function changesTo(pool: PoolRecord, before: PoolRecord | undefined, now: number): Change[] {
  const changes = rehearse(Object.assign(pool, { consent: { unprotect: true, deleteLocalData: true } }), now);
  // Consent was for one template. A rollout to another asks again.
  const goesOn = before && !before.awaitsApply && revisionOf(before.spec) === revisionOf(pool.spec);
  if (!goesOn || !changes.some(({ loss }) => loss)) return changes;
  const agreed = new Set(rehearse(copyOf(before), now).flatMap(({ ref, loss }) => (loss ? [ref.name] : [])));
  for (const { ref, loss } of changes) if (loss) loss.isAgreed = agreed.has(ref.name);
  return changes;
}

function rehearse(pool: PoolRecord, now: number): Change[] {
  // What only makes a member wait does not change which members go.
  Object.assign(pool, {
    paused: undefined,
    awaitsServers: undefined,
    unconfirmed: undefined,
    spec: { ...pool.spec, role: undefined },
  });
  for (const member of pool.members) {
    member.isServer = undefined;
    if (member.state.is === 'toReplace') member.state.deleteLocalData ||= losesLocalData(pool.consent, member.name);
  }
  const { ref, spec } = pool;
  const [isUpdated, revision] = [updatedIn(pool), revisionOf(spec)];
  const change = (action: Change['action'], { name, zone }: Member, why: string): Change => ({
    action,
    ref: { ...ref, name },
    pool: ref.name,
    why: zone ? `${why}, zone ${zone}` : why,
  });
  // Placing these finds their VMs, and so says whether they would be taken over.
  const changes = pool.members
    .filter(({ link }) => link.state === 'lost')
    .map(({ name }): Change => ({ action: 'create', ref: { ...ref, name }, why: 'found', spec: spec.template }));
  const built = new Set(
    pool.members.filter(({ status, state }) => status.built && state.is !== 'spare').map(({ name }) => name),
  );
  if (changes.length > 0) succeed(pool);

  for (let round = 0, proofs = 0; ; round++) {
    if (round === EXACT_ROUNDS) pool.spec = { ...pool.spec, maxUnavailable: '100%' };
    const { unproven, ...plan } = planProven(pool, now);
    if (round > 0 && plan.remove.length + plan.create.length === 0) break;
    const succession = unproven.length > 0 && proofs++ === 0 ? successionOf(pool, plan.remove, now) : undefined;
    for (const member of plan.remove) {
      changes.push({
        ...change(
          'remove',
          member,
          (isSuperseded(pool, member) ? 'restore' : isUpdated(member) ? 'scaled down' : whyOutdated(member)) +
            (member.volumes ? `, ${HAS_LOCAL_DATA}` : ''),
        ),
        succession: member === unproven[0] ? succession : undefined,
        loss: built.delete(member.name) ? lossOf(pool, member, !isUpdated(member)) : undefined,
      });
    }
    acceptPlan(pool, { ...plan, unproven: [] }, now);
    const retiring = retiringIn(pool);
    for (const member of pool.members.slice(pool.members.length - plan.create.length)) {
      const atOnce = round === 0 ? memberSpec(pool, member, retiring) : undefined;
      changes.push({ ...change('create', member, 'new member'), spec: atOnce });
    }
    succeed(pool);
  }
  const behind = pool.members.filter((member) => isUpdated(member) && revisionOfMember(pool, member) !== revision);
  return [...changes, ...behind.map((member) => change('change', member, 'in place'))];
}

/** The plan once the proof has succeeded, and those that it was for. */
function planProven(pool: PoolRecord, now: number): MemberPlan {
  const plan = planPool(pool, now);
  if (plan.unproven.length === 0) return plan;
  const proof = { state: 'proven' as const, members: plan.unproven.map(({ name }) => name) };
  return { ...planPool({ ...pool, proof }, now), unproven: plan.unproven };
}

function lossOf(pool: PoolRecord, member: Member, isReplaced: boolean): Loss {
  const { spec, earlierVms } = pool;
  const own = earlierVms[revisionOfMember(pool, member)] ?? spec.template.vm;
  const changes = changesBetween(own, spec.template.vm).filter((change) => !isTakenInPlace(spec, change));
  const { host, vmid, providerID } = member.status;
  return {
    vm: { host, vmid, providerID },
    isProtected: isProtectedMember(pool, member),
    hasLocalData: member.volumes && true,
    isReplaced,
    // A KubernetesCluster has no way to restart its nodes for a change.
    changes: spec.nodes ? changes.map((change) => ({ ...change, cost: 'new VM' })) : changes,
    isAgreed: false,
  };
}

const whyOutdated = ({ state }: Member): string =>
  state.is === 'toReplace' ? 'asked for' : state.is === 'misplaced' ? 'zones changed' : 'template changed';

function succeed(pool: PoolRecord): void {
  pool.workload = { access: 'read' };
  pool.members = pool.members
    .filter((member) => !isLeaving(member))
    .map((member) => ({
      ...member,
      status: {
        ...member.status,
        phase: 'Running',
        built: true,
        operation: undefined,
        awaitsPool: undefined,
        failedOperation: member.status.failedOperation === 'change' ? 'change' : undefined,
        restartNeeded: undefined,
      },
      down: undefined,
      guest: undefined,
      silence: undefined,
      link: runningLink(),

      node: { state: 'Ready' },
    }));
}
