// How a Gardener Worker or a KubernetesCluster keeps its pools.
import { workflowInfo } from '@temporalio/workflow';
import { canonicalJson, digestOf } from '../../core/digest.ts';
import { FILE_SOURCE } from '../../core/ids.ts';
import {
  awaitedStep,
  dequeue,
  dropOverdue,
  enqueue,
  hasReported,
  isQueued,
  runningLink,
  takeReport,
  type ChildLookup,
} from '../../core/link.ts';
import { isOutdated } from '../../core/machine/outdated.ts';
import { isProtected } from '../../core/machine/spec.ts';
import {
  underWay,
  type OwnedPool,
  type PoolOwnerRecord,
  type PoolRequest,
  type Shortfall,
  type WantedPool,
} from '../../core/pool/owner.ts';
import { startOfPool, type PoolStatus } from '../../core/pool/record.ts';
import { POOL_SIGNALS, type PoolSpec } from '../../core/pool/spec.ts';
import { kindOf } from '../../core/reasons.ts';
import { SIGNALS, type Signal } from '../../core/signals.ts';
import { Children, startEntity } from '../entity/children.ts';
import type { Entity } from '../entity/entity.ts';
import { CHILD_ENDING_MS, POOL_RECHECK } from '../retries.ts';

export interface PoolOwner {
  readonly entity: Entity<PoolOwnerRecord>;
  readonly record: PoolOwnerRecord;
  readonly pools: Children<'pool'>;
  /** What messages call it. */
  readonly noun: string;
}

/** Has the pools' reports taken into the record. */
export const ownPools = (entity: Entity<PoolOwnerRecord>): Children<'pool'> =>
  new Children(entity, 'pool', (report) => {
    const pool = entity.record.pools[report.ref.name];
    if (pool && takeReport(pool.link, report)) Object.assign(pool, { status: report.status, isEnding: report.gone });
  });

type Found = ChildLookup<PoolStatus> | undefined;

/** One round towards exactly these pools. Others go only once the wanted ones are ready to take their pods. */
export async function tendPools(owner: PoolOwner, wanted: WantedPool[]): Promise<Shortfall | undefined> {
  const { entity, record } = owner;
  const requests = record.forPools.splice(0);
  const names = wanted.map(({ name }) => name);
  const lookups = await owner.pools.lookUp([...names, ...Object.keys(record.pools)]);
  await entity.endIfReset();
  for (const [name, found] of Object.entries(lookups)) {
    if (found.life !== 'running') continue;
    const pool = (record.pools[name] ??= { link: runningLink() });
    if (!hasReported(pool.link)) pool.status = found.status;
    dropOverdue(pool.link, Date.now());
    enqueue(pool.link, ...requests);
  }
  // Workers wait for the servers only if those have their request first.
  const shortfalls: (Shortfall | undefined)[] = [];
  for (const pool of wanted) shortfalls.push(await keepPool(owner, pool, lookups[pool.name]));
  const lacking = worstOf(shortfalls);
  if (lacking) return lacking;
  await entity.endIfReset();
  const unwanted = Object.keys(lookups).filter((name) => !names.includes(name));
  return worstOf(await Promise.all(unwanted.map((name) => removePool(owner, name, lookups[name]))));
}

/** Nothing signals the completion of a pool's workflow, which follows its last report. */
export const restForPools = ({ pools }: PoolOwnerRecord): number =>
  Object.values(pools).some(({ isEnding }) => isEnding) ? CHILD_ENDING_MS : POOL_RECHECK.latest;

/** A stuck pool shows only once the others have done all that they can. */
const worstOf = (shortfalls: (Shortfall | undefined)[]): Shortfall | undefined =>
  shortfalls.find((one) => one?.stuck === false && one.reason !== 'WaitingForServers') ??
  shortfalls.find((one) => one?.stuck) ??
  shortfalls.find(Boolean);

async function keepPool(owner: PoolOwner, { name, spec }: WantedPool, found: Found): Promise<Shortfall | undefined> {
  if (found?.life === 'foreign') {
    const message = `pool/${name} exists and is not this ${owner.noun}'s. Delete it, or rename the ${owner.noun}'s pool.`;
    return { reason: 'AlreadyExists', message, stuck: true };
  }
  if (!spec) return underWay('WaitingForServers', `pool/${name} waits for the servers.`);
  const { adopt, consent, pools } = owner.record;
  const pool = pools[name];
  if (found?.life !== 'running' || !pool?.status) return startPool(owner, name, spec);
  const { link, status } = pool;
  if (status.phase === 'Deleting') return shortfallOf(name, status);
  pool.spec = spec;
  // An object in Kubernetes has no `--adopt`, and is newer than any record.
  const catchesUp = isOutdated(status) && owner.record.ref.source !== FILE_SOURCE;
  const isBehind = catchesUp || status.reason === 'WasReset' || status.specDigest !== digestOf(spec);
  const applies = isQueued(link, 'apply') || (isBehind && !awaitedStep(link));
  if (applies) {
    const secretsChanged = dequeue(link, 'secrets') || undefined;
    await ask(owner, name, link, 'apply', POOL_SIGNALS.apply, {
      spec,
      adopt: adopt || catchesUp,
      consent,
      secretsChanged,
    });
    if (isQueued(link, 'retry')) await ask(owner, name, link, 'retry', SIGNALS.retry, null);
  }
  if (applies || awaitedStep(link)) return underWay('UpdatingPool', `Updating pool/${name}.`);
  return status.phase === 'Ready' ? undefined : shortfallOf(name, status);
}

async function removePool(owner: PoolOwner, name: string, found: Found): Promise<Shortfall | undefined> {
  const { record } = owner;
  const { pools, adopt, deletion, consent } = record;
  const spec = pools[name]?.spec;
  const mayHaveMembers = found?.life === 'abandoned' || (found?.life === 'absent' && adopt);
  // Only a pool's workflow can find its members. With no replicas it creates none.
  if (spec && mayHaveMembers) await startPool(owner, name, { ...spec, replicas: 0 });
  else if (found?.life !== 'running') return void delete pools[name];

  const pool = pools[name] as OwnedPool;
  const { link, status } = pool;
  const request = {
    forget: deletion?.forget ?? false,
    unprotect: (deletion ?? consent)?.unprotect,
    disrupt: deletion?.disrupt,
    asOwner: true,
  };
  const deleting = underWay('DeletingPool', `Deleting pool/${name}.`);
  const retries = isQueued(link, 'retry');
  const isDeleting = status?.phase === 'Deleting';
  const isTold =
    (isDeleting || awaitedStep(link) === 'delete') && canonicalJson(pool.deletion) === canonicalJson(request);
  if (isTold && !retries) return awaitedStep(link) || !status ? deleting : shortfallOf(name, status);
  const objection = !deletion && !isDeleting && objectionToRemoval(owner, name, pool);
  if (objection) return objection;
  pool.deletion = request;
  await ask(owner, name, link, 'delete', SIGNALS.delete, request);
  if (retries) await ask(owner, name, link, 'retry', SIGNALS.retry, null);
  return deleting;
}

/** For a pool that has left an owner which stays. */
function objectionToRemoval(
  { noun, record: { consent, ref } }: PoolOwner,
  name: string,
  { spec, status }: OwnedPool,
): Shortfall | undefined {
  const stuck = (reason: string, why: string): Shortfall => ({
    reason,
    message: `The ${noun} no longer has pool/${name}, ${why}`,
    stuck: true,
  });
  if (consent?.pools?.includes(name) === false)
    return stuck('NeedsConsent', 'and nobody has agreed to destroy its VMs. `slipway apply -f FILE` asks.');
  if (!status?.current || !spec || !isProtected(spec.template) || consent?.unprotect) return undefined;
  const cure = ref.source === FILE_SOURCE ? 'Add --unprotect, or put' : 'Put';
  return stuck('Protected', `which is protected. ${cure} the pool back and take options.protection out first.`);
}

function shortfallOf(name: string, { phase, reason, message }: PoolStatus): Shortfall {
  const stuck = phase === 'Halted' || (phase === 'Deleting' && kindOf(reason ?? '') === 'needsPerson');
  return { reason: reason ?? phase, message: `pool/${name}: ${message ?? `It is ${phase}.`}`, stuck };
}

async function startPool({ entity, record }: PoolOwner, name: string, spec: PoolSpec): Promise<Shortfall> {
  const { ref, adopt, consent } = record;
  const owner = { workflowId: workflowInfo().workflowId };
  record.pools[name] = { spec, link: runningLink() };
  if (!(await startEntity(startOfPool({ ref: { ...ref, name }, spec, adopt, consent, owner })))) entity.wake();
  return underWay('StartingPool', `Starting pool/${name}.`);
}

/** A pool that has ended since the look calls for another look. */
async function ask<Data>(
  owner: PoolOwner,
  name: string,
  link: OwnedPool['link'],
  step: PoolRequest,
  signal: Signal<Data>,
  data: Data,
): Promise<void> {
  if (!(await owner.pools.ask(name, link, step, signal, data))) owner.entity.wake();
}
