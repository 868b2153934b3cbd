import pLimit from 'p-limit';
import type { Manifests } from '../planners/from-files.ts';
import { workflowIdOf, type ObjectRef } from '../model/ids.ts';
import type { SecretRef } from '../model/secret.ts';
import { refuseIfAny, unplaced } from './errors.ts';
import { follow, targetOf, type Progress, type Target, type WaitOptions } from './follow.ts';
import { fileKinds, parseName } from './kinds/index.ts';
import type { Item, Kind } from './kinds/kind.ts';
import { ABANDONED, CONCURRENCY, list, look, NO_STATUS, type Sighting } from './lookup.ts';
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

type Doomed = Named & Sighting;

/** Deletes the objects and waits until they are gone; then removes the stored secrets that nothing needs any more. */
export async function remove(session: Session, options: DeleteOptions): Promise<Progress[]> {
  const { files, names = [], namespace, forget = false } = options;
  const named = names.map((name) => parseName(name, namespace));
  // Loaded only here, because parsing manifests takes libraries that are slow to import.
  const manifests =
    files && (await (await import('./manifests.ts')).loadManifests(session, { ...options, files }, 'delete'));
  const doomed = await lookAtAll(session, [...named, ...(manifests ? namedIn(manifests) : [])]);

  const running = doomed.flatMap(({ life, item }) => (life === 'running' ? [item] : []));
  if (running.length > 0 && options.confirm && !(await options.confirm(running))) return [];
  const targets = await pLimit(CONCURRENCY).map(doomed, (one) => deleteOne(session, one, forget));
  const progress = await follow(session, targets, 'gone', options);

  const gone = targets.filter(({ progress }) => progress.state === 'done');
  const own = gone.flatMap(({ kind, progress }) => kind.ownSecrets(progress.item));
  await removeSecrets(session, own);
  if (manifests && gone.length === targets.length) {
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

async function lookAtAll(session: Session, named: Named[]): Promise<Doomed[]> {
  const distinct = new Map(named.map((one) => [workflowIdOf(one.kind.name, one.ref), one]));
  const doomed = await pLimit(CONCURRENCY).map(distinct.values(), async ({ kind, ref }) => ({
    kind,
    ref,
    ...(await look(session, kind, ref)),
  }));
  const missing = new Set(doomed.filter(({ life }) => life !== 'running').map(({ kind }) => kind));
  const listed = (await Promise.all([...missing].map((kind) => list(session, kind)))).flat();
  const objections = doomed.flatMap(({ kind, ref, life, item }) => {
    const isNamesake = (other: Item): boolean =>
      other.kind === kind.name && other.namespace === ref.namespace && other.name === ref.name;
    const holders = life === 'running' ? [item] : listed.filter((one) => one.source !== ref.source && isNamesake(one));
    return holders.flatMap((holder) => ownedElsewhere(kind, holder) ?? []);
  });
  refuseIfAny(objections.map(unplaced));
  return doomed;
}

async function deleteOne(session: Session, { kind, ref, life, item }: Doomed, forget: boolean): Promise<Target> {
  const action = forget ? 'forgotten' : 'deleted';
  if (life === 'running') {
    await signal(session, item, 'delete', { forget });
    // A deletion that is stuck would otherwise sit out its back-off, though its cause may just have been cured.
    const isCurrent = item.phase === 'Deleting' && !forget ? kind.afterRetry(item) : undefined;
    if (isCurrent) await signal(session, item, 'retry');
    return targetOf(kind, item, action, forget ? () => false : (isCurrent ?? (({ phase }) => phase === 'Deleting')));
  }
  const workflowId = workflowIdOf(kind.name, ref);
  const blank = { kind: kind.name, ...ref, ...NO_STATUS, workflowId, runId: '', createdAt: '' };
  const target = targetOf(kind, item ?? blank, 'absent', () => false);
  const end = life === 'abandoned' && !forget ? { state: 'failed', problem: ABANDONED } : { state: 'done' };
  Object.assign(target.progress, end);
  return target;
}
