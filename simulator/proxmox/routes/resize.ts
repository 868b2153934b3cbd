import { growVolume } from '../cluster/disks.ts';
import { checkDigest, checkUnlocked } from '../cluster/guest.ts';
import type { Task } from '../cluster/tasks.ts';
import { ApiError } from '../errors.ts';
import { printDrive, readDrive } from '../schema/devices.ts';
import { parseSize, printSize } from '../schema/formats.ts';
import { flag, matching, required, rootOnly, upTo } from '../schema/params.ts';
import { diskKey } from '../schema/vm-options.ts';
import { onVm, route, VM, type Call } from './route.ts';

const params = {
  disk: required(diskKey),
  size: required(matching(/\+?\d+(\.\d+)?[KMGT]?/)),
  digest: upTo(40),
  skiplock: rootOnly(flag),
};

/** Past the schema and the first privilege, every failure is the task's. */
export const resizeRoute = route(
  `PUT ${VM}/resize`,
  { params, permission: onVm('VM.Config.Disk') },
  (call) => call.spawnLocked('resize', (task) => resize(call, task)).upid,
);

async function resize(call: Call, task: Task): Promise<void> {
  const { cluster, caller, vm } = call;
  const key = call.text('disk');
  checkDigest(vm, call.params.digest);
  if (!call.flag('skiplock')) checkUnlocked(vm);
  if (!vm.config[key]) throw new ApiError(`disk '${key}' does not exist`);
  const drive = readDrive(vm.config[key]);
  if (drive.media === 'cdrom') throw new ApiError("you can't resize a cdrom");
  const store = cluster.storeOf(vm.node, drive.file);
  caller.require(`/storage/${store.name}`, 'Datastore.AllocateSpace');
  const volume = store.find(drive.file);
  if (!volume)
    throw new ApiError(
      store.holdsFiles ? `Could not determine current size of volume '${drive.file}'` : store.missingText(drive.file),
    );
  const size = parseSize(call.text('size')) + (call.text('size').startsWith('+') ? volume.size : 0);
  if (size < volume.size) throw new ApiError('shrinking disks is not supported');
  if (size === volume.size) return;
  await task.work(cluster.seconds.resize);
  growVolume(store, volume, size);
  cluster.checkWritable(vm);
  // The config gets the size that was asked for, even if the storage has rounded it up.
  vm.config[key] = printDrive({ ...drive, size: printSize(size) });
}
