// What must hold before a plan is carried out or shown as a dry run: connections that work, and no address used twice.
import type { Connection } from '../../core/connection.ts';
import { workflowIdOf } from '../../core/ids.ts';
import type { Manifests } from '../../integrations/manifests.ts';
import type { Problem } from '../../manifests/problems.ts';
import { findSharedAddresses } from '../../temporal/addresses.ts';
import { findClusterChanges, tryClusters, type ClusterChange, type ClusterUse } from '../clusters/changes.ts';
import type { Assessed } from '../delete-guards.ts';
import { refuseIfAny } from '../errors.ts';
import { KINDS } from '../kinds/index.ts';
import type { LoadedManifests, ManifestOptions } from '../manifests.ts';
import type { Session } from '../session.ts';
import { checkBootstrapData } from './bootstrap-data.ts';
import { notesOnMoves } from './origins.ts';
import { isBuilt, Planner, type ObjectPlan, type PlannerOptions } from './plan.ts';
import { findPrunable } from './prune.ts';

export interface CheckedPlan {
  planner: Planner;
  objects: ObjectPlan[];
  clusterChanges: ClusterChange[];
  /** What `--prune` finds, protected or not. */
  prunable: Assessed[];
}

type Options = PlannerOptions & ManifestOptions & { prune?: boolean };

/** Makes the plan, and throws all the problems that it has. */
export async function checkedPlan(
  session: Session,
  manifests: LoadedManifests,
  options: Options,
): Promise<CheckedPlan> {
  const { offline, onNote } = options;
  const mayBeOutdated = options.adopt && !offline && manifests.machines.length > 0;
  const outdated = mayBeOutdated ? await (await import('./outdated.ts')).findOutdated(session, manifests) : undefined;
  const surveyPool: PlannerOptions['surveyPool'] = async (pool) =>
    (await import('./outdated.ts')).surveyFromHere(session, manifests, pool);
  const planner = new Planner(session, manifests, { ...options, outdated, surveyPool });
  const clusterChanges = offline
    ? []
    : await findClusterChanges(session, manifests, (secret) => planner.changes(secret));
  const all = await planner.planAll();
  // The files that cure a stuck deletion also hold what is being deleted.
  const isCured = ({ kind, entry, existing }: ObjectPlan): boolean =>
    existing?.phase === 'Deleting' &&
    clusterChanges.some(
      ({ namespace, name }) => namespace === entry.ref.namespace && name === kind.clusterOf(entry.spec)?.name,
    );
  const objects = all.filter((one) => !isCured(one));
  const trial = await tryClusters(session, manifests, clusterChanges, refuseConnection);
  const data = checkBootstrapData(session, manifests, objects, planner, options);
  refuseIfAny([...trial.problems, ...data.problems, ...objects.flatMap(({ problems }) => problems)]);
  if (manifests.kubernetes.length > 0)
    refuseIfAny(await (await import('../kubernetes/keys.ts')).checkKeys(session, manifests, objects, offline));
  if (!offline) refuseIfAny(await sharedAddresses(session, manifests, takingAddresses(manifests, objects)));
  const notes = [
    ...trial.notes,
    ...data.notes,
    ...notesOnMoves(manifests, objects),
    ...all.filter(isCured).flatMap(({ problems }) => problems),
    ...objects.flatMap(({ notes }) => notes),
    ...(await takeovers(session, manifests, objects, options)),
  ];
  for (const note of notes) onNote?.(note);
  const prunable = options.prune && !offline ? await findPrunable(session, manifests, all, options) : [];
  return { planner, objects, clusterChanges, prunable };
}

/** A plain `apply` leaves it to each machine to say whose VM it has found, and so need not ask Proxmox. */
async function takeovers(
  session: Session,
  manifests: Manifests,
  objects: ObjectPlan[],
  options: Options,
): Promise<Problem[]> {
  const isSettled = (one: ObjectPlan): boolean =>
    one.kind === KINDS.machines
      ? isBuilt(one)
      : !!one.existing && !one.retries && one.existing.reason !== 'AlreadyExists';
  if (!(options.adopt || options.findPoolVms) || objects.every(isSettled)) return [];
  const settled = new Set(objects.filter(isSettled).map(({ kind, entry }) => workflowIdOf(kind.name, entry.ref)));
  return (await import('./takeovers.ts')).notesOnTakeovers(session, manifests, settled, options);
}

/** Two built machines that share an address already must still take a new token. */
function takingAddresses({ machines }: Manifests, objects: ObjectPlan[]): Manifests['machines'] {
  const changesNetwork = ({ changesVm, fields }: ObjectPlan): boolean =>
    !!changesVm && fields.some(({ field }) => /\.(bridge|tag)$/.test(field));
  const open = new Set(
    objects.filter((one) => !isBuilt(one) || one.retries || changesNetwork(one)).map(({ entry }) => entry),
  );
  return machines.filter((entry) => open.has(entry));
}

export async function sharedAddresses(
  session: Session,
  { secrets }: Manifests,
  machines: Manifests['machines'],
): Promise<Problem[]> {
  const clusterIdOf = async (connection: Connection): Promise<string | undefined> =>
    (await import('../proxmox.ts')).withProxmox(session, secrets, async (clients) =>
      (await clients.connect(connection)).clusterId().catch(() => undefined),
    );
  const shared = await findSharedAddresses(await session.temporal(), machines, clusterIdOf);
  return shared.map(({ wanted, field, message }) => ({ ...wanted.location, field, message }));
}

const refuseConnection = ({ name, machines }: ClusterUse, fault: string): string =>
  `Cluster ${name} has machines (${machines.length}), and its new connection does not lead to them, so nothing is ` +
  `stored. ${fault} If these files are for another cluster, give it and its Secret other names, or another namespace.`;
