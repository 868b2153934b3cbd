// A cluster's connection is one for all its machines and pools. A new one is tried, and then passed to each.
import pLimit from 'p-limit';
import type { Connection, SecretRef } from '../../core/connection.ts';
import { canonicalJson, digestOf } from '../../core/digest.ts';
import { FILE_SOURCE, workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import type { KubernetesStatus } from '../../core/kubernetes/record.ts';
import type { ClusterSpec } from '../../core/machine/spec.ts';
import type { ListedMachine } from '../../core/machine/status.ts';
import { groupBy } from '../../core/maps.ts';
import type { PoolStatus } from '../../core/pool/record.ts';
import { SIGNALS, type ConnectionChange } from '../../core/signals.ts';
import type { Manifests } from '../../integrations/manifests.ts';
import type { Location, Problem } from '../../manifests/problems.ts';
import { listMachines, specOf } from '../../temporal/machines.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import { connectionFor } from '../grants.ts';
import { fileKinds, KINDS } from '../kinds/index.ts';
import type { Item } from '../kinds/kind.ts';
import { list } from '../lookup.ts';
import { request } from '../requests.ts';
import type { Session } from '../session.ts';

/** A cluster as files, or else its machines, have it. */
export interface ClusterUse {
  namespace: string;
  name: string;
  connection: Connection;
  location: Location;
  machines: ListedMachine[];
}

export interface ClusterChange extends ClusterUse {
  secretsChanged: boolean;
  /** Its endpoints, its trust or the name of its Secret. */
  isNew: boolean;
}

export const fileMachines = async (session: Session): Promise<ListedMachine[]> =>
  (await listMachines(await session.temporal())).filter(({ ref }) => ref.source === FILE_SOURCE);

/** The clusters that the files name, each with the machines that it has. */
export function clustersIn(session: Session, manifests: Manifests, machines: ListedMachine[]): ClusterUse[] {
  const objects = fileKinds.flatMap((kind) =>
    kind.entriesIn(manifests).map((entry) => ({ ...entry, spec: kind.clusterOf(entry.spec) })),
  );
  const uses = new Map<string, ClusterUse & { named: ObjectRef[] }>();
  for (const { ref, spec, location } of [...manifests.clusters, ...objects]) {
    if (!spec) continue;
    const { name, connection } = spec;
    const key = canonicalJson([ref.namespace, name, connection]);
    const use = uses.get(key) ?? { namespace: ref.namespace, name, connection, location, machines: [], named: [] };
    uses.set(key, use).get(key)?.named.push(ref);
  }
  const all = [...uses.values()];
  return all.map(({ named, ...use }) => {
    const before = session.clusters.find(use.namespace, use.name)?.spec.connection;
    const digestBefore = before && digestOf(before);
    const isAmbiguous =
      all.filter(({ namespace, name }) => namespace === use.namespace && name === use.name).length > 1;
    const belongs = ({ ref, status, connection }: ListedMachine): boolean => {
      if (status.cluster !== use.name) return false;
      if (ref.namespace === use.namespace)
        return !isAmbiguous || named.some(({ name }) => [ref.name, status.pool].includes(name));
      // A machine may use the only cluster there is, from a namespace that has none.
      return !!before && connection === digestBefore && !session.clusters.find(ref.namespace, use.name);
    };
    return { ...use, machines: machines.filter(belongs) };
  });
}

/** The clusters whose connection or credentials this apply changes, whether the files name them or only their Secret. */
export async function findClusterChanges(
  session: Session,
  manifests: Manifests,
  changes: (secret: SecretRef) => boolean,
): Promise<ClusterChange[]> {
  const machines = await fileMachines(session);
  const named = clustersIn(session, manifests, machines);
  const covered = new Set(named.flatMap((use) => use.machines));
  const rotates = manifests.secrets.some(
    (secret) => changes(secret) && Object.keys(secret.data).some((key) => key.startsWith('PROXMOX_')),
  );
  const uncovered = machines.filter((machine) => !covered.has(machine));
  const others = rotates ? await usesOf(session, uncovered) : [];
  return [...named, ...others].flatMap((use) => {
    const digest = digestOf(use.connection);
    const before = session.clusters.find(use.namespace, use.name)?.spec.connection;
    const known = [before && digestOf(before), ...use.machines.map(({ connection }) => connection)];
    // Only files bring a new connection. What a machine answers may differ from the list, since either can lag.
    const isNew = named.includes(use) && known.some((one) => one !== undefined && one !== digest);
    const secretsChanged = changes(use.connection.credentials);
    return isNew || secretsChanged ? [{ ...use, isNew, secretsChanged }] : [];
  });
}

/** It asks one machine of each cluster. A connection that was never applied gets no token, and needs no trial. */
async function usesOf(session: Session, machines: ListedMachine[]): Promise<ClusterUse[]> {
  const groups = groupBy(machines, ({ ref, status, connection }) =>
    [ref.namespace, status.cluster, connection].join('/'),
  );
  const uses = await pLimit(CONCURRENCY).map(groups.values(), async (group) => {
    const { name, connection } = await clusterOf(session, group[0]);
    if (!(await connectionFor(session, connection))) return [];
    return { namespace: group[0].ref.namespace, name, connection, location: { file: '', line: 0 }, machines: group };
  });
  return uses.flat();
}

const clusterOf = async (session: Session, machine: ListedMachine): Promise<ClusterSpec> =>
  (await specOf(await session.temporal(), machine)).cluster;

/** Tries each that has machines, with the files' Secrets. `refusal` words a fault. */
export async function tryClusters(
  session: Session,
  { secrets }: Manifests,
  uses: ClusterUse[],
  refusal: (use: ClusterUse, fault: string) => string,
): Promise<{ problems: Problem[]; notes: Problem[] }> {
  const inUse = uses.filter(({ machines }) => machines.length > 0);
  const findings = { problems: [] as Problem[], notes: [] as Problem[] };
  if (inUse.length === 0) return findings;
  // Loaded only here, because the HTTP client is slow to import.
  const [{ withProxmox }, { tryConnection }] = await Promise.all([
    import('../proxmox.ts'),
    import('./try-connection.ts'),
  ]);
  const connectionOf = async (machine: ListedMachine): Promise<Connection> =>
    (await clusterOf(session, machine)).connection;
  await withProxmox(session, secrets, async (clients) => {
    for (const use of inUse) {
      const { fault, notes } = await tryConnection(clients, use.connection, use.machines, connectionOf);
      const about = (message: string): Problem => ({ ...use.location, field: '', message });
      if (fault) findings.problems.push(about(refusal(use, fault)));
      findings.notes.push(...notes.map((note) => about(`An endpoint of cluster ${use.name} was not tried. ${note}`)));
    }
  });
  return findings;
}

/** `told` are the workflows that get a whole spec anyway. */
export async function passOn(session: Session, changes: ClusterChange[], told: Set<string>): Promise<void> {
  // A KubernetesCluster would otherwise give its pools the earlier connection again.
  const owners =
    changes.length > 0
      ? ((await list(session, KINDS.kubernetes, { source: FILE_SOURCE })) as Item<KubernetesStatus>[])
      : [];
  const allPools = changes.length > 0 ? await list(session, KINDS.pools, { source: FILE_SOURCE }) : [];
  for (const { namespace, name, connection, secretsChanged, isNew, machines } of changes) {
    const poolIdOf = ({ ref, status }: ListedMachine): string =>
      workflowIdOf('pool', { ...ref, name: status.pool ?? '' });
    const withMembers = new Set(machines.map(poolIdOf));
    const pools = (allPools as Item<PoolStatus>[]).filter(
      (pool) =>
        withMembers.has(pool.workflowId) ||
        (pool.namespace === namespace && pool.cluster === name && pool.current === 0),
    );
    // Those that are well read a new Secret by themselves, and a pool tells its members.
    const needsIt = (machine: ListedMachine): boolean =>
      machine.status.phase === 'Deleting' ||
      ((isNew || !machine.status.built) &&
        !pools.some((pool) => pool.workflowId === poolIdOf(machine) && pool.reason !== 'WasReset'));
    const change: ConnectionChange = { connection, secretsChanged };
    const others = machines
      .filter(needsIt)
      .map(({ ref, workflowId }) => ({ kind: 'machine' as const, name: ref.name, workflowId }));
    const own = owners.filter(
      (owner) =>
        (owner.namespace === namespace && owner.cluster === name) ||
        pools.some((pool) => pool.owner === owner.workflowId),
    );
    const receivers = [...own, ...pools, ...others].filter(({ workflowId }) => !told.has(workflowId));
    await pLimit(CONCURRENCY).map(receivers, (receiver) => request(session, receiver, SIGNALS.connection, change));
  }
}
