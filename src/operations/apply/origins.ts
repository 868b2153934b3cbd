// Where each machine, pool and Kubernetes cluster was last applied from: a set, or else a file's path.
import { canonicalJson } from '../../core/digest.ts';
import { getOrAdd } from '../../core/maps.ts';
import { ORIGIN_MEMO, originSchema, type Origin } from '../../core/memo.ts';
import { SIGNALS } from '../../core/signals.ts';
import { someOf } from '../../core/words.ts';
import type { Entry } from '../../manifests/index.ts';
import type { Problem } from '../../manifests/problems.ts';
import { signalIfRunning } from '../../temporal/workflows.ts';
import { unplaced } from '../errors.ts';
import { KINDS, nameOf } from '../kinds/index.ts';
import type { FileKind, Item } from '../kinds/kind.ts';
import type { LoadedManifests } from '../manifests.ts';
import type { Session } from '../session.ts';

export const PRUNED_KINDS: FileKind[] = [KINDS.machines, KINDS.pools, KINDS.kubernetes];

/** An object of the files, with what is known of its workflow. */
export interface Applied {
  kind: FileKind;
  entry: Entry<unknown>;
  existing?: Item;
  memo?: Record<string, unknown>;
}

export const originIn = (memo: Record<string, unknown> = {}): Origin | undefined =>
  originSchema.safeParse(memo[ORIGIN_MEMO]).data;

export const originOf = ({ origins }: LoadedManifests, { kind, entry }: Applied): Origin | undefined =>
  PRUNED_KINDS.includes(kind) ? origins.get(entry.location.file) : undefined;

/** Equal for the objects that one `--prune` compares. */
export const scopeOf = ({ set, path, namespace }: Partial<Origin> = {}): string =>
  canonicalJson({ set, path, namespace });

/** An object that has moved to another set or file, or has come as text, is no longer its old one's to prune. */
export async function updateOrigin(session: Session, manifests: LoadedManifests, applied: Applied): Promise<void> {
  const [old, given] = [originIn(applied.memo), originOf(manifests, applied)];
  if (!applied.existing || !given) return;
  const formerSet = old?.set && old.set !== given.set ? old.set : old?.formerSet;
  const origin = { ...given, formerSet };
  if (canonicalJson(old ?? { namespace: given.namespace }) !== canonicalJson(origin))
    await signalIfRunning(await session.temporal(), applied.existing.workflowId, SIGNALS.origin.name, origin);
}

/** A mistyped or forgotten `--set` shows here. */
export function notesOnMoves(manifests: LoadedManifests, objects: Applied[]): Problem[] {
  const { set } = manifests;
  const leaving = objects.flatMap((object): [string, Item][] => {
    const old = originIn(object.memo)?.set;
    return object.existing && old && old !== set && originOf(manifests, object) ? [[old, object.existing]] : [];
  });
  const where = set ? `and into ${set}` : 'since no --set is given';
  return groupNames(leaving).map(([old, names]) =>
    unplaced(`Applying takes ${names} out of the set ${old}, ${where}.`),
  );
}

const NAMES_SHOWN = 5;

export function groupNames(items: [key: string, item: Item][]): [key: string, names: string][] {
  const groups = new Map<string, string[]>();
  for (const [key, item] of items) getOrAdd(groups, key, () => []).push(nameOf(item));
  return [...groups].map(([key, names]) => [key, someOf(names, NAMES_SHOWN)]);
}
