import { isShared } from '../cluster/cluster.ts';
import { freezeDisksInTask } from '../cluster/disks.ts';
import { checkUnlocked, isRunning, isTemplate, type Guest } from '../cluster/guest.ts';
import { isBase, storageOf } from '../cluster/store.ts';
import { canSnapshot } from '../cluster/vm-snapshots.ts';
import { ApiError } from '../errors.ts';
import { attachedDrives, hasVolume } from '../schema/devices.ts';
import { oneOf, required, upTo } from '../schema/params.ts';
import { diskKey } from '../schema/vm-options.ts';
import { onVm, route, VM, type Call } from './route.ts';

const featureParams = { feature: required(oneOf('snapshot clone copy')), snapname: upTo(40) };

export const templateRoutes = [
  route(`POST ${VM}/template`, { permission: onVm('VM.Allocate'), params: { disk: diskKey } }, convert),
  route(`GET ${VM}/feature`, { permission: onVm('VM.Audit'), params: featureParams, needsWorker: true }, hasFeature),
];

/** The flag is written first. If a disk then fails, only a request that names the disk can finish the job. */
function convert(call: Call): string {
  convertible(call);
  return call.spawnLocked('qmtemplate', async (task) => {
    const vm = convertible(call);
    call.cluster.checkWritable(vm);
    vm.config.template = '1';
    await task.work();
    await freezeDisksInTask(call.cluster, vm, task, call.params.disk);
  }).upid;
}

function convertible({ vm, params }: Call): Guest {
  checkUnlocked(vm);
  if (Object.keys(vm.snapshots ?? {}).length > 0)
    throw new ApiError('unable to create template, because VM contains snapshots');
  if (isTemplate(vm) && !params.disk) throw new ApiError("you can't convert a template to a template");
  if (isRunning(vm)) throw new ApiError("you can't convert a VM to template if VM is running");
  return vm;
}

/** `nodes` are those that have every storage of the VM. One that is limited to some hosts counts even if it is local. */
function hasFeature({ cluster, node, vm, params: { feature, snapname } }: Call): object {
  if (snapname) throw new ApiError(`snapshot '${snapname}' does not exist`);
  const drives = attachedDrives(vm.config).map(([, drive]) => drive);
  const storages = drives.filter(hasVolume).map(({ file }) => cluster.definition(storageOf(file)));
  const nodes = [...cluster.hosts.keys()].filter((name) =>
    storages.every(
      (storage) => storage.enabled && (storage.nodes?.includes(name) ?? (isShared(storage) || name === node)),
    ),
  );
  const supports = (volid: string): boolean =>
    feature === 'snapshot' ? canSnapshot(cluster, volid) : feature === 'copy' || isBase(volid);
  const disks = drives.filter(({ media }) => media !== 'cdrom');
  return { hasFeature: Number(disks.every((disk) => hasVolume(disk) && supports(disk.file))), nodes };
}
