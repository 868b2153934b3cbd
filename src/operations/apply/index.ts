import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { SecretRef } from '../../core/connection.ts';
import { FILE_SOURCE, workflowIdOf } from '../../core/ids.ts';
import type { ChangeRequest } from '../../core/machine/signals.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import type { Consent } from '../../core/pool/spec.ts';
import { formatProblem, type Problem } from '../../manifests/problems.ts';
import { lookAtMachine } from '../../temporal/machines.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import type { FileGrants } from '../../worker/home/file-grants.ts';
import { passOn } from '../clusters/changes.ts';
import { clusterUsers } from '../clusters/get.ts';
import { consentTo, untilAgreed, type Assessment, type ConsentOptions } from '../consent.ts';
import { removeOwnSecrets } from '../delete.ts';
import { BRIEFLY_MS, canDrift, checkOf, notesOnDrift, readDrift, type Drift } from '../drift.ts';
import { unplaced } from '../errors.ts';
import { named, recordEvents } from '../events/record.ts';
import { checkWait, follow, trackerOf, type GoalOptions, type Progress, type Tracker } from '../follow.ts';
import { grantsOf, usesToRecord } from '../grants.ts';
import { KINDS } from '../kinds/index.ts';
import type { Item } from '../kinds/kind.ts';
import { holdsServers } from '../kinds/pool.ts';
import { list, look } from '../lookup.ts';
import { loadManifests, type LoadedManifests, type ManifestOptions } from '../manifests.ts';
import { request, start } from '../requests.ts';
import { changedKeys, secretId, storeSecrets } from '../secrets.ts';
import type { Session } from '../session.ts';
import { checkedPlan, type CheckedPlan } from './check.ts';
import { changeRequestFor, driftChecksOf, isMendable, mendMembers } from './drift.ts';
import { originOf, updateOrigin } from './origins.ts';
import { markFilled } from './filled.ts';
import { isBuilt, type ObjectPlan } from './plan.ts';
import { prune } from './prune.ts';

export interface ApplyOptions extends ManifestOptions, GoalOptions, ChangeRequest, StoreOptions, ConsentOptions {
  /** Take over a VM that carries a machine's tag, and that no workflow claims. */
  adopt?: boolean;
  /** Delete what the set or these files once held, and no longer do. */
  prune?: boolean;
}

/**
 * Temporal advances all new workflows abreast, so in a large batch no download would begin until every machine was
 * placed. The first groups get a head start, and keep Proxmox busy meanwhile.
 */
const GROUPS = [16, 32, Infinity];
const HEAD_START_MS = 3_000;

export async function apply(session: Session, options: ApplyOptions): Promise<Progress[]> {
  checkWait(options.wait);
  return applyManifests(session, await loadManifests(session, options, 'apply'), options);
}

/** Checks everything and asks, then stores the secrets and clusters, then starts, updates or prunes each object, then waits. */
export async function applyManifests(
  session: Session,
  manifests: LoadedManifests,
  options: ApplyOptions,
): Promise<Progress[]> {
  const { fixDrift, unprotect = false } = options;
  const onNote = withoutRepeats(options.onNote);
  const assess = async (): Promise<CheckedPlan & Assessment> =>
    assessmentOf(await checkedPlan(session, manifests, { ...options, onNote }), unprotect);
  const agreed = await untilAgreed(session, assess, { ...options, secrets: manifests.secrets });
  if (Array.isArray(agreed)) return agreed;
  const { planner, objects, clusterChanges, prunable } = agreed;

  await store(session, manifests, options);
  const told = objects.flatMap(({ existing, request }) => (existing && request ? existing.workflowId : []));
  await passOn(session, clusterChanges, new Set(told));
  const noteDrift = (drifts: Drift[]): void => notesOnDrift(drifts).forEach((note) => options.onNote?.(unplaced(note)));
  const staying = objects.filter(({ changesVm, startsOver }) => !changesVm && !startsOver);
  const checks = await driftChecksOf(session, staying, ({ entry }) => entry.spec);
  const drifts = await readDrift(session, [], checks, fixDrift ? undefined : BRIEFLY_MS);
  noteDrift(drifts.filter((drift) => !fixDrift || !isMendable(drift)));

  const applyOne = async (first: ObjectPlan): Promise<Tracker> => {
    // If another command came between the plan and now, the plan is out of date. The consent stays what was agreed.
    for (let planned = first; ; planned = await planner.plan(planned.kind, planned.entry)) {
      const change = changeRequestFor(planned, options, drifts);
      const consent = !planned.existing || planned.mayDestroy ? consentTo(first, options) : undefined;
      const tracker = await carryOut(session, manifests, planned, { adopt: options.adopt ?? false, change, consent });
      if (tracker) return tracker;
    }
  };
  const unbuilt = new Set(
    objects.filter((one) => !isBuilt(one)).map(({ kind, entry }) => workflowIdOf(kind.name, entry.ref)),
  );
  // A pool of workers looks at its servers before it rolls, so those must have their request by then.
  const servers = objects.filter(({ existing }) => holdsServers(existing));
  const waiting = objects.filter((one) => !servers.includes(one));
  const trackers = await pLimit(CONCURRENCY).map(servers, applyOne);
  for (const size of GROUPS) {
    const group = await pLimit(CONCURRENCY).map(waiting.splice(0, size), applyOne);
    trackers.push(...group);
    if (waiting.length > 0) await untilStarted(session, group);
  }
  if (fixDrift) trackers.push(...(await mendMembers(session, drifts)));
  const pruned = await prune(session, prunable, unprotect);

  const all = await follow(session, [...trackers, ...pruned], checkWait(options.wait), options);
  await removeOwnSecrets(session, pruned);
  const results = all.map((progress) => markAdopted(progress, unbuilt));
  noteDrift(await driftOfAdopted(session, manifests, results));
  return results;
}

/** The plan is made again after each answer to the question. */
function withoutRepeats(onNote: ApplyOptions['onNote']): (note: Problem) => void {
  const given = new Set<string>();
  return (note) => {
    if (!given.has(formatProblem(note))) onNote?.(note);
    given.add(formatProblem(note));
  };
}

function assessmentOf(plan: CheckedPlan, unprotect: boolean): CheckedPlan & Assessment {
  const outlooks = plan.objects.flatMap(({ kind, entry, existing, mayDestroy, machines }) =>
    existing && mayDestroy ? [{ item: existing, cluster: kind.clusterOf(entry.spec)?.name, machines }] : [],
  );
  const pruned = plan.prunable.filter(({ isProtected }) => unprotect || !isProtected);
  return { ...plan, outlooks, deleted: pruned.map(({ item, cluster }) => ({ ...item, cluster })) };
}

/** A VM that is taken over gets only the installation's tag, so it may differ from its manifest from the start. */
async function driftOfAdopted(session: Session, { machines }: LoadedManifests, results: Progress[]): Promise<Drift[]> {
  const adopted = new Set(
    results.filter((one) => one.adopted && one.state === 'done').map(({ item }) => item.workflowId),
  );
  const checks = await pLimit(CONCURRENCY).map(machines, async ({ ref, spec }) => {
    const id = workflowIdOf('machine', ref);
    const machine = adopted.has(id) ? await lookAtMachine(await session.temporal(), id) : undefined;
    return machine && canDrift(machine) ? [checkOf(machine, spec)] : [];
  });
  return readDrift(session, [], checks.flat(), BRIEFLY_MS);
}

/** `unbuilt` are the workflows that had no VM before this apply. A machine with a `providerID` shows it from the start. */
function markAdopted(progress: Progress, unbuilt: Set<string>): Progress {
  const { adopted, providerID, vmid, phase, workflowId } = progress.item as Item<MachineStatus>;
  const takesOver = adopted || (providerID && vmid === null && phase !== 'Failed');
  return takesOver && unbuilt.has(workflowId) ? { ...progress, adopted: true } : progress;
}

async function carryOut(
  session: Session,
  manifests: LoadedManifests,
  planned: ObjectPlan,
  { adopt, change, consent }: { adopt: boolean; change?: ChangeRequest; consent?: Consent },
): Promise<Tracker | undefined> {
  const { kind, entry, existing, problems, action } = planned;
  if (problems.length > 0) throw new Error(problems.map(formatProblem).join('\n'));
  if (!existing) {
    const item = await start(session, kind, entry, { adopt, consent, origin: originOf(manifests, planned) });
    return item && trackerOf(kind, item, 'created');
  }
  await updateOrigin(session, manifests, planned);
  if (!change && !planned.request) return trackerOf(kind, existing, action);
  const data = { spec: entry.spec, adopt, ...planned.request, ...change, ...(consent && { consent }) };
  const requestId = await request(session, existing, kind.applySignal, data);
  const forChange = change?.fixDrift ? 'updated' : 'restarted';
  return requestId
    ? trackerOf(kind, existing, change && action === 'unchanged' ? forChange : action, requestId)
    : undefined;
}

async function untilStarted(session: Session, group: Tracker[]): Promise<void> {
  const last = group.findLast(({ progress }) => progress.action === 'created');
  const deadline = Date.now() + HEAD_START_MS;
  while (last && Date.now() < deadline) {
    const { item } = await look(session, last.kind, last.progress.item);
    if (item?.reason !== 'WaitingForWorker' && item?.reason !== 'Placing') return;
    await sleep(100);
  }
}

// What `apply` writes to the home before any workflow hears of it.

interface StoreOptions {
  /** Called for each Secret that is new or changed, once it is stored. */
  onSecret?: (secret: SecretRef) => void;
  /** The same for each ProxmoxCluster. */
  onCluster?: (cluster: { namespace: string; name: string }) => void;
}

async function store(
  session: Session,
  manifests: LoadedManifests,
  { onSecret, onCluster }: StoreOptions,
): Promise<void> {
  const [grants, uses] = [await grantsOf(session), usesToRecord(session, manifests)];
  // First for the Secrets that are stored already, so that a new token never meets an old endpoint.
  await revokeUnused(session, grants, manifests);
  grants.record(uses);
  const changed = await storeSecrets(session, manifests.secrets);
  markFilled(session, manifests.secrets, manifests.isFilled);
  grants.record(uses);
  if (manifests.kubernetes.length > 0)
    await (await import('../kubernetes/keys.ts')).makeMissingKeys(session, manifests);
  for (const secret of changed) onSecret?.(secret);
  for (const cluster of manifests.clustersToRemember) {
    if (!(await session.clusters.remember(cluster))) continue;
    const ref = { namespace: cluster.namespace, name: cluster.spec.name };
    await recordEvents(session, [named('cluster', ref)], { event: 'Applied', message: 'It is new, or has changed.' });
    onCluster?.(ref);
  }
}

/** A Secret can outlive a cluster or Worker that named it. A new token in it does not go where those were. */
async function revokeUnused(session: Session, grants: FileGrants, { secrets }: LoadedManifests): Promise<void> {
  const stored = secrets.filter((secret) => session.secrets.readSync(secret));
  const changes = changedKeys(session, stored);
  const renewed = stored.filter((secret) => changes.get(secretId(secret))?.some((key) => key.startsWith('PROXMOX_')));
  if (renewed.length === 0) return;
  const [users, workers] = await Promise.all([
    clusterUsers(session),
    list(session, KINDS.workers, { source: FILE_SOURCE }),
  ]);
  for (const secret of renewed) {
    grants.revoke(secret, ({ kind, namespace, name }) => {
      if (kind === 'worker') return workers.some((worker) => worker.namespace === namespace && worker.name === name);
      const remembered = session.clusters.find(namespace, name);
      if (remembered) return secretId(remembered.spec.connection.credentials) === secretId(secret);
      return users.some((user) => user.namespace === namespace && user.cluster === name);
    });
  }
}
