// Volumes have no workflow and no record. They are read from Proxmox, so a new home knows them as well as the old one.
import type { ObjectRef } from '../../core/ids.ts';
import { volumeNameOf } from '../../core/machine/volumes.ts';
import { formatSize } from '../../core/sizes.ts';
import type { NamedCluster } from '../../manifests/cluster-api/cluster.ts';
import type { ProxmoxClients } from '../../proxmox/client/index.ts';
import { machineTag } from '../../proxmox/marks.ts';
import { listVolumes, type ListedVolume } from '../../proxmox/volumes/list.ts';
import { listMachines } from '../../temporal/machines.ts';
import { clustersMeant } from '../clusters/get.ts';
import { InputError } from '../errors.ts';
import type { GetOptions } from '../get.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';

export interface Volume {
  kind: 'volume';
  namespace: string;
  cluster: string;
  /** `MACHINE-DISK`. */
  name: string;
  machine: string;
  /** The disk's `name`, which is its serial number in the guest. */
  disk: string;
  /** `kept` while no machine has it. `message` says why one is `unknown`. */
  state: 'attached' | 'kept' | 'unknown';
  message?: string;
  /** The machine's VM, or the one that keeps it. */
  host: string;
  vmid: number;
  storage: string | null;
  /** Such as `100G`. */
  size: string | null;
}

export async function getVolumes(session: Session, options: GetOptions): Promise<Volume[]> {
  const all = await withProxmox(session, [], (clients) => volumesOf(session, clients, clustersMeant(session, options)));
  const volumes = all.filter(({ name }) => (options.name ?? name) === name);
  if (volumes.length === 0 && options.name !== undefined)
    throw new InputError(`There is no volume ${options.name}. \`slipway get volumes\` lists them.`);
  return volumes;
}

export async function volumesOf(
  session: Session,
  clients: ProxmoxClients,
  clusters: NamedCluster[],
): Promise<Volume[]> {
  const known = (await listMachines(await session.temporal())).map(({ ref }) => ref);
  const lists = clusters.map(async (cluster) => {
    const listed = await listVolumes(await clients.connect(cluster.spec.connection));
    const volumes = listed.flatMap((one) => volumeOf(one, cluster, known) ?? []);
    // During a hand-over both VMs have its marks, and at most one its disk.
    const rank = ({ state, vmid }: Volume): number => (state === 'unknown' ? -vmid : 0);
    return volumes.filter((one) => !volumes.some((other) => isSame(one, other) && rank(other) > rank(one)));
  });
  return (await Promise.all(lists)).flat().sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
}

const isSame = (a: Volume, b: Volume): boolean => a.machine === b.machine && a.disk === b.disk;

/** Undefined if it is another cluster's or namespace's. */
function volumeOf(listed: ListedVolume, { namespace, spec }: NamedCluster, known: ObjectRef[]): Volume | undefined {
  const { name: disk, vm, isKept, unread } = listed;
  // Proxmox has no name for a VM whose host is offline, and a person may have changed one.
  const machine = [...(listed.machine ? [listed.machine] : []), ...known.map(({ name }) => name)].find((name) =>
    listed.isOf(machineTag(spec.name, { namespace, name })),
  );
  if (!machine) return undefined;
  const missing = `VM ${vm.vmid} has its marks, but not its disk. It is being handed over, or someone has detached it in Proxmox.`;
  return {
    ...{ kind: 'volume', namespace, cluster: spec.name, name: volumeNameOf({ machine, name: disk }), machine, disk },
    state: listed.disk ? (isKept ? 'kept' : 'attached') : 'unknown',
    ...(!listed.disk && { message: unread ?? missing }),
    ...vm,
    storage: listed.disk?.storage ?? null,
    size: listed.disk ? formatSize(listed.disk.bytes) : null,
  };
}
