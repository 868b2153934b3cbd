// `move_disk` with `target-vmid`: a disk is renamed for another VM of the same host.
import { newDisk, storageLockKey } from '../cluster/disks.ts';
import { checkUnlocked, digestOf, isRunning, isTemplate, type Guest } from '../cluster/guest.ts';
import { applyChanges } from '../cluster/hotplug.ts';
import { isBase, storageOf } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
import { isUsedBySnapshot } from '../cluster/vm-snapshots.ts';
import { ApiError, badParams } from '../errors.ts';
import { hasVolume, isCdrom, printDrive, readDrive, type Drive } from '../schema/devices.ts';
import { printSize, splitList } from '../schema/formats.ts';
import { splitProperties } from '../schema/property-string.ts';
import type { Call } from './route.ts';

interface HandOver {
  source: Guest;
  target: Guest;
  key: string;
  targetKey: string;
  drive: Drive;
}

export function handOver(call: Call): string {
  const { cluster, caller, node, vmid } = call;
  const targetVmid = Number(call.params['target-vmid']);
  caller.require(`/vms/${targetVmid}`, 'VM.Config.Disk');
  if (targetVmid === vmid) throw badParams({ 'target-vmid': 'must be different than source VMID to reassign disk' });
  const { key, targetKey, drive } = check(call);
  caller.require(`/storage/${storageOf(drive.file)}`, 'Datastore.AllocateSpace');
  return call.spawn('qmmove', `${vmid}-${key}>${targetVmid}-${targetKey}`, (task) =>
    cluster.lockVm({ node, vmid, task }, () =>
      cluster.lockVm({ node, vmid: targetVmid, task }, () => reassign(call, task)),
    ),
  ).upid;
}

/** Protection forbids none of this. */
function check(call: Call): HandOver {
  const { cluster, vmid, params } = call;
  const [key, targetKey] = [call.text('disk'), params['target-disk'] ?? call.text('disk')];
  const [listed, target] = [cluster.guests.get(vmid), cluster.guests.get(Number(params['target-vmid']))];
  if (!listed) throw new ApiError(`could not find VM ${vmid}`);
  if (!target) throw new ApiError(`could not find target VM ${params['target-vmid']}`);
  if (listed.node !== target.node)
    throw new ApiError(`Both VMs need to be on the same node (${listed.node} != ${target.node})`);
  const source = call.vm;
  for (const guest of [source, target]) checkUnlocked(guest);
  if (isTemplate(source) || isTemplate(target)) throw new ApiError("Can't move disks from or to template VMs");
  checkDigest(source, params.digest);
  checkDigest(target, params['target-digest']);
  if (!source.config[key]) throw new ApiError(`Disk '${key}' for VM '${vmid}' does not exist`);
  if (target.config[targetKey])
    throw new ApiError(`Target disk key '${targetKey}' is already in use for VM '${target.vmid}'`);
  const drive = readDrive(source.config[key]);
  if (isCdrom(drive)) throw new ApiError("CD drive contents can't be moved to another VM");
  if (!hasVolume(drive)) throw new ApiError(`Volume '${drive.file}' not managed by PVE`);
  if (isUsedBySnapshot(source, drive.file)) throw new ApiError("Can't move disk used by a snapshot to another VM");
  if (isBase(drive.file)) throw new ApiError('Storage does not support moving of this disk to another VM');
  if (isRunning(source) && !key.startsWith('unused'))
    throw new ApiError('Cannot move disk to another VM while the source VM is running - detach first');
  return { source, target, key, targetKey, drive };
}

function checkDigest(guest: Guest, digest: string | undefined): void {
  if (!digest || digest === digestOf(guest)) return;
  throw new ApiError(`VM ${guest.vmid}: detected modified configuration - file changed by other user? Try again.`);
}

/** Three writes with no undo and no config lock: the rename, the source's config, and the target's. */
async function reassign(call: Call, task: Task): Promise<void> {
  const { cluster } = call;
  const { source, target, key, targetKey, drive } = check(call);
  task.print(`reassign disk '${key}' from VM '${source.vmid}' as '${targetKey}' to VM '${target.vmid}'`);
  await task.work();
  const { volid, size } = await rename(call, task, drive.file, target.vmid);
  task.mayDie('afterRename');

  cluster.checkWritable(source);
  const order = splitList(splitProperties(source.config.boot, 'legacy').order);
  if (order.includes(key)) source.config.boot = `order=${order.filter((device) => device !== key).join(';')}`;
  delete source.config[key];
  task.mayDie('afterRelease');

  if (targetKey.startsWith('unused')) return void (target.config[targetKey] = volid);
  target.pending[targetKey] = printDrive({ ...drive, file: volid, size: printSize(size) });
  await applyChanges(cluster, target, { changed: [targetKey], force: false, task });
}

/** The disk takes the lowest free number of its new owner. A linked clone keeps its base's name in front. */
function rename(call: Call, task: Task, volid: string, owner: number): Promise<{ volid: string; size: number }> {
  const { cluster, node } = call;
  const store = cluster.storeOf(node, volid);
  const timeoutText = `can't lock file '/var/lock/pve-manager/pve-storage-${store.name}' - got timeout`;
  const lock = { key: storageLockKey(store), seconds: cluster.seconds.lockWait, timeoutText, signal: task.signal };
  return cluster.locks.hold(lock, () => {
    const volume = store.find(volid);
    if (!volume) throw new ApiError(`rename '${store.path(volid)}' failed - No such file or directory`);
    const { format, size, base } = volume;
    store.change(volume, { owner, volid: newDisk(store, { owner, size, format, source: base, linked: !!base }).volid });
    return volume;
  });
}
