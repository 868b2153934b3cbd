// `diff`: what `apply` would change, field by field, and how VMs have drifted. It writes nothing.
import type { FieldChange } from '../../core/machine/field-changes.ts';
import { readDrift } from '../drift.ts';
import { refuseIfAny, unplaced } from '../errors.ts';
import { costing } from '../kinds/field-costs.ts';
import { loadManifests, type ManifestOptions } from '../manifests.ts';
import { changedKeys } from '../secrets.ts';
import type { Session } from '../session.ts';
import { driftChecksOf } from './drift.ts';
import { notesOnMoves } from './origins.ts';
import { Planner, type ObjectPlan } from './plan.ts';
import { findPrunable } from './prune.ts';

/** One object that differs. */
export interface Difference {
  kind: string;
  namespace: string;
  name: string;
  /** What `apply` would report. It deletes only with `prune`. */
  action: 'created' | 'updated' | 'unchanged' | 'deleted';
  /** Set for one that would be deleted only with `unprotect` too. */
  protected?: true;
  /** `old` is what was applied, and `new` what the files say. A Secret's values are left out. */
  changes: FieldChange[];
  /** `old` is what the VM has, or the count that a pool was scaled to, and `new` what was applied. */
  drift: FieldChange[];
  /** Why the VM could not be compared. */
  unread?: string;
}

export interface DiffOptions extends ManifestOptions {
  /** Also refuse what `apply` would with `prune`, and note all that it would leave. */
  prune?: boolean;
}

export async function diff(session: Session, options: DiffOptions): Promise<Difference[]> {
  const manifests = await loadManifests(session, options, 'diff');
  const objects = await new Planner(session, manifests, {}).planAll();
  refuseIfAny(objects.flatMap(({ isForeign, problems }) => (isForeign ? problems : [])));
  for (const note of notesOnMoves(manifests, objects)) options.onNote?.(note);
  const all = new Map(objects.map(differenceOf).map((difference) => [keyOf(difference), difference]));

  const checks = await driftChecksOf(session, objects, ({ applied, entry }) => applied ?? entry.spec);
  const [drifts, prunable] = await Promise.all([
    readDrift(session, manifests.secrets, checks),
    findPrunable(session, manifests, objects, options),
  ]);
  for (const { item, isProtected } of prunable)
    all.set(keyOf(item), { ...blank(item.kind, item, 'deleted'), ...(isProtected && { protected: true }) });
  for (const { machine, fields = [], unread } of drifts) {
    const own = all.get(keyOf({ kind: 'machine', ...machine.ref })) ?? blank('machine', machine.ref, 'unchanged');
    all.set(keyOf(own), { ...own, drift: fields, unread });
    const waiting = machine.status.restartNeeded?.join(', ');
    if (waiting) options.onNote?.(unplaced(`${machine.ref.name} takes its new ${waiting} at its next restart.`));
  }
  const secrets = [...changedKeys(session, manifests.secrets)].flatMap(([id, keys]): Difference[] => {
    const [namespace = '', name = ''] = id.split('/');
    const changes = keys.map((key) => ({ field: `data.${key}`, cost: 'live' as const }));
    const action = session.secrets.readSync({ namespace, name }) ? 'updated' : 'created';
    return keys.length > 0 && !name.includes('_') ? [{ ...blank('secret', { namespace, name }, action), changes }] : [];
  });
  return [...secrets, ...all.values()].filter(
    ({ action, drift, unread }) => action !== 'unchanged' || drift.length > 0 || unread,
  );
}

const keyOf = ({ kind, namespace, name }: Pick<Difference, 'kind' | 'namespace' | 'name'>): string =>
  `${kind}/${namespace}/${name}`;

const blank = (
  kind: string,
  { namespace, name }: { namespace: string; name: string },
  action: Difference['action'],
): Difference => ({
  ...{ kind, namespace, name, action },
  ...{ changes: [], drift: [] },
});

function differenceOf({ kind, entry, existing, scaled = [], fields }: ObjectPlan): Difference {
  // Each checkout has its image at another path, and the checksum says whether that is the same image.
  const changes = fields.filter(({ field }) => !field.endsWith('.imageFileUrl'));
  const action = !existing ? 'created' : changes.length > 0 ? 'updated' : 'unchanged';

  return { ...blank(kind.name, entry.ref, action), changes, drift: costing(scaled, 'live') };
}
