import { ApiError, badParams, errorText } from '../errors.ts';
import { isCdrom, isCloudInit, isDriveKey, isNicKey, readDrive, readNic } from '../schema/devices.ts';
import { splitList } from '../schema/formats.ts';
import type { Values } from '../schema/params.ts';
import type { Cluster } from './cluster.ts';
import { freeVolume } from './disks.ts';
import { isRunning, keepAsUnused, withChanges, type Guest } from './guest.ts';
import { describeName } from './store.ts';
import type { Task } from './tasks.ts';
import { isUsedBySnapshot } from './vm-snapshots.ts';

interface Update {
  /** The keys of this request. A running VM gets only these; a stopped one gets all that is pending. */
  changed: string[];
  /** Frees the disks that are taken off. */
  force: boolean;
  task: Task | undefined;
}

const alwaysLive =
  /^(name|description|tags|onboot|protection|startup|lock|hookscript|shares|balloon|cpulimit|cpuunits|tablet|unused\d+)$/;

/** Puts pending changes in force. One that needs a restart stays pending in silence; one that fails stays pending too. */
export async function applyChanges(cluster: Cluster, vm: Guest, update: Update): Promise<void> {
  const errors: Values = {};
  for (const [key, value] of Object.entries(vm.pending)) {
    try {
      if (value === (vm.config[key] ?? null)) delete vm.pending[key];
      else if (!isRunning(vm) || goesLive(vm, key, value, update)) await apply(cluster, vm, key, update);
    } catch (error) {
      update.task?.signal.throwIfAborted();
      errors[key] =
        `${isRunning(vm) ? 'hotplug problem -' : `unable to apply pending change ${key} :`} ${errorText(error)}`;
    }
  }
  if (Object.keys(errors).length > 0) throw badParams(errors);
}

function goesLive(vm: Guest, key: string, value: string | null, { changed }: Update): boolean {
  if (alwaysLive.test(key)) return true;
  if (!changed.includes(key)) return false;
  if (isNicKey(key) && keepsItsCard(vm.config[key], value)) return true;
  const { hotplug = '1' } = vm.config;
  const features = splitList(hotplug === '1' ? 'network,disk,usb' : hotplug);
  const changesMedium =
    isDriveKey(key) && [vm.config[key], value].every((drive) => drive && readDrive(drive).media === 'cdrom');
  const feature = isNicKey(key) ? 'network' : /^(scsi|virtio)\d+$/.test(key) ? 'disk' : undefined;
  if (!changesMedium && !(feature && features.includes(feature))) return false;
  if (!changesMedium && needsNewDevice(key, vm.config[key], value)) return false;
  const command = changesMedium ? 'eject' : value === null ? 'device_del' : 'device_add';
  if (vm.hotplugJammed) throw new ApiError(`VM ${vm.vmid} qmp command '${command}' failed - got timeout`);
  return true;
}

/** The host only rewires the NIC's port for such a change, so it needs neither hot-plug nor the guest's help. */
function keepsItsCard(old: string | undefined, value: string | null): boolean {
  if (!old || !value) return false;
  const [before, after] = [readNic(old), readNic(value)];
  return (
    Boolean(before.bridge && after.bridge) &&
    ['model', 'macaddr', 'queues', 'mtu'].every((name) => before[name] === after[name])
  );
}

/** QEMU is given these options of a disk only when it is plugged in. */
function needsNewDevice(key: string, old: string | undefined, value: string | null): boolean {
  if (!isDriveKey(key) || !old || !value) return false;
  const [before, after] = [readDrive(old), readDrive(value)];
  return (
    before.file === after.file &&
    'aio cache discard iothread queues ro ssd'.split(' ').some((name) => before[name] !== after[name])
  );
}

/** A disk that is taken off stays with the VM as `unusedN`, until that is deleted too or `force` is set. */
async function apply(cluster: Cluster, vm: Guest, key: string, { force, task }: Update): Promise<void> {
  const value = vm.pending[key] ?? null;
  const old = readDrive((isDriveKey(key) && vm.config[key]) || 'none');
  if (!isCdrom(old) && describeName(old.file)?.owner === vm.vmid && old.file !== readDrive(value ?? '').file) {
    const isFreed = key.startsWith('unused') || force || isCloudInit(old);
    if (isFreed && isUsedBySnapshot(vm, old.file))
      throw new ApiError(`unable to delete '${old.file}' - volume is still in use (snapshot?)`);
    if (isFreed) await freeVolume(cluster, cluster.storeOf(vm.node, old.file), old.file, task);
    else if (cluster.definitions.some(({ name }) => old.file.startsWith(`${name}:`))) keepAsUnused(vm, old.file);
  }
  vm.config = withChanges(vm.config, { [key]: value });
  delete vm.pending[key];
}
