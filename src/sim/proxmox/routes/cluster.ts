import type { Host } from '../cluster/cluster.ts';
import type { Guest } from '../cluster/guest.ts';
import { ApiError, badParams } from '../errors.ts';
import { nodeName, vmId } from '../schema/formats.ts';
import { oneOf } from '../schema/params.ts';
import { needs, route, type Call } from './route.ts';

const audit = needs('/', 'Sys.Audit');

export const clusterRoutes = [
  route('GET /cluster/resources', { params: { type: oneOf('vm storage node sdn') } }, listResources),
  route('GET /cluster/status', { permission: audit, needsWorker: true }, clusterStatus),
  route('GET /cluster/nextid', { params: { vmid: vmId } }, nextId),
  route('GET /cluster/options', { permission: audit }, ({ cluster: { config } }) => ({
    mac_prefix: 'BC:24:11',
    'next-id': { lower: String(config.nextId.lower), upper: String(config.nextId.upper) },
    'registered-tags': config.registeredTags,
  })),
  route('GET /cluster/mapping/pci', { params: { 'check-node': nodeName } }, listMappings),
  route('GET /nodes', {}, (call) => {
    call.cluster.samples.beforeRead();
    const hosts = [...call.cluster.hosts.values()];
    return hosts.map((host) => ({ ...hostResource(call, host), ssl_fingerprint: host.certificate.fingerprint }));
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
    node: () => hosts.map((host) => hostResource(call, host)),
    storage: () => hosts.flatMap((host) => storageResources(call, host)),
    pool: () =>
      [...cluster.pools.keys()]
        .filter((pool) => caller.can(`/pool/${pool}`, 'Pool.Audit'))
        .map((pool) => ({ id: `/pool/${pool}`, type: 'pool', pool })),
  };
  return Object.entries(lists).flatMap(([type, list]) => ((params.type ?? type) === type ? list() : []));
}

/** Where a guest is, its lock and its tags are live. All else is from the last sample, if there is one. */
export function guestResource({ cluster, caller }: Call, { vmid, node, type, config, pool, ha }: Guest): object {
  return {
    id: `${type}/${vmid}`,
    vmid,
    node,
    type,
    status: 'unknown',
    lock: config.lock,
    tags: config.tags,
    pool: pool && caller.can(`/pool/${pool}`, 'Pool.Audit') ? pool : undefined,
    hastate: ha?.state,
    ...cluster.samples.guest(vmid, node),
  };
}

function hostResource({ cluster, caller }: Call, { name, online, cpus, memory }: Host): object {
  const entry = { id: `node/${name}`, type: 'node', node: name, status: online ? 'online' : 'offline', level: '' };
  const sample = cluster.samples.host(name);
  if (!sample || !caller.can(`/nodes/${name}`, 'Sys.Audit')) return entry;
  return { ...entry, maxcpu: cpus, maxmem: memory, cpu: 0.05, mem: sample.mem, uptime: cluster.uptime };
}

function storageResources({ cluster, caller }: Call, { name: node }: Host): object[] {
  const visible = cluster.storesOn(node).filter((store) => caller.can(`/storage/${store.name}`, 'Datastore.Audit'));
  return visible
    .filter((store) => store.config.enabled)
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

function clusterStatus({ cluster, node }: Call): unknown[] {
  const nodes = [...cluster.hosts.values()].map(({ name, online }, index) => ({
    id: `node/${name}`,
    type: 'node',
    name,
    nodeid: index + 1,
    ip: '127.0.0.1',
    level: '',
    local: Number(name === node),
    online: Number(online),
  }));
  const name = cluster.config.clusterName;
  if (name === null) return nodes;
  const quorate = Number(cluster.quorate);
  return [{ id: 'cluster', type: 'cluster', name, nodes: nodes.length, quorate, version: nodes.length }, ...nodes];
}

/** Reserves nothing, and answers with a string. */
function nextId({ cluster: { guests, config }, params, vmid }: Call): string {
  if (params.vmid) {
    if (guests.has(vmid)) throw badParams({ vmid: `VM ${vmid} already exists` });
    return params.vmid;
  }
  const { lower, upper } = config.nextId;
  for (let id = lower; id < upper; id++) if (!guests.has(id)) return String(id);
  throw new ApiError(`unable to get any free VMID in range [${lower}, ${upper}]`);
}

function listMappings({ cluster, caller }: Call): unknown[] {
  return cluster.config.mappings
    .filter(({ id }) => caller.canAny(`/mapping/pci/${id}`, ['Mapping.Modify', 'Mapping.Use', 'Mapping.Audit']))
    .map(({ id, nodes = [...cluster.hosts.keys()] }) => ({
      id,
      type: 'pci',
      map: nodes.map((node) => `id=1af4:1050,node=${node},path=0000:01:00.0`),
    }));
}
