import type { Backup } from '../../core/kubernetes/backups.ts';
import type { BackupOrder, ClusterHome } from '../../core/kubernetes/home.ts';
import type { ClusterName } from '../../core/kubernetes/node.ts';
import { serversPoolOf } from '../../core/kubernetes/spec.ts';
import { ordinalOf } from '../../core/pool/names.ts';
import { ReasonError } from '../../core/reasons.ts';
import { Servers } from './servers.ts';

/** From the server at one of these addresses that knows most. */
export async function takeBackup(
  home: ClusterHome,
  cluster: ClusterName,
  addresses: string[],
  order: BackupOrder,
): Promise<Backup> {
  const servers = new Servers(home.keysOf(cluster));
  if (addresses.length === 0)
    throw new ReasonError(
      'BackupFailed',
      `kubernetes/${cluster.name} has no server with an address, so there is nothing to back up. \`slipway describe kubernetes/${cluster.name}\` says why.`,
    );
  const [source] = await servers.probeEtcd(addresses);
  if (!source)
    throw new ReasonError(
      'BackupFailed',
      `etcd does not answer at ${addresses.join(', ')}. Check that this computer reaches the servers' port 2379.`,
    );
  const seats = await servers.listSeats(source.address).catch(({ message }: Error) => {
    throw new ReasonError('BackupFailed', `etcd does not list its members (${message}). Try again.`);
  });
  const lastServer = Math.max(0, ...seats.map(({ name }) => ordinalOf(serversPoolOf(cluster.name), name) ?? 0));
  return home.saveBackup(cluster, servers.snapshot(source.address), { ...order, lastServer });
}
