// `apply --prune`: what a set, or these files, once held and no longer do.
import pLimit from 'p-limit';
import { FILE_SOURCE, workflowIdOf } from '../../core/ids.ts';
import type { Origin } from '../../core/memo.ts';
import { someOf } from '../../core/words.ts';
import type { Problem } from '../../manifests/problems.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import { assess, refusedAsProtected, type Assessed } from '../delete-guards.ts';
import { deleteOne } from '../delete.ts';
import { InputError, unplaced } from '../errors.ts';
import type { Tracker } from '../follow.ts';
import { nameOf } from '../kinds/index.ts';
import type { FileKind, Item } from '../kinds/kind.ts';
import { listWithMemos, look, recordOf } from '../lookup.ts';
import type { LoadedManifests } from '../manifests.ts';
import type { Session } from '../session.ts';
import { groupNames, originIn, originOf, PRUNED_KINDS, scopeOf, type Applied } from './origins.ts';

/** An object that exists, and is not in the files. */
interface Absent {
  kind: FileKind;
  item: Item;
  memo?: Record<string, unknown>;
}

/** Without `prune` it is only asked what there would be: it refuses nothing, and explains only the likely cases. */
export async function findPrunable(
  session: Session,
  manifests: LoadedManifests,
  objects: Applied[],
  { prune, onNote }: { prune?: boolean; onNote?: (note: Problem) => void },
): Promise<Assessed[]> {
  const given = [...manifests.origins.values()].filter(({ set, path }) => set ?? path);
  if (given.length === 0 && prune) onNote?.(unplaced(NO_PATH));
  if (given.length === 0) return [];
  const scopes = new Set(given.map(scopeOf));
  const isOurs = ({ memo }: Pick<Absent, 'memo'>): boolean => scopes.has(scopeOf(originIn(memo)));
  const absent = await findAbsent(session, manifests);
  const listed = await pLimit(CONCURRENCY).map(absent.filter(isOurs), async ({ kind, item }) => {
    // Once it has answered, it has also heard of any set or file that it has just moved to.
    await recordOf(session, item);
    const lookup = await look(session, kind, item);
    return lookup.life === 'running' && isOurs(lookup) ? [{ kind, ...lookup }] : [];
  });

  const held = objects.flatMap((object) => originOf(manifests, object) ?? []);
  const dropped = listed.flat().filter(({ memo }) => !isCutShort(originIn(memo), given, held));
  const others = absent.filter((one) => !isOurs(one) && (prune || isRelated(originIn(one.memo), manifests)));
  const spared = [
    ...listed.flat().flatMap((one): [string, Item][] => (dropped.includes(one) ? [] : [[CUT_SHORT, one.item]])),
    ...others.flatMap(({ item, memo }) => whyNotOurs(item, originIn(memo), manifests, objects)),
  ];
  for (const [why, names] of groupNames(spared))
    onNote?.(unplaced(`${names} ${names.includes(',') ? 'are' : 'is'} not pruned: ${why}`));

  const doubt = doubtAboutSet(manifests, objects, dropped);
  if (doubt && prune) throw new InputError(doubt);
  if (doubt) onNote?.(unplaced(doubt));
  return doubt ? [] : assess(session, dropped);
}

const NO_PATH = 'Nothing is pruned, since standard input and text have no path to be known by. Name a set with --set.';
const CUT_SHORT = 'the file now holds no machine at all, and may be cut short. Delete by name what is to go.';

/** What belongs to a pool or a cluster comes and goes with that. */
async function findAbsent(session: Session, manifests: LoadedManifests): Promise<Absent[]> {
  const lists = PRUNED_KINDS.map(async (kind) => {
    const inFiles = new Set(kind.entriesIn(manifests).map(({ ref }) => workflowIdOf(kind.name, ref)));
    const all = await listWithMemos(session, kind, { source: FILE_SOURCE });
    return all.flatMap(({ item, memo }) =>
      inFiles.has(item.workflowId) || kind.ownerOf(item) ? [] : [{ kind, item, memo }],
    );
  });
  return (await Promise.all(lists)).flat();
}

/** A file that holds no machine is more likely cut short than meant. `held` has the origin of each object in the files. */
function isCutShort(origin: Origin | undefined, given: Origin[], held: Origin[]): boolean {
  const isItsFile = ({ path, file }: Origin): boolean => path === origin?.path && file === origin?.file;
  return held.length === 0 || (given.some(isItsFile) && !held.some(isItsFile));
}

/** Files that share nothing with a set are more likely given the wrong name than meant to replace all of it. */
function doubtAboutSet({ set }: LoadedManifests, objects: Applied[], dropped: Absent[]): string | undefined {
  const isOfSet = (origin?: Origin): boolean => origin?.set === set || origin?.formerSet === set;
  if (!set || dropped.length === 0 || objects.some(({ memo }) => isOfSet(originIn(memo)))) return undefined;
  const names = someOf(
    dropped.map(({ item }) => nameOf(item)),
    5,
  );
  return (
    `The files hold nothing of the set ${set}, so --prune is refused: it would delete all of the set (${names}). ` +
    'Check the name after --set. If the files are to take its place, apply them once without --prune.'
  );
}

const splitPath = (path = ''): string[] => /^(.*)[\\/]([^\\/]*)$/.exec(path)?.slice(1) ?? [];

/** Whether it seems to be from another checkout of the files, or from a file that has left their folder. */
function isRelated(origin: Origin | undefined, { set, origins, folders }: LoadedManifests): boolean {
  const [folder = '', name = origin?.file] = splitPath(origin?.path);
  const hasNamesake = [...origins.values()].some(({ path, file }) => name && name === (file ?? splitPath(path)[1]));
  return hasNamesake || folders.includes(folder) || (set !== undefined && origin?.formerSet === set);
}

/** Says nothing of another namespace, or of another set where a set is given. */
function whyNotOurs(
  item: Item,
  origin: Origin | undefined,
  { set, namespace }: LoadedManifests,
  objects: Applied[],
): [string, Item][] {
  const isNear = item.namespace === namespace || objects.some(({ entry }) => entry.ref.namespace === item.namespace);
  const sharesSet = objects.some(({ memo }) => originIn(memo)?.set === origin?.set);
  if (!isNear || (set && origin?.set && origin.set !== set && !sharesSet)) return [];
  const within = origin && origin.namespace !== namespace ? ` -n ${origin.namespace}` : '';
  if (origin?.set)
    return [[`last applied with --set ${origin.set}${within}, which this command does not compare with.`, item]];
  const cure = set ? '' : ' With --set NAME on every apply, any checkout can prune.';
  const from = origin?.path ? `from ${origin.path}${within && ` with${within}`}` : 'with no set or path';
  return [[`last applied ${from}. Delete by name what is to go.${cure}`, item]];
}

export function prune(session: Session, doomed: Assessed[], unprotect: boolean): Promise<Tracker[]> {
  return pLimit(CONCURRENCY).map(doomed, async (one): Promise<Tracker> => {
    const { kind, item, cluster, isProtected } = one;
    if (isProtected && !unprotect) {
      const progress = refusedAsProtected(one, 'so it was not pruned. Add --unprotect to destroy it.');
      return { kind, progress };
    }
    const request = { forget: false, ...(unprotect && { unprotect }) };
    const tracker = await deleteOne(session, { kind, ref: item, life: 'running', item }, request);
    return { ...tracker, progress: { ...tracker.progress, cluster }, goal: 'gone' };
  });
}
