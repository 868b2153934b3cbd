import type { SecretRef } from '../../core/connection.ts';
import { FILE_SOURCE } from '../../core/ids.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import type { PoolStatus } from '../../core/pool/record.ts';
import type { NamedCluster } from '../../manifests/cluster-api/cluster.ts';
import { InputError } from '../errors.ts';
import type { GetOptions } from '../get.ts';
import { checkName, KINDS } from '../kinds/index.ts';
import type { Item } from '../kinds/kind.ts';
import { list } from '../lookup.ts';
import type { Session } from '../session.ts';

/** A ProxmoxCluster that was applied from a file. */
export interface Cluster {
  kind: 'cluster';
  namespace: string;
  name: string;
  endpoints: string[];
  /** The Secret with its credentials. */
  secret: SecretRef;
  /** How many it has in its namespace. */
  machines: number;
  pools: number;
}

export async function getClusters(session: Session, options: GetOptions): Promise<Cluster[]> {
  const namespace = checkName(options.namespace ?? 'default', 'namespace');
  const wanted = session.clusters
    .list()
    .filter((cluster) => options.allNamespaces || cluster.namespace === namespace)
    .filter(({ spec }) => (options.name ?? spec.name) === spec.name);
  if (wanted.length === 0 && options.name !== undefined && !options.allNamespaces) {
    throw new InputError(`There is no cluster ${options.name} in namespace ${namespace}. Apply its ProxmoxCluster.`);
  }
  if (wanted.length === 0) return [];
  const users = await clusterUsers(session);
  return wanted.map(({ namespace, spec: { name, connection } }) => {
    const count = (kind: string): number =>
      users.filter((user) => user.kind === kind && user.namespace === namespace && user.cluster === name).length;
    const { endpoints, credentials: secret } = connection;
    return { kind: 'cluster', namespace, name, endpoints, secret, machines: count('machine'), pools: count('pool') };
  });
}

/** The machines, pools and KubernetesClusters that came from files. */
export async function clusterUsers(session: Session): Promise<Item<MachineStatus | PoolStatus>[]> {
  const lists = [KINDS.machines, KINDS.pools, KINDS.kubernetes].map((kind) =>
    list(session, kind, { source: FILE_SOURCE }),
  );
  return (await Promise.all(lists)).flat() as Item<MachineStatus | PoolStatus>[];
}

export interface ClusterOptions {
  /** It may be left out where the namespace has only one. */
  cluster?: string;
  namespace?: string;
}

/** Those of the namespace, or the one that is named. There is at least one. */
export function clustersFor(session: Session, { cluster, namespace = 'default' }: ClusterOptions): NamedCluster[] {
  const known = session.clusters.list().filter((one) => one.namespace === checkName(namespace, 'namespace'));
  const wanted = known.filter(({ spec }) => (cluster ?? spec.name) === spec.name);
  if (wanted.length > 0) return wanted;
  const others =
    known.length > 0 ? `It has ${known.map(({ spec }) => spec.name).join(', ')}.` : 'Apply its ProxmoxCluster.';
  throw new InputError(
    `There is no cluster ${cluster === undefined ? '' : `${cluster} `}in namespace ${namespace}. ${others}`,
  );
}

/** Those whose hosts or volumes `get` lists. */
export const clustersMeant = (session: Session, options: GetOptions): NamedCluster[] =>
  options.allNamespaces
    ? session.clusters.list().filter(({ spec }) => (options.cluster ?? spec.name) === spec.name)
    : clustersFor(session, options);

export function chooseCluster(session: Session, options: ClusterOptions): NamedCluster {
  const [only, ...more] = clustersFor(session, options) as [NamedCluster, ...NamedCluster[]];
  if (more.length === 0) return only;
  throw new InputError(
    `Say which cluster, with --cluster: ${[only, ...more].map(({ spec }) => spec.name).join(' or ')}.`,
  );
}

export interface ClusterEndpoint {
  namespace: string;
  name: string;
  endpoint: string;
}

/** The first endpoint of each cluster that was applied, by which a question tells a person which one it is about. */
export const getEndpoints = ({ clusters }: Session): ClusterEndpoint[] =>
  clusters
    .list()
    .flatMap(({ namespace, spec }) =>
      spec.connection.endpoints.slice(0, 1).map((endpoint) => ({ namespace, name: spec.name, endpoint })),
    );
