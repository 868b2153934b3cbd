import { DiskMaker, freeVolume, freezeDisksInTask } from '../cluster/disks.ts';
import { checkUnlocked, digestOf, isTemplate, keepAsUnused } from '../cluster/guest.ts';
import { describeName, storageOf } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
import { isUsedBySnapshot } from '../cluster/vm-snapshots.ts';
import { ApiError, badParams, errorText } from '../errors.ts';
import { hasVolume, isCdrom, isCloudInit, printDrive, readDrive, type Drive } from '../schema/devices.ts';
import { printSize, storageId, vmId } from '../schema/formats.ts';
import { flag, integer, matching, oneOf, required, upTo } from '../schema/params.ts';
import { handOver } from './hand-over.ts';
import { checkHoldsDisks } from './options.ts';
import { onVm, route, VM, type Call } from './route.ts';

const driveKey = matching(/(ide|sata|scsi|virtio|efidisk|tpmstate|unused)\d+/);

const params = {
  disk: required(driveKey),
  'target-vmid': vmId,
  'target-disk': driveKey,
  'target-digest': upTo(40),
  storage: storageId,
  format: oneOf('raw qcow2 vmdk'),
  delete: flag,
  digest: upTo(40),
  bwlimit: integer(0),
};

export const moveDiskRoute = route(`POST ${VM}/move_disk`, { params, permission: onVm('VM.Config.Disk') }, (call) => {
  if (call.params['target-vmid']) {
    const why = "either set 'storage' or 'target-vmid', but not both";
    if (call.params.storage) throw badParams({ storage: why, 'target-vmid': why });
    return handOver(call);
  }
  if (!call.params.storage) {
    const why = "both 'storage' and 'target-vmid' missing, either needs to be set";
    throw badParams({ storage: why, 'target-vmid': why });
  }
  call.caller.require(`/storage/${call.params.storage}`, 'Datastore.AllocateSpace');
  movableDrive(call);
  return call.spawnLocked('qmmove', (task) => move(call, task)).upid;
});

function movableDrive({ cluster, node, vm, params }: Call): Drive {
  const { disk = '', storage = '', format, digest } = params;
  checkUnlocked(vm);
  if (digest && digest !== digestOf(vm)) {
    throw new ApiError('detected modified configuration - file changed by other user? Try again.');
  }
  if (!vm.config[disk]) throw new ApiError(`disk '${disk}' does not exist`);
  const drive = readDrive(vm.config[disk]);
  if (isCdrom(drive)) throw new ApiError("you can't move a cdrom");
  if (!hasVolume(drive)) throw new ApiError(`unable to parse volume ID '${drive.file}'`);
  if (storageOf(drive.file) === storage && (!format || format === describeName(drive.file)?.format)) {
    throw new ApiError("you can't move to the same storage with same format");
  }
  if (params.delete === '1' && isUsedBySnapshot(vm, drive.file))
    throw new ApiError("you can't move a disk with snapshots and delete the source");
  checkHoldsDisks(cluster.enabledStore(node, storage).config);
  return drive;
}

/** Sets no `lock` in the config. An old volume that cannot be freed is left behind, unlisted, and the task ends `OK`. */
async function move(call: Call, task: Task): Promise<void> {
  const { cluster, node, vm, vmid } = call;
  const [key, drive] = [call.text('disk'), movableDrive(call)];
  const from = cluster.storeOf(node, drive.file);
  const source = from.find(drive.file);
  if (!source) throw new ApiError(from.missingText(drive.file));
  const disks = new DiskMaker(cluster, task);
  const copy = async (): Promise<void> => {
    task.print(`create full clone of drive ${key} (${drive.file})`);
    const origin = { source, sourcePath: from.path(drive.file), cloudInit: isCloudInit(drive) };
    const spec = { owner: vmid, size: source.size, format: call.params.format, ...origin };
    const { clone, fullClone = clone } = cluster.seconds;
    const { volid, size } = await disks.copy(cluster.store(node, call.text('storage')), spec, fullClone);
    cluster.checkWritable(vm);
    vm.config[key] = printDrive({ ...drive, file: volid, ...(drive.size && { size: printSize(size) }) });
    if (isTemplate(vm)) await freezeDisksInTask(cluster, vm, task, key);
  };
  await task.attempt(
    copy,
    (cause) => `storage migration failed: ${cause}`,
    () => disks.undo(),
  );
  if (!call.flag('delete')) return keepAsUnused(vm, drive.file);
  await freeVolume(cluster, from, drive.file, task).catch((error: unknown) => {
    task.signal.throwIfAborted();
    task.print(errorText(error));
  });
}
