import { serviceStateOf, type Guest } from '../cluster/guest.ts';
import { haStateOf } from '../cluster/ha.ts';
import { uptimeOf, type Host } from '../cluster/host.ts';
import { GiB, nodeName } from '../schema/formats.ts';
import { oneOf } from '../schema/params.ts';
import { route, type Call } from './route.ts';

export const clusterRoutes = [
  route('GET /cluster/resources', { params: { type: oneOf('vm storage node sdn') } }, listResources),
  route('GET /cluster/mapping/pci', { params: { 'check-node': nodeName } }, listMappings),
  route('GET /nodes', {}, (call) => {
    call.cluster.samples.beforeRead();
    const hosts = [...call.cluster.hosts.values()];
    return hosts.map((host) => ({
      ...hostResource(call, host),
      ssl_fingerprint: host.joining ? null : host.certificate.fingerprint,
    }));
  }),
];

function listResources(call: Call): unknown[] {
  const { cluster, caller, params } = call;
  cluster.samples.beforeRead();
  const hosts = [...cluster.hosts.values()];
  const lists: Record<string, () => unknown[]> = {
    vm: () =>
      [...cluster.guests.values()]
        .filter(({ vmid }) => caller.can(`/vms/${vmid}`, 'VM.Audit'))
        .map((guest) => guestResource(call, guest)),
    node: () => hosts.map((host) => ({ ...hostResource(call, host), hastate: haStateOf(cluster, host) })),
    storage: () => hosts.flatMap((host) => storageResources(call, host)),
    pool: () =>
      [...cluster.pools.keys()]
        .filter((pool) => caller.can(`/pool/${pool}`, 'Pool.Audit'))
        .map((pool) => ({ id: `/pool/${pool}`, type: 'pool', pool })),
  };
  return Object.entries(lists).flatMap(([type, list]) => ((params.type ?? type) === type ? list() : []));
}

/** Where a guest is, its lock and its tags are live. All else is from the last sample, if there is one. */
export function guestResource({ cluster, caller }: Call, guest: Guest): object {
  const { vmid, node, type, config, pool } = guest;
  const sample = cluster.samples.guest(vmid, node);
  return {
    id: `${type}/${vmid}`,
    vmid,
    node,
    type,
    status: 'unknown',
    lock: config.lock,
    tags: config.tags,
    pool: pool && caller.can(`/pool/${pool}`, 'Pool.Audit') ? pool : undefined,
    hastate: serviceStateOf(guest),
    ...(sample && { ...sample, diskread: 0, diskwrite: 0, memhost: cluster.release < 9 ? undefined : sample.mem }),
  };
}

function hostResource({ cluster, caller }: Call, host: Host): object {
  const { name, online, joining, cpus, memory } = host;
  const sample = joining ? undefined : cluster.samples.host(name);
  const status = !online ? 'offline' : sample ? 'online' : 'unknown';
  const entry = { id: `node/${name}`, type: 'node', node: name, status, level: sample && '' };
  if (!sample || !caller.can(`/nodes/${name}`, 'Sys.Audit')) return entry;
  const usage = online && { cpu: 0.05, mem: sample.mem, disk: 8 * GiB, uptime: uptimeOf(host) };
  return { ...entry, maxcpu: cpus, maxmem: memory, maxdisk: 100 * GiB, ...usage };
}

function storageResources({ cluster, caller }: Call, { name: node }: Host): object[] {
  return cluster
    .enabledStores(node)
    .filter((store) => caller.can(`/storage/${store.name}`, 'Datastore.Audit'))
    .map(({ name, config, shared, total }) => {
      const used = cluster.samples.host(node)?.storages.get(name);
      return {
        id: `storage/${node}/${name}`,
        type: 'storage',
        node,
        storage: name,
        plugintype: config.type,
        content: config.content.join(','),
        shared: Number(shared),
        ...(used === undefined ? { status: 'unknown' } : { status: 'available', disk: used, maxdisk: total }),
      };
    });
}

function listMappings({ cluster, caller }: Call): unknown[] {
  return cluster.config.mappings
    .filter(({ id }) => caller.canAny(`/mapping/pci/${id}`, ['Mapping.Modify', 'Mapping.Use', 'Mapping.Audit']))
    .map(({ id, device = '1af4:1050', nodes = [...cluster.hosts.keys()] }) => ({
      id,
      type: 'pci',
      map: nodes.map((node) => `id=${device},node=${node},path=0000:01:00.0`),
    }));
}
