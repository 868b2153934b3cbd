import { FILE_SOURCE } from '../../model/ids.ts';
import type { PoolStatus } from '../../model/pool.ts';
import type { SecretRef } from '../../model/secret.ts';
import { InputError } from '../errors.ts';
import type { GetOptions } from '../get.ts';
import { checkName, KINDS } from '../kinds/index.ts';
import type { Item } from '../kinds/kind.ts';
import { list } from '../lookup.ts';
import type { Session } from '../session.ts';
import { fileMachines } from './changes.ts';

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
  const machines = (await fileMachines(session)).map(({ ref, status }) => ({ ...ref, ...status }));
  const pools = (await list(session, KINDS.pools, { source: FILE_SOURCE })) as Item<PoolStatus>[];
  return wanted.map(({ namespace, spec: { name, connection } }) => {
    const count = (users: { namespace: string; cluster: string }[]): number =>
      users.filter((user) => user.namespace === namespace && user.cluster === name).length;
    const { endpoints, credentials: secret } = connection;
    return { kind: 'cluster', namespace, name, endpoints, secret, machines: count(machines), pools: count(pools) };
  });
}
