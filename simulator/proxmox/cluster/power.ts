import { ApiError, errorText } from '../errors.ts';
import { attachedDrives, hasVolume, nicsOf } from '../schema/devices.ts';
import { MiB, splitList } from '../schema/formats.ts';
import { splitProperties } from '../schema/property-string.ts';
import type { Cluster } from './cluster.ts';
import {
  applyPending,
  checkUnlocked,
  cpusOf,
  isRunning,
  isTemplate,
  memoryOf,
  setStatus,
  type Guest,
} from './guest.ts';
import { guestState, volumeState, type GuestRunner } from './snapshot.ts';
import type { Task } from './tasks.ts';

/** The body of a `qmstart` task. What a create does not check fails here. */
export async function startVm(cluster: Cluster, guest: Guest, task: Task, skipLock = false): Promise<void> {
  const { cpus, kvm } = cluster.host(guest.node);
  if (isTemplate(guest)) throw new ApiError("you can't start a vm if it's a template");
  if (!skipLock) checkUnlocked(guest);
  if (isRunning(guest)) throw new ApiError(`VM ${guest.vmid} already running`);
  applyPending(guest);
  if (!kvm && guest.config.kvm !== '0') {
    throw new ApiError(
      'KVM virtualisation configured, but not available. Either disable in VM configuration or enable in BIOS.',
    );
  }
  if (cpusOf(guest) > cpus) throw new ApiError(`MAX ${cpus} vcpus allowed per VM on this node`);
  checkMappings(cluster, guest);
  checkMemoryLayout(guest);
  const volumes = attachedVolumes(cluster, guest);
  if (guest.config.bios === 'ovmf' && !guest.config.efidisk0) {
    task.warn('no efidisk configured! Using temporary efivars disk.');
  }
  await task.work(cluster.seconds.start);
  try {
    checkHardware(cluster, guest);
    await cluster.runner?.start(guestState(guest), volumes);
  } catch (error) {
    for (const line of errorText(error).split('\n')) task.print(line);
    throw new ApiError('start failed: QEMU exited with code 1');
  }
  setStatus(guest, 'running');
}

/** The body of a `qmstop` task. */
export async function stopVm(cluster: Cluster, guest: Guest, task: Task, skipLock = false): Promise<void> {
  if (!isRunning(guest)) return;
  if (!skipLock) checkUnlocked(guest);
  await task.work(cluster.seconds.stop);
  await powerOff(cluster, guest);
}

export async function powerOff(cluster: Cluster, guest: Guest): Promise<void> {
  if (!isRunning(guest)) return;
  setStatus(guest, 'stopped');
  await cluster.runner?.stop(guestState(guest));
}

function attachedVolumes(cluster: Cluster, { node, config }: Guest): Parameters<GuestRunner['start']>[1] {
  const drives = attachedDrives(config).filter(([, drive]) => hasVolume(drive));
  return Object.fromEntries(
    drives.map(([key, { file }]) => {
      const store = cluster.storeOf(node, file);
      const volume = store.find(file);
      if (!volume) throw new ApiError(store.missingText(file));
      if (!store.accepts(volume.content)) {
        throw new ApiError(`storage '${store.name}' does not support content-type '${volume.content}'`);
      }
      return [key, { ...volumeState(store, volume), data: volume.data, diskId: volume.diskId }];
    }),
  );
}

function checkMappings(cluster: Cluster, { node, config }: Guest): void {
  for (const [key, value] of Object.entries(config)) {
    const { mapping } = key.startsWith('hostpci') ? splitProperties(value, 'host') : {};
    const isHere = cluster.config.mappings.some(({ id, nodes }) => id === mapping && (nodes?.includes(node) ?? true));
    if (mapping && !isHere) throw new ApiError(`PCI device mapping not found for '${mapping}'`);
  }
}

function checkMemoryLayout(guest: Guest): void {
  const { config } = guest;
  const memory = memoryOf(guest) / MiB;
  const numaNodes = Object.entries(config).filter(([key]) => /^numa\d+$/.test(key));
  if (splitList(config.hotplug).includes('memory')) {
    if (config.numa !== '1') throw new ApiError('NUMA needs to be enabled for memory hotplug');
    if (numaNodes.length > 0) throw new ApiError('cannot enable memory hotplugging with custom NUMA topology');
    if (memory < 1024) throw new ApiError('minimum memory must be 1024MB');
    // Above the first GiB, memory comes in modules whose size doubles after every 32.
    let [plugged, module] = [1024, 512];
    for (; memory > plugged + 32 * module; module *= 2) plugged += 32 * module;
    if ((memory - plugged) % module !== 0) {
      throw new ApiError(`memory size (${memory}) must be aligned to ${module} for hotplugging`);
    }
  }
  const numaMemory = numaNodes.reduce((sum, [, value]) => sum + Number(splitProperties(value, 'cpus').memory ?? 0), 0);
  if (config.numa === '1' && numaMemory > 0 && numaMemory !== memory) {
    throw new ApiError('total memory for NUMA nodes must be equal to vm static memory');
  }
}

/** QEMU's own complaints, which reach only the task's log. */
function checkHardware(cluster: Cluster, guest: Guest): void {
  const host = cluster.host(guest.node);
  const { kvm, cpu, vcpus = 1 } = guest.config;
  if (Number(vcpus) > cpusOf(guest)) {
    const numbers = `maxcpus (${cpusOf(guest)}) < smp_cpus (${vcpus})`;
    throw new Error(`kvm: Invalid CPU topology: maxcpus must be equal to or greater than smp: ${numbers}`);
  }
  if (kvm === '0' && splitProperties(cpu, 'cputype').cputype === 'host') {
    throw new Error("kvm: CPU model 'host' requires KVM or HVF");
  }
  for (const [key, { bridge }] of nicsOf(guest.config)) {
    if (!bridge || cluster.hasBridge(guest.node, bridge)) continue;
    const script = 'network script /usr/libexec/qemu-server/pve-bridge failed with status 512';
    throw new Error(`bridge '${bridge}' does not exist\nkvm: -netdev type=tap,id=${key}: ${script}`);
  }
  if (memoryOf(guest) > host.memory)
    throw new Error("kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory");
}
