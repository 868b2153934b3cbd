import { ApiError, errorText } from '../errors.ts';
import { drivesOf, hasVolume, nicsOf } from '../schema/devices.ts';
import { splitProperties } from '../schema/property-string.ts';
import type { Cluster } from './cluster.ts';
import { checkUnlocked, cpusOf, isRunning, isTemplate, memoryOf, setStatus, type Guest } from './guest.ts';
import { guestState, volumeState, type GuestRunner } from './snapshot.ts';
import type { Task } from './tasks.ts';

/** The body of a `qmstart` task. What a create does not check fails here. */
export async function startVm(cluster: Cluster, guest: Guest, task: Task, skipLock = false): Promise<void> {
  const { cpus } = cluster.host(guest.node);
  if (isTemplate(guest)) throw new ApiError("you can't start a vm if it's a template");
  if (!skipLock) checkUnlocked(guest);
  if (isRunning(guest)) throw new ApiError(`VM ${guest.vmid} already running`);
  if (cpusOf(guest) > cpus) throw new ApiError(`MAX ${cpus} vcpus allowed per VM on this node`);
  checkMappings(cluster, guest);
  const volumes = attachedVolumes(cluster, guest);
  if (guest.config.bios === 'ovmf' && !guest.config.efidisk0) {
    task.warn('no efidisk configured! Using temporary efivars disk.');
  }
  await task.work(cluster.seconds.start);
  try {
    checkHardware(cluster, guest);
    await cluster.runner?.start(guestState(guest), volumes);
  } catch (error) {
    task.print(errorText(error));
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
  const drives = drivesOf(config).filter(([key, drive]) => hasVolume(drive) && !key.startsWith('unused'));
  return Object.fromEntries(
    drives.map(([key, { file }]) => {
      const store = cluster.storeOf(node, file);
      const volume = store.find(file);
      if (!volume) throw new ApiError(`volume '${file}' does not exist`);
      return [key, { ...volumeState(store, volume), data: volume.data }];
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

/** QEMU's own complaints, which reach only the task's log. */
function checkHardware(cluster: Cluster, guest: Guest): void {
  const host = cluster.host(guest.node);
  for (const [, { bridge }] of nicsOf(guest.config)) {
    if (bridge && !host.bridges.includes(bridge)) throw new Error(`bridge '${bridge}' does not exist`);
  }
  if (memoryOf(guest) > host.memory)
    throw new Error("kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory");
}
