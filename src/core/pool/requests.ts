// What each request does to a pool's record. The workflow, the plan and the property tests all go through these.
import { canonicalJson } from '../digest.ts';
import { blankRecord, refused } from '../entity.ts';
import { SERVER_COUNTS } from '../kubernetes/node.ts';
import { dequeue, enqueue } from '../link.ts';
import { overridesProtection, PROTECTED } from '../machine/deletion.ts';
import { BEING_DELETED, PROTECTED_FROM_REPLACEMENT } from '../machine/operations.ts';
import { isProtected } from '../machine/spec.ts';
import { AWAITS_APPLY, type Explained } from '../reasons.ts';
import type { ConnectionChange, DataOf, DeleteRequest } from '../signals.ts';
import { acceptConsent, losesLocalData } from './consent.ts';
import { ONLY_SERVER, standingOf, whyMustStay } from './disruption.ts';
import { giveUpFailedJoins } from './joining.ts';
import { replicasOf, revisionOfMember } from './member-health.ts';
import { rememberImage, updateMembers } from './member-spec.ts';
import { askedInPlace, isLeaving, leave, leavingOf, needsRetry, type Member } from './member.ts';
import { membersNamed } from './membership.ts';
import { isMemberName, revisionOf } from './names.ts';
import { whyOutdated } from './outdated.ts';
import type { PoolRecord } from './record.ts';
import { isOrdinal, type POOL_SIGNALS, type PoolInput, type PoolSpec, type ReplaceMembers } from './spec.ts';
import { rezone } from './zones.ts';

export function newPoolRecord(input: PoolInput): PoolRecord {
  const blank = { members: [], lastNumber: 0, images: {}, earlierVms: {}, searched: false, resyncAt: 0, warnings: [] };
  const pool: PoolRecord = { ...blankRecord(), ...input, ...blank, workload: { access: 'none' } };
  rememberImage(pool);
  return pool;
}

/** A reset pool knows nothing for sure. It finds its members anew, and leaves them alone until it is given a spec. */
export function poolAfterReset(pool: PoolRecord): PoolRecord {
  const { ref, spec, owner, images, lastNumber, generation, requests, paused } = pool;
  return {
    ...newPoolRecord({ ref, spec, owner }),
    images,
    lastNumber,
    generation,
    requests,
    paused,
    awaitsApply: true,
  };
}

export function acceptSpec(pool: PoolRecord, applied: DataOf<typeof POOL_SIGNALS.apply>, now: number): void {
  const { spec, adopt, secretsChanged, consent } = applied;
  const before = pool.spec;
  const changed = (part: (spec: PoolSpec) => unknown): boolean =>
    canonicalJson(part(spec)) !== canonicalJson(part(before));
  if (isOrdinal(spec) && !isOrdinal(before)) pool.founded = true;
  if (changed(({ replicas, firstNumber, autoscaling }) => [replicas, firstNumber, autoscaling?.max]))
    pool.scaledTo = countKeptUnder(spec, pool);
  // Another search keeps the size that it has, by the spec that holds now.
  if (pool.awaitsApply) Object.assign(pool, { awaitsApply: undefined, searched: false, scaledTo: undefined });
  // A request that only brings new Secrets leaves the consent for the change that is under way.
  if (consent || changed((whole) => whole)) acceptConsent(pool, consent);
  Object.assign(pool, { spec, adopt, mayCatchUp: adopt || undefined, proof: undefined, warnings: [] });
  rememberImage(pool);
  rememberVm(pool, before);
  if (changed(({ zones }) => zones)) rezone(pool, now);
  if (secretsChanged || changed(({ template }) => [template.cluster, template.ejectSeed]))
    updateMembers(pool, 'all', secretsChanged);
  else if (changed(({ template, zones }) => [template, zones])) updateMembers(pool, 'unbuilt');
}

/** New bounds keep the count where they can. A pool that has yet to find its members gets its count from those. */
const countKeptUnder = ({ autoscaling }: PoolSpec, pool: PoolRecord): number | undefined =>
  autoscaling && pool.searched ? Math.min(Math.max(replicasOf(pool), autoscaling.min), autoscaling.max) : undefined;

/** A member that has been asked to change may report any revision that the pool has had since. */
function rememberVm(pool: PoolRecord, before: PoolSpec): void {
  const isInUse = ([revision]: [string, unknown]): boolean =>
    pool.members.some(
      (member) =>
        askedInPlace(member) || revisionOfMember(pool, member) === revision || member.before?.revision === revision,
    );
  const known = Object.entries({ ...pool.earlierVms, [revisionOf(before)]: before.template.vm });
  pool.earlierVms = Object.fromEntries(known.filter(isInUse));
}

export function acceptConnection(pool: PoolRecord, { connection, secretsChanged }: ConnectionChange): void {
  const { template } = pool.spec;
  pool.spec = { ...pool.spec, template: { ...template, cluster: { ...template.cluster, connection } } };
  updateMembers(pool, 'all', secretsChanged);
}

export function acceptScale(pool: PoolRecord, request: DataOf<typeof POOL_SIGNALS.scale>): void {
  const { replicas, consent } = typeof request === 'number' ? { replicas: request, consent: undefined } : request;
  acceptConsent(pool, consent);
  Object.assign(pool, { scaledTo: replicas, proof: undefined, warnings: [] });
}

/** For the pools of a KubernetesCluster. */
export function objectionToScaling(
  { spec }: PoolRecord,
  request: DataOf<typeof POOL_SIGNALS.scale>,
): Explained | undefined {
  const replicas = typeof request === 'number' ? request : request.replicas;
  const { min = 0, max = Infinity } = spec.autoscaling ?? {};
  if (replicas < min || replicas > max)
    return refused(`The pool is autoscaled from ${min} to ${max}. Change its min or max, and apply that.`);
  if (spec.template.vm.kubeadm?.joins?.role !== 'server') return undefined;
  if (!spec.role) return refused('The cluster has no API yet. Scale its servers once it has.');
  return SERVER_COUNTS.includes(replicas)
    ? undefined
    : refused(`A cluster has 1, 3, 5 or 7 servers, since an even number survives no more losses than one fewer.`);
}

export function objectionToReplacing(
  pool: PoolRecord,
  { members = [], unprotect }: ReplaceMembers,
): Explained | undefined {
  if (pool.awaitsApply) return AWAITS_APPLY;
  if (pool.deleting) return BEING_DELETED;
  if (pool.outdated) return whyOutdated(pool);
  const names = new Set(pool.members.map(({ name }) => name));
  const stranger = members.find((name) => !isMemberName(pool.ref.name, name, pool.spec.naming) && !names.has(name));
  if (stranger !== undefined) return refused(`${JSON.stringify(stranger.slice(0, 70))} is no member of this pool.`);
  const [only, ...others] = pool.members;
  const { reason, message } =
    (only &&
      others.length === 0 &&
      isOrdinal(pool.spec) &&
      whyMustStay(only, { ends: 'destroyed', deleteLocalData: true }, pool, standingOf(pool, 0))) ||
    {};
  if (reason === ONLY_SERVER.reason) return refused(message ?? '');
  return isProtected(pool.spec.template) && !unprotect ? PROTECTED_FROM_REPLACEMENT : undefined;
}

export function acceptReplace(pool: PoolRecord, request: ReplaceMembers, now: number): void {
  const { members, unprotect } = request;
  for (const member of members ? membersNamed(pool, members) : pool.members) {
    const { name, state } = member;
    const deleteLocalData = losesLocalData(request, name) || undefined;
    if (state.is === 'spare') leave(member, now);
    else if (state.is === 'leaving')
      Object.assign(state, {
        unprotect: state.unprotect || unprotect,
        deleteLocalData: state.deleteLocalData || deleteLocalData,
      });
    else member.state = { is: 'toReplace', unprotect, deleteLocalData };
  }
  Object.assign(pool, { proof: undefined, warnings: [] });
}

/** The members whose replacement someone has asked for, and that have lost no more than their pods. */
const cancellableIn = (pool: PoolRecord, names: string[] | undefined): Member[] =>
  (names ? membersNamed(pool, names) : pool.members).filter(({ state, status, node }) =>
    state.is === 'leaving'
      ? state.isAsked && state.step === 'drain' && status.phase !== 'Deleting' && node?.server?.leavesEtcd !== 'done'
      : state.is === 'toReplace',
  );

export function objectionToCancellingIn(pool: PoolRecord, names: string[] | undefined): Explained | undefined {
  if (pool.deleting) return BEING_DELETED;
  return cancellableIn(pool, names).length > 0
    ? undefined
    : refused('No replacement waits that could still be called off.');
}

export function cancelReplacements(pool: PoolRecord, names: string[] | undefined): void {
  for (const member of cancellableIn(pool, names))
    Object.assign(member, {
      isCalledBack: isLeaving(member) || undefined,
      state: { is: 'staying' },
    } satisfies Partial<Member>);
  pool.proof = undefined;
}

export function acceptRetry(pool: PoolRecord, now: number): void {
  giveUpFailedJoins(pool, now);
  for (const { link } of pool.members.filter(needsRetry)) enqueue(link, 'retry');
  if (pool.proof?.state === 'failed') pool.proof = undefined;
}

export const objectionToDeletion = (
  { spec, deleting }: PoolRecord,
  request?: DeleteRequest | null,
): Explained | undefined =>
  isProtected(spec.template) && !deleting && !overridesProtection(request) ? PROTECTED : undefined;

export function acceptDeletion(pool: PoolRecord, { forget = false, unprotect, disrupt }: DeleteRequest): void {
  const before = pool.deleting;
  // The whole cluster goes, so its pods have nowhere to move to.
  if (disrupt && pool.spec.nodes) pool.spec = { ...pool.spec, kubeconfig: undefined };
  pool.deleting = { forget: forget || (before?.forget ?? false), unprotect: unprotect || before?.unprotect };
  pool.awaitsApply = undefined;
  for (const member of pool.members) {
    const leaving = leavingOf(member);
    // A large pool may have retries yet to send, which would only start VMs that are to go.
    if (!leaving) dequeue(member.link, 'retry');
    // A deletion that is stuck is asked for again, on the new terms.
    else if (leaving.step === 'deleteVm' && (forget || unprotect))
      Object.assign(leaving, { step: 'drain', unprotect: unprotect || leaving.unprotect });
  }
}
