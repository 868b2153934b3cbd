import pLimit from 'p-limit';
import { ReasonError } from '../../core/reasons.ts';
import {
  OWN_STORAGE,
  type Guest,
  type Host,
  type HostStorage,
  type Inventory,
} from '../../core/scheduler/inventory.ts';
import { parseProperties } from '../client/encoding.ts';
import { ignoring } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { GuestEntry, NodeEntry, StorageEntry } from '../client/replies.ts';
import { isMachineTag } from '../marks.ts';

/** Any other storage, such as one for backups, is left asleep. */
const CONTENT = ['images', 'iso', 'import'];
const SETTINGS_MAX_AGE_MS = 10_000;
/** All these calls may go through one host's proxy, which resets connections when it has hundreds. */
const HOSTS_AT_ONCE = 32;

/** A host that cannot be read is marked as such, and keeps no other from being used. */
export async function readInventory(api: ProxmoxApi, { pci = false, allStorages = false } = {}): Promise<Inventory> {
  const [nodes, inMaintenance, guests, next, options, mappings] = await Promise.all([
    api.nodes(),
    api.hostsInMaintenance(),
    api.freshGuests(),
    api.nextId(),
    api.recently('options', SETTINGS_MAX_AGE_MS, () => api.datacenterOptions()),
    pci ? api.pciMappings() : undefined,
  ]);
  const hosts = await pLimit(HOSTS_AT_ONCE).map(nodes, (node) =>
    readHost(api, node, allStorages ? undefined : CONTENT),
  );
  for (const host of hosts) if (inMaintenance.includes(host.name)) host.maintenance = true;
  for (const host of mappings ? hosts : []) {
    const onHost = (entry: string): boolean => parseProperties(entry, 'node').node === host.name;
    host.pciMappings = Object.fromEntries((mappings ?? []).map(({ id, map }) => [id, map.filter(onHost).length]));
  }
  const [nextId, vmidLimit] = typeof next === 'number' ? [next, options['next-id']?.upper] : [next.upper, next.upper];
  return { hosts, guests: guests.map(toGuest), nextId, vmidLimit };
}

async function readHost(api: ProxmoxApi, node: NodeEntry, content: string[] | undefined): Promise<Host> {
  const name = node.node;
  if (node.status !== 'online') return unavailable(name, `it is ${node.status}`);
  if (node.maxcpu === 0) return unavailable(name, `the token lacks Sys.Audit on /nodes/${name}`);
  try {
    const [storages, bridges] = await Promise.all([
      api.storages(name, content),
      api.recently(`bridges/${name}`, SETTINGS_MAX_AGE_MS, () => api.bridges(name)).catch(ignoring('PermissionDenied')),
    ]);
    const { maxcpu: cpus, maxmem: memoryBytes, cpu: cpuLoad, mem: memoryUsedBytes } = node;
    const sorted = storages.map(toStorage).sort((a, b) => (a.name < b.name ? -1 : 1));
    return { name, cpus, memoryBytes, cpuLoad, memoryUsedBytes, storages: sorted, bridges };
  } catch (error) {
    if (!(error instanceof ReasonError)) throw error;
    return unavailable(name, error.reason === 'HostOffline' ? 'it cannot be reached' : error.message);
  }
}

const unavailable = (name: string, why: string): Host => ({
  name,
  unavailable: why,
  cpus: 0,
  memoryBytes: 0,
  cpuLoad: 0,
  memoryUsedBytes: 0,
  storages: [],
});

const toStorage = ({ storage, type, active, shared, content, total, avail }: StorageEntry): HostStorage => ({
  ...{ type, active, shared, content },
  name: storage,
  totalBytes: total,
  availableBytes: avail,
});

export const toGuest = ({
  node,
  maxcpu,
  maxmem,
  uptime: _uptime,
  hastate: _ha,
  pool: _pool,
  ...rest
}: GuestEntry): Guest => ({
  ...rest,
  host: node,
  cpus: maxcpu,
  memoryBytes: maxmem,
  managed: rest.tags.some(isMachineTag),
});

/** For a VM that was found rather than placed. */
export async function findIsoStorage(api: ProxmoxApi, host: string): Promise<string> {
  const fitting = (await api.storages(host, ['iso'])).filter(({ active }) => active);
  const names = fitting.map(({ storage }) => storage).sort();
  if (names[0]) return names.includes(OWN_STORAGE) ? OWN_STORAGE : names[0];
  throw new ReasonError('StorageUnusable', `${host} has no storage for ISOs. \`slipway doctor\` shows how to add one.`);
}

// Where Proxmox keeps the right to use a bridge.

/** An SDN vnet is under its own zone, and a host's bridge under one that stands for all of those. */
export const bridgePathOf = async (api: ProxmoxApi, bridge: string): Promise<string> =>
  `/sdn/zones/${(await api.zoneOf(bridge)) ?? 'localnetwork'}/${bridge}`;

/** A NIC with VLANs needs the right on each of them, and one with none on the whole bridge. */
export const vlanPathsOf = (bridgePath: string, vlans: (string | number)[]): string[] =>
  vlans.length > 0 ? vlans.map((vlan) => `${bridgePath}/${vlan}`) : [bridgePath];
