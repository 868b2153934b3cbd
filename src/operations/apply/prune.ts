// `apply --prune`: what these files once held, and no longer do.
import pLimit from 'p-limit';
import { canonicalJson } from '../../core/digest.ts';
import { FILE_SOURCE, workflowIdOf } from '../../core/ids.ts';
import { ORIGIN_MEMO, type Origin } from '../../core/memo.ts';
import { SIGNALS } from '../../core/signals.ts';
import type { Entry } from '../../manifests/index.ts';
import { CONCURRENCY, signalIfRunning } from '../../temporal/workflows.ts';
import { assess, refusedAsProtected, type Assessed } from '../delete-guards.ts';
import { deleteOne } from '../delete.ts';
import { unplaced } from '../errors.ts';
import type { Tracker } from '../follow.ts';
import { KINDS, nameOf } from '../kinds/index.ts';
import type { FileKind } from '../kinds/kind.ts';
import { listWithMemos, look, recordOf } from '../lookup.ts';
import type { LoadedManifests, ManifestOptions } from '../manifests.ts';
import type { Session } from '../session.ts';
import type { ObjectPlan } from './plan.ts';

const PRUNED_KINDS: FileKind[] = [KINDS.machines, KINDS.pools, KINDS.kubernetes];

export const originOf = (
  { origins }: LoadedManifests,
  kind: FileKind,
  { location }: Entry<unknown>,
): Origin | undefined => (PRUNED_KINDS.includes(kind) ? origins.get(location.file) : undefined);

/** An object that has moved to another file, or has come as text, is no longer its old file's to prune. */
export async function updateOrigin(session: Session, manifests: LoadedManifests, planned: ObjectPlan): Promise<void> {
  const { kind, entry, existing, memo } = planned;
  const origin = originOf(manifests, kind, entry) ?? null;
  if (existing && canonicalJson(memo?.[ORIGIN_MEMO] ?? null) !== canonicalJson(origin))
    await signalIfRunning(await session.temporal(), existing.workflowId, SIGNALS.origin.name, origin);
}

export async function findPrunable(
  session: Session,
  manifests: LoadedManifests,
  { onNote }: ManifestOptions,
): Promise<Assessed[]> {
  const entries = PRUNED_KINDS.flatMap((kind) => kind.entriesIn(manifests).map((entry) => ({ kind, entry })));
  const inFiles = new Set(entries.map(({ kind, entry }) => workflowIdOf(kind.name, entry.ref)));
  const given = new Set([...manifests.origins.values()].map(canonicalJson));
  // A file that holds no machine is more likely cut short than meant.
  const trusted = new Set(entries.map(({ kind, entry }) => canonicalJson(originOf(manifests, kind, entry) ?? '')));
  if (given.size === 0)
    onNote?.(unplaced('Nothing is pruned, since standard input and text have no path to be known by.'));

  const isFromThese = (memo: Record<string, unknown> = {}): boolean => given.has(canonicalJson(memo[ORIGIN_MEMO]));
  const lists = PRUNED_KINDS.map(async (kind) =>
    (await listWithMemos(session, kind, { source: FILE_SOURCE })).flatMap(({ item, memo }) =>
      isFromThese(memo) ? [{ kind, item }] : [],
    ),
  );
  const dropped = (await Promise.all(lists)).flat().filter(({ item }) => !inFiles.has(item.workflowId));
  const doomed = await pLimit(CONCURRENCY).map(dropped, async ({ kind, item: listed }) => {
    // Once it has answered, it has also heard of any file that it has just moved to.
    await recordOf(session, listed);
    const lookup = await look(session, kind, listed);
    if (lookup.life !== 'running' || !isFromThese(lookup.memo)) return [];
    if (trusted.has(canonicalJson(lookup.memo?.[ORIGIN_MEMO]))) return [{ kind, ...lookup }];
    onNote?.(
      unplaced(`${nameOf(listed)} is not pruned, since its file now holds no machine at all. Delete it by name.`),
    );
    return [];
  });
  return assess(session, doomed.flat());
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
