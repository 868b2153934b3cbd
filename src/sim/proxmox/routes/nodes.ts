import { hasAgent, isHaManaged, isRunning, vitalsOf, type Guest } from '../cluster/guest.ts';
import { memoryInUse } from '../cluster/samples.ts';
import { flag, oneOf } from '../schema/params.ts';
import { needs, onVm, route, VM, type Call } from './route.ts';

const interfaceType = oneOf(
  'bridge bond eth alias vlan fabric OVSBridge OVSBond OVSPort OVSIntPort vnet any_bridge any_local_bridge include_sdn',
);

export const nodeRoutes = [
  route('GET /nodes/{node}/status', { permission: needs('/nodes/{node}', 'Sys.Audit') }, hostStatus),
  route('GET /nodes/{node}/network', { params: { type: interfaceType } }, listInterfaces),
  route('GET /nodes/{node}/qemu', { params: { full: flag }, needsWorker: true }, (call) => listGuests(call, 'qemu')),
  route('GET /nodes/{node}/lxc', { needsWorker: true }, (call) => listGuests(call, 'lxc')),
  route(`GET ${VM}/status/current`, { permission: onVm('VM.Audit'), needsWorker: true }, ({ vm }) => ({
    ...liveStatus(vm),
    qmpstatus: vm.status,
    agent: hasAgent(vm) ? 1 : undefined,
    ha: isHaManaged(vm) ? { managed: 1, state: vm.ha?.state } : { managed: 0 },
  })),
];

function hostStatus({ cluster, host }: Call): unknown {
  const used = memoryInUse(host, cluster.guestsOn(host.name).map(vitalsOf));
  return {
    cpu: 0.05,
    cpuinfo: { cpus: host.cpus, cores: host.cpus, sockets: 1, model: 'Simulated CPU' },
    loadavg: ['0.10', '0.10', '0.10'],
    memory: { total: host.memory, used, free: host.memory - used },
    pveversion: `pve-manager/${cluster.config.version}.1`,
    uptime: cluster.uptime,
  };
}

/** Silently leaves out the bridges that the caller has no right on. */
function listInterfaces({ host, caller, params: { type } }: Call): unknown[] {
  const bridges = host.bridges
    .filter((name) => caller.canAny(`/sdn/zones/localnetwork/${name}`, ['SDN.Audit', 'SDN.Allocate', 'SDN.Use']))
    .map((iface) => ({ iface, type: 'bridge', active: 1, autostart: 1, method: 'manual', families: ['inet'] }));
  const all = [{ iface: 'eno1', type: 'eth', active: 1, method: 'manual', families: ['inet'] }, ...bridges];
  if (type === undefined || type === 'include_sdn') return all;
  return type.startsWith('any_') ? bridges : all.filter((entry) => entry.type === type);
}

function listGuests({ cluster, caller, node, params }: Call, type: Guest['type']): unknown[] {
  return cluster
    .guestsOn(node)
    .filter((guest) => guest.type === type && caller.can(`/vms/${guest.vmid}`, 'VM.Audit'))
    .map((guest) => ({
      ...liveStatus(guest),
      type: type === 'lxc' ? type : undefined,
      qmpstatus: params.full === '1' ? guest.status : undefined,
    }));
}

function liveStatus(guest: Guest): object {
  const { maxcpu, template, ...vitals } = vitalsOf(guest);
  return {
    ...vitals,
    vmid: guest.vmid,
    status: isRunning(guest) ? 'running' : 'stopped',
    cpus: maxcpu,
    template: template || undefined,
    lock: guest.config.lock,
    tags: guest.config.tags,
  };
}
