import type { HostStorage } from '../../core/scheduler/inventory.ts';
import { applySettings } from '../../core/scheduler/settings.ts';
import { Usage } from '../../core/scheduler/usage.ts';
import { GiB, MiB } from '../../core/sizes.ts';
import { readInventory } from '../../proxmox/hosts/inventory.ts';
import { siteOf } from '../../proxmox/hosts/place.ts';
import { readPromisedDisks } from '../../proxmox/hosts/promised-disks.ts';
import { mayBeHolder } from '../../proxmox/volumes/marks.ts';
import { listMachines } from '../../temporal/machines.ts';
import { readMaintenance, type KnownMaintenance } from '../../temporal/maintenance.ts';
import { readCordons } from '../../temporal/records.ts';
import { clustersMeant } from '../clusters/get.ts';
import { InputError } from '../errors.ts';
import type { GetOptions } from '../get.ts';
import { progressOf, type MaintenanceProgress } from '../maintenance/follow.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';

/** A host of a cluster that was applied from a file. */
export interface Host {
  kind: 'host';
  namespace: string;
  cluster: string;
  name: string;
  state: 'online' | 'maintenance' | 'offline' | 'unavailable';
  /** Why it is unavailable. */
  message?: string;
  cordoned: boolean;
  /** Set from when a maintenance cordons it until its machines are back. */
  maintenance?: Pick<MaintenanceProgress, 'phase' | 'reason' | 'message'>;
  /** In threads. Both are 0 where the host cannot be read. */
  cpus: number;
  memoryMiB: number;
  /** What its guests have been given, as the scheduler counts it. */
  promised: { cpus: number; memoryMiB: number };
  /** The active ones that take disks. A shared one has the same figures on each host. */
  storages: DiskStorage[];
  /** Ours, of every source. Those of other namespaces are `NAMESPACE/NAME`. */
  machines: string[];
  /** How many other guests the token sees there, templates and the holders of volumes aside. */
  otherGuests: number;
}

export interface DiskStorage {
  name: string;
  type: string;
  shared: boolean;
  sizeGiB: number;
  freeGiB: number;
  /** The whole sizes of its disks. Null if they could not be listed. */
  promisedGiB: number | null;
  /** The cluster's `slipway/disk-overcommit`: new disks may bring `promisedGiB` to this many times its size. */
  overcommit: number | false;
}

export async function getHosts(session: Session, options: GetOptions): Promise<Host[]> {
  const clusters = clustersMeant(session, options);
  const temporal = await session.temporal();
  const machines = await listMachines(temporal);
  const lists = await withProxmox(session, [], (clients) =>
    Promise.all(
      clusters.map(async ({ namespace, spec, settings = {}, annotations }) => {
        const api = await clients.connect(spec.connection);
        const [inventory, clusterId] = await Promise.all([readInventory(api), api.clusterId()]);
        const site = await siteOf(api);
        const [cordons, last] = await Promise.all([readCordons(temporal, site), readMaintenance(temporal, site)]);
        await readPromisedDisks(api, inventory);
        const ratio = annotations.diskOvercommit ?? applySettings({}, settings).settings.diskOvercommit;
        const usage = new Usage(inventory, []);
        const ours = machines.filter(({ vm, status }) =>
          vm ? vm.clusterId === clusterId : status.cluster === spec.name,
        );
        return usage.hosts.map((host): Host => {
          const { name, cpus, memoryBytes, unavailable, maintenance } = host;
          const here = ours.filter(({ status }) => status.host === name);
          const others = inventory.guests.filter(
            ({ host, vmid, template }) =>
              host === name && !template && !mayBeHolder({ vmid }) && !here.some(({ status }) => status.vmid === vmid),
          );
          const state = stateOf(unavailable, maintenance);
          return {
            kind: 'host',
            namespace,
            cluster: spec.name,
            name,
            state,
            message: state === 'unavailable' ? unavailable : undefined,
            maintenance: last && maintenanceOf(session, last, name, cordons),
            ...{ cordoned: cordons.includes(name), cpus, memoryMiB: Math.floor(memoryBytes / MiB) },
            promised: { cpus: usage.on(name).cpus, memoryMiB: Math.ceil(usage.on(name).memoryBytes / MiB) },
            storages: host.storages
              .filter(({ active, content }) => active && content.includes('images'))
              .map((storage) => describeStorage(storage, usage.promisedBytes(host, storage), ratio)),
            machines: here
              .map(({ ref }) => (ref.namespace === namespace ? ref.name : `${ref.namespace}/${ref.name}`))
              .sort(),
            otherGuests: others.length,
          };
        });
      }),
    ),
  );
  const hosts = lists.flat().filter(({ name }) => (options.name ?? name) === name);
  if (hosts.length === 0 && options.name !== undefined)
    throw new InputError(`There is no host ${options.name}. \`slipway get hosts\` lists them.`);
  return hosts;
}

function maintenanceOf(session: Session, last: KnownMaintenance, host: string, cordons: string[]): Host['maintenance'] {
  if (last.status.turn?.host !== host || !(last.isRunning || cordons.includes(host))) return undefined;
  const { phase, reason, message } = progressOf(session, last);
  return { phase, reason, message };
}

function describeStorage(storage: HostStorage, promisedBytes: number, ratio: number | false): DiskStorage {
  const { name, type, shared, totalBytes, availableBytes, whyUnlisted } = storage;
  const gibibytes = (bytes: number): number => Math.round((bytes / GiB) * 10) / 10;
  return {
    ...{ name, type, shared, sizeGiB: gibibytes(totalBytes), freeGiB: gibibytes(availableBytes) },
    promisedGiB: whyUnlisted === undefined ? gibibytes(promisedBytes) : null,
    overcommit: ratio,
  };
}

function stateOf(unavailable?: string, maintenance?: boolean): Host['state'] {
  if (!unavailable) return maintenance ? 'maintenance' : 'online';
  return /^it is (offline|unknown)$/.test(unavailable) ? 'offline' : 'unavailable';
}
