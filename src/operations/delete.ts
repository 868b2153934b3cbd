import pLimit from 'p-limit';
import { sharesEndpoint, type SecretRef } from '../core/connection.ts';
import { workflowIdOf, type ObjectRef } from '../core/ids.ts';
import { isTakenOver } from '../core/installation.ts';
import { namedDisksOf } from '../core/machine/volumes.ts';
import { SIGNALS, type DeleteRequest } from '../core/signals.ts';
import type { Manifests } from '../integrations/manifests.ts';
import type { NamedCluster } from '../manifests/cluster-api/cluster.ts';
import type { Entry } from '../manifests/index.ts';
import { CONCURRENCY } from '../temporal/workflows.ts';
import { originIn } from './apply/origins.ts';
import { clusterUsers } from './clusters/get.ts';
import { assess, refusedAsProtected, requireSameClusters } from './delete-guards.ts';
import { withVms, type Confirm } from './doomed.ts';
import { InputError, refuseIfAny, unplaced } from './errors.ts';
import { recordEvents } from './events/record.ts';
import { ask, follow, trackerOf, type Progress, type Tracker, type WaitOptions } from './follow.ts';
import { fileKinds, KINDS, nameOf, parseName } from './kinds/index.ts';
import type { FileKind, Item, Kind } from './kinds/kind.ts';
import { ABANDONED, list, look, NO_STATUS, ownedElsewhere, type Lookup } from './lookup.ts';
import type { ManifestOptions } from './manifests.ts';
import { removeSecrets, removeUnusedSecrets } from './secrets.ts';
import type { Session } from './session.ts';

/** Give `names`, or `files`. */
export interface DeleteOptions extends Partial<ManifestOptions>, WaitOptions {
  /** Machines, or `pool/NAME` and the like. */
  names?: string[];
  /** End the workflow, and leave the VM as it is. */
  forget?: boolean;
  /** Delete what is protected too. Without it, one protected object stops the whole deletion, and is the result. */
  unprotect?: boolean;
  /** Asked before anything is deleted. On false, nothing is done and the result is empty. */
  confirm?: Confirm;
}

interface Named {
  kind: Kind;
  ref: ObjectRef;
  entry?: Entry<unknown>;
}

type Deletion = Named & Lookup;

/** Deletes the objects and waits until they are gone; then removes the stored secrets that nothing needs any more. */
export async function remove(session: Session, options: DeleteOptions): Promise<Progress[]> {
  const { files, names = [], namespace, forget = false, unprotect = false } = options;
  if (!files && (options.env || options.set !== undefined)) throw new InputError('--env and --set go only with -f.');
  const named = names.map((name) => parseName(name, namespace));
  // Loaded only here, because parsing manifests takes libraries that are slow to import.
  const manifests =
    files && (await (await import('./manifests.ts')).loadManifests(session, { ...options, files }, 'delete'));
  const deletions = await lookAtAll(session, [...named, ...(manifests ? namedIn(manifests) : [])]);
  if (manifests?.set) refuseIfAny(deletions.flatMap((one) => objectionOfSet(one, manifests.set)).map(unplaced));
  for (const note of await mistakenForMachines(session, deletions)) options.onNote?.(unplaced(note));

  const running = await assess(
    session,
    deletions.flatMap((one) => (one.life === 'running' ? [{ ...one, kind: one.kind as FileKind }] : [])),
  );
  if (manifests) await requireSameClusters(session, manifests, running);
  const guarded = forget || unprotect ? [] : running.filter(({ isProtected }) => isProtected);
  if (guarded.length > 0) return guarded.map((one) => refusedAsProtected(one, NOTHING_DELETED));
  const doomed = running.map(({ item, cluster }) => ({ ...item, cluster }));
  if (running.length > 0 && options.confirm) {
    const shown = forget
      ? doomed.map((one) => ({ ...one, vms: [] }))
      : await withVms(session, doomed, manifests?.secrets);
    if (!(await options.confirm(shown))) return [];
  }

  const request = { forget, ...(unprotect && { unprotect }) };
  const trackers = await pLimit(CONCURRENCY).map(deletions, (one) => deleteOne(session, one, request));
  const clusters = new Map(doomed.map(({ workflowId, cluster }) => [workflowId, cluster]));
  for (const { progress } of trackers) progress.cluster = clusters.get(progress.item.workflowId);
  const progress = await follow(session, trackers, 'gone', options);

  const gone = await removeOwnSecrets(session, trackers);
  if (manifests && gone.length === trackers.length) {
    const goneIds = new Set(gone.map(({ progress }) => progress.item.workflowId));
    await forgetUnusedClusters(session, manifests, goneIds, options);
    await removeUnusedSecrets(session, secretsIn(manifests), goneIds, options.onNote);
  }
  return progress;
}

function objectionOfSet({ life, item, memo }: Deletion, set: string | undefined): string[] {
  const own = originIn(memo)?.set;
  return life === 'running' && own && own !== set
    ? [`${nameOf(item)} is in the set ${own}, not in ${set}. To delete it all the same, leave out --set.`]
    : [];
}

/** `scale` takes a pool's bare name, and `get volumes` prints bare names, so people give those here too. */
async function mistakenForMachines(session: Session, deletions: Deletion[]): Promise<string[]> {
  const absent = deletions.filter(({ kind, life, entry }) => kind === KINDS.machines && life !== 'running' && !entry);
  const notes = await pLimit(CONCURRENCY).map(absent, async ({ ref }) =>
    (await look(session, KINDS.pools, ref)).life === 'running'
      ? [`${ref.name} is a pool, and is not deleted. To delete it, name it as pool/${ref.name}.`]
      : [],
  );
  const { namespace } = absent.find(({ ref }) => ref.name.includes('-'))?.ref ?? {};
  const volumes = namespace
    ? await (await import('./volumes/get.ts')).getVolumes(session, { namespace }).catch(() => [])
    : [];
  const meant = volumes.filter(({ name }) => absent.some(({ ref }) => ref.name === name));
  return [
    ...notes.flat(),
    ...meant.map(({ name }) => `${name} is a volume, and is not deleted. To destroy it, name it as volume/${name}.`),
  ];
}

const NOTHING_DELETED = 'so nothing was deleted. Add --unprotect to destroy it, or --forget to keep its VMs.';

/** Returns the trackers of those that are gone. */
export async function removeOwnSecrets(session: Session, trackers: Tracker[]): Promise<Tracker[]> {
  let gone = trackers.filter(({ progress }) => progress.state === 'done');
  if (gone.length > 0 && (await session.turn?.take())) {
    // Someone else may have applied them again.
    const lookups = await pLimit(CONCURRENCY).map(gone, ({ kind, progress }) => look(session, kind, progress.item));
    gone = gone.filter((_, index) => lookups[index]?.life !== 'running');
  }
  await removeSecrets(
    session,
    gone.flatMap(({ kind, progress }) => kind.ownSecrets(progress.item)),
  );
  return gone;
}

/** A cluster of the same name at other addresses is not the one that the files hold. */
async function forgetUnusedClusters(
  session: Session,
  manifests: Manifests,
  goneIds: Set<string>,
  { onNote }: DeleteOptions,
): Promise<void> {
  if (manifests.clustersToRemember.length === 0) return;
  const users = (await clusterUsers(session)).filter(({ workflowId }) => !goneIds.has(workflowId));
  for (const { namespace, spec } of manifests.clustersToRemember) {
    const remembered = session.clusters.find(namespace, spec.name);
    const isUsed = users.some((user) => user.namespace === namespace && user.cluster === spec.name);
    if (!remembered || isUsed || !sharesEndpoint(remembered.spec.connection, spec.connection)) continue;
    if (await keepsVolumes(session, manifests, remembered))
      onNote?.(unplaced(`Cluster ${spec.name} stays applied, for its volumes. \`slipway get volumes\` lists them.`));
    else if (await session.clusters.forget(remembered))
      await recordEvents(session, [{ kind: 'cluster', namespace, name: spec.name }], {
        event: 'Deleted',
        message: 'Nothing uses it any more.',
      });
  }
}

/** Without its cluster, a volume could be neither listed nor deleted. Proxmox is asked only if the files name a disk. */
async function keepsVolumes(
  session: Session,
  manifests: Manifests,
  { namespace, spec }: NamedCluster,
): Promise<boolean> {
  const specs = [...manifests.machines.map((one) => one.spec), ...manifests.pools.map((one) => one.spec.template)];
  if (!specs.some(({ cluster, vm }) => cluster.name === spec.name && namedDisksOf(vm).length > 0)) return false;
  const { getVolumes } = await import('./volumes/get.ts');
  return getVolumes(session, { namespace, cluster: spec.name }).then(
    ({ length }) => length > 0,
    () => true,
  );
}

const namedIn = (manifests: Manifests): Named[] =>
  fileKinds.flatMap((kind) => kind.entriesIn(manifests).map((entry) => ({ kind, ref: entry.ref, entry })));

/** A Secret that the files only refer to came with other files, and goes with those. */
const secretsIn = (manifests: Manifests): SecretRef[] =>
  manifests.secrets.map(({ namespace, name }) => ({ namespace, name }));

async function lookAtAll(session: Session, named: Named[]): Promise<Deletion[]> {
  const distinct = new Map(named.map((one) => [workflowIdOf(one.kind.name, one.ref), one]));
  const deletions = await pLimit(CONCURRENCY).map(distinct.values(), async (one) => ({
    ...one,
    ...(await look(session, one.kind, one.ref)),
  }));
  const missing = new Set(deletions.filter(({ life }) => life !== 'running').map(({ kind }) => kind));
  const listed = (await Promise.all([...missing].map((kind) => list(session, kind)))).flat();
  const objections = deletions.flatMap(({ kind, ref, life, item }) => {
    const isNamesake = (other: Item): boolean =>
      other.kind === kind.name && other.namespace === ref.namespace && other.name === ref.name;
    const holders = life === 'running' ? [item] : listed.filter((one) => one.source !== ref.source && isNamesake(one));
    return holders.flatMap((holder) => ownedElsewhere(kind, holder) ?? []);
  });
  refuseIfAny(objections.map(unplaced));
  return deletions;
}

export async function deleteOne(
  session: Session,
  { kind, ref, life, item }: Deletion,
  request: DeleteRequest,
): Promise<Tracker> {
  const forget = request.forget || (life === 'running' && isTakenOver(item));
  const action = forget ? 'forgotten' : 'deleted';
  if (life === 'running') {
    const tracker = await ask(session, { kind, item }, action, SIGNALS.delete, { ...request, forget });
    // What a deletion was stuck on does not stop a machine from being forgotten.
    if (forget) return { ...tracker, stateOf: () => 'waiting' };
    // A deletion that is stuck would otherwise sit out its back-off, though its cause may just have been cured.
    const isStuck = item.phase === 'Deleting' && kind.hasSomethingToRetry(item);
    return isStuck ? ask(session, { kind, item }, action, SIGNALS.retry, null) : tracker;
  }
  const workflowId = workflowIdOf(kind.name, ref);
  const blank = { kind: kind.name, ...ref, ...NO_STATUS, workflowId, runId: '', createdAt: '' };
  const tracker = trackerOf(kind, item ?? blank, 'absent');
  const end = life === 'abandoned' && !forget ? { state: 'failed', problem: ABANDONED } : { state: 'done' };
  Object.assign(tracker.progress, end, { current: false });
  return tracker;
}
