import pLimit from 'p-limit';
import type { Manifests } from '../planners/from-files.ts';
import { workflowIdOf, type ObjectRef } from '../model/ids.ts';
import type { SecretRef } from '../model/secret.ts';
import { refuseIfAny, unplaced } from './errors.ts';
import { follow, trackerOf, type Progress, type Tracker, type WaitOptions } from './follow.ts';
import { fileKinds, parseName } from './kinds/index.ts';
import type { Item, Kind } from './kinds/kind.ts';
import { ABANDONED, CONCURRENCY, list, look, NO_STATUS, type Lookup } from './lookup.ts';
import type { ManifestOptions } from './manifests.ts';
import { ownedElsewhere } from './ownership.ts';
import { removeSecrets, removeUnusedSecrets } from './secrets.ts';
import type { Session } from './session.ts';
import { signal } from './signal.ts';

/** Give `names`, or `files`. */
export interface DeleteOptions extends Partial<ManifestOptions>, WaitOptions {
  /** Machines, or `pool/NAME` and the like. */
  names?: string[];
  /** End the workflow, and leave the VM as it is. */
  forget?: boolean;
  /** Asked before anything is deleted. On false, nothing is done and the result is empty. */
  confirm?: (items: Item[]) => Promise<boolean>;
}

interface Named {
  kind: Kind;
  ref: ObjectRef;
}

type Deletion = Named & Lookup;

/** Deletes the objects and waits until they are gone; then removes the stored secrets that nothing needs any more. */
export async function remove(session: Session, options: DeleteOptions): Promise<Progress[]> {
  const { files, names = [], namespace, forget = false } = options;
  const named = names.map((name) => parseName(name, namespace));
  // Loaded only here, because parsing manifests takes libraries that are slow to import.
  const manifests =
    files && (await (await import('./manifests.ts')).loadManifests(session, { ...options, files }, 'delete'));
  const deletions = await lookAtAll(session, [...named, ...(manifests ? namedIn(manifests) : [])]);

  const running = deletions.flatMap(({ life, item }) => (life === 'running' ? [item] : []));
  if (running.length > 0 && options.confirm && !(await options.confirm(running))) return [];
  const trackers = await pLimit(CONCURRENCY).map(deletions, (one) => deleteOne(session, one, forget));
  const progress = await follow(session, trackers, 'gone', options);

  const gone = trackers.filter(({ progress }) => progress.state === 'done');
  const own = gone.flatMap(({ kind, progress }) => kind.ownSecrets(progress.item));
  await removeSecrets(session, own);
  if (manifests && gone.length === trackers.length) {
    const goneIds = new Set(gone.map(({ progress }) => progress.item.workflowId));
    await removeUnusedSecrets(session, secretsIn(manifests), goneIds, options.onNote);
  }
  return progress;
}

const namedIn = (manifests: Manifests): Named[] =>
  fileKinds.flatMap((kind) => kind.entriesIn(manifests).map(({ ref }) => ({ kind, ref })));

/** A Secret that the files only refer to came with other files, and goes with those. */
const secretsIn = (manifests: Manifests): SecretRef[] =>
  manifests.secrets.map(({ namespace, name }) => ({ namespace, name }));

async function lookAtAll(session: Session, named: Named[]): Promise<Deletion[]> {
  const distinct = new Map(named.map((one) => [workflowIdOf(one.kind.name, one.ref), one]));
  const deletions = await pLimit(CONCURRENCY).map(distinct.values(), async ({ kind, ref }) => ({
    kind,
    ref,
    ...(await look(session, kind, ref)),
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

async function deleteOne(session: Session, { kind, ref, life, item }: Deletion, forget: boolean): Promise<Tracker> {
  const action = forget ? 'forgotten' : 'deleted';
  if (life === 'running') {
    await signal(session, item, 'delete', { forget });
    // A deletion that is stuck would otherwise sit out its back-off, though its cause may just have been cured.
    const isCurrent = item.phase === 'Deleting' && !forget ? kind.afterRetry(item) : undefined;
    if (isCurrent) await signal(session, item, 'retry');
    return trackerOf(kind, item, action, forget ? () => false : (isCurrent ?? (({ phase }) => phase === 'Deleting')));
  }
  const workflowId = workflowIdOf(kind.name, ref);
  const blank = { kind: kind.name, ...ref, ...NO_STATUS, workflowId, runId: '', createdAt: '' };
  const tracker = trackerOf(kind, item ?? blank, 'absent', () => false);
  const end = life === 'abandoned' && !forget ? { state: 'failed', problem: ABANDONED } : { state: 'done' };
  Object.assign(tracker.progress, end);
  return tracker;
}
