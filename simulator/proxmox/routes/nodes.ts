import { hasAgent, isHaManaged, isRunning, serviceStateOf, vitalsOf, type Guest } from '../cluster/guest.ts';
import { uptimeOf } from '../cluster/host.ts';
import { memoryInUse } from '../cluster/samples.ts';
import { drivesOf, hasVolume, isCdrom, nicsOf } from '../schema/devices.ts';
import { flag } from '../schema/params.ts';
import { needs, onVm, route, VM, type Call } from './route.ts';

export const nodeRoutes = [
  route('GET /nodes/{node}/status', { permission: needs('/nodes/{node}', 'Sys.Audit') }, hostStatus),
  route('GET /nodes/{node}/qemu', { params: { full: flag }, needsWorker: true }, (call) => listGuests(call, 'qemu')),
  route('GET /nodes/{node}/lxc', { needsWorker: true }, (call) => listGuests(call, 'lxc')),
  route(`GET ${VM}/status/current`, { permission: onVm('VM.Audit'), needsWorker: true }, ({ cluster, vm }) => ({
    ...liveStatus(vm, cluster.release),
    ...(isRunning(vm) && countersOf(vm, Date.now() - vm.startedAt >= cluster.seconds.boot * 1000)),
    qmpstatus: vm.status,
    agent: hasAgent(vm) ? 1 : undefined,
    ha: isHaManaged(vm) ? { managed: 1, state: serviceStateOf(vm) } : { managed: 0 },
  })),
];

function hostStatus({ cluster, host }: Call): unknown {
  const used = memoryInUse(host, cluster.guestsOn(host.name).map(vitalsOf));
  const hvm = host.hvm ?? host.kvm;
  const virtualisation = { hvm: hvm ? '1' : '', flags: `fpu sse sse2 ${hvm ? 'vmx ' : ''}aes avx2` };
  return {
    cpu: 0.05,
    cpuinfo: { cpus: host.cpus, cores: host.cpus, sockets: 1, model: host.cpuModel, ...virtualisation },
    loadavg: ['0.10', '0.10', '0.10'],
    memory: { total: host.memory, used, free: host.memory - used },
    pveversion: `pve-manager/${cluster.config.version}.1`,
    uptime: uptimeOf(host),
  };
}

function listGuests({ cluster, caller, node, params }: Call, type: Guest['type']): unknown[] {
  return cluster
    .guestsOn(node)
    .filter((guest) => guest.type === type && caller.can(`/vms/${guest.vmid}`, 'VM.Audit'))
    .map((guest) => ({
      ...liveStatus(guest, cluster.release),
      type: type === 'lxc' ? type : undefined,
      qmpstatus: params.full === '1' ? guest.status : undefined,
    }));
}

/** QEMU's counters. A guest that has booted has read every medium, written to its disks and used its NICs. */
function countersOf({ vmid, config }: Guest, hasBooted: boolean): object {
  const bytes = hasBooted ? 65_536 : 0;
  const nics = nicsOf(config).map(
    ([key, nic]) =>
      [key.replace('net', `tap${vmid}i`), { netin: 0, netout: nic.link_down === '1' ? 0 : bytes }] as const,
  );
  const drives = drivesOf(config)
    .filter(([key]) => !key.startsWith('unused'))
    .map(
      ([key, drive]) =>
        [key, { rd_bytes: hasVolume(drive) ? bytes : 0, wr_bytes: isCdrom(drive) ? 0 : bytes }] as const,
    );
  const netout = nics.reduce((sum, [, traffic]) => sum + traffic.netout, 0);
  return { nics: Object.fromEntries(nics), netout, blockstat: Object.fromEntries(drives) };
}

const noPressure = Object.fromEntries(
  ['cpu', 'io', 'memory'].flatMap((resource) => ['some', 'full'].map((kind) => [`pressure${resource}${kind}`, 0])),
);

function liveStatus(guest: Guest, release: number): object {
  const { maxcpu, template, ...vitals } = vitalsOf(guest);
  return {
    ...vitals,
    vmid: guest.vmid,
    status: isRunning(guest) ? 'running' : 'stopped',
    pid: isRunning(guest) ? 10_000 + guest.vmid : undefined,
    ...(release >= 9 && { memhost: vitals.mem, ...(isRunning(guest) && noPressure) }),
    cpus: maxcpu,
    template: template || undefined,
    lock: guest.config.lock,
    tags: guest.config.tags,
  };
}
