import { freeVolume, hasLinkedClones } from '../cluster/disks.ts';
import { checkUnlocked, disksOf, isRunning, type Guest } from '../cluster/guest.ts';
import { describeName, storageOf } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
import { savedStatesOf } from '../cluster/vm-snapshots.ts';
import { ApiError, errorText } from '../errors.ts';
import { each, flag, rootOnly } from '../schema/params.ts';
import { onVm, route, VM, type Call } from './route.ts';

const params = { ...each('purge destroy-unreferenced-disks', flag), skiplock: rootOnly(flag) };

export const destroyRoute = route(`DELETE ${VM}`, { params, permission: onVm('VM.Allocate') }, (call) => {
  checkRemovable(call);
  return call.spawnLocked('qmdestroy', (task) => destroy(call, task)).upid;
});

function checkRemovable(call: Call): Guest {
  const { vm, vmid } = call;
  if (vm.config.protection === '1') throw new ApiError(`can't remove VM ${vmid} - protection mode enabled`);
  if (vm.ha && !call.flag('purge')) {
    throw new ApiError(`unable to remove VM ${vmid} - used in HA resources and purge parameter not set.`);
  }
  const [job] = vm.replication ?? [];
  if (job && !call.flag('purge'))
    throw new ApiError(`There is a replication job '${job.id}' for guest '${vmid}' - Please remove that first.`);
  if (isRunning(vm)) throw new ApiError(`VM ${vmid} is running - destroy failed`);
  return vm;
}

/** `purge` drops its replication jobs, and nothing then removes their replicas. */
async function destroy(call: Call, task: Task): Promise<void> {
  const { cluster, node, vmid } = call;
  const vm = checkRemovable(call);
  if (!call.flag('skiplock')) checkUnlocked(vm);
  const volids = [...disksOf(vm), ...savedStatesOf(vm)].filter((volid) => describeName(volid)?.owner === vmid);
  for (const volid of volids) {
    const store = cluster.storeAnyState(node, volid);
    if (store && hasLinkedClones(store, volid)) {
      throw new ApiError(`base volume '${volid}' is still in use by linked cloned`);
    }
  }
  await task.work(cluster.seconds.destroy);
  for (const volid of volids) if (hasStorage(call, task, volid)) await removeDisk(call, task, volid);
  if (call.flag('destroy-unreferenced-disks')) {
    // Any storage for disks that cannot be activated fails the destroy here, when the VM's own disks are already gone.
    const stores = cluster.enabledStores(node).filter((store) => store.accepts('images'));
    const strays = stores.flatMap(({ name }) => cluster.store(node, name).ownedBy(vmid));
    for (const { volid } of strays) if (!volids.includes(volid)) await removeDisk(call, task, volid);
  }
  cluster.checkWritable(vm);
  cluster.access.removePath(`/vms/${vmid}`);
  if (call.flag('purge')) task.print(`purging VM ${vmid} from related configurations..`);
  cluster.releaseVmid(vm);
}

/** Before 9.2, a disk on a storage that is no longer defined fails every destroy until it is taken out of the config. */
function hasStorage({ cluster }: Call, task: Task, volid: string): boolean {
  try {
    cluster.definition(storageOf(volid));
    return true;
  } catch (error) {
    if (cluster.release < 9.2) throw error;
    task.warn(`failed to get path and owner of volume '${volid}': ${errorText(error)}`);
    return false;
  }
}

/** A disk that cannot be freed does not fail the destroy, and before 9.2 is not even a warning. */
async function removeDisk({ cluster, node }: Call, task: Task, volid: string): Promise<void> {
  try {
    const fault = task.strike('leaveDisk');
    if (fault) throw new ApiError(fault.message);
    await freeVolume(cluster, cluster.storeOf(node, volid), volid, task);
  } catch (error) {
    task.signal.throwIfAborted();
    const line = `Could not remove disk '${volid}', check manually: ${errorText(error)}`;
    if (cluster.release >= 9.2) task.warn(line);
    else task.print(line);
  }
}
