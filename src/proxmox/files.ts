// Removes a machine's seeds, and the disks that Proxmox left behind. A file counts as gone only on proof.
import { storageOf } from '../core/ids.ts';
import type { FileRemoval, Kept } from '../core/machine/attempt.ts';
import type { FileRef } from '../core/machine/claim.ts';
import { ReasonError } from '../core/reasons.ts';
import { hasCode, hasReason, ignoring } from './client/errors.ts';
import type { ProxmoxApi } from './client/index.ts';
import type { ListedTask } from './client/tasks.ts';
import { machineTag } from './marks.ts';
import { keptForCopies } from './vm/copies.ts';
import { requireCluster } from './vm/locate.ts';
import { drivesOf, driveWithSerial, volumeNamesOf } from './vm/read-config.ts';

/** Long enough for the deletions of one batch to share one answer. */
const RIGHTS_MAX_AGE_MS = 1_000;

export async function removeFiles(api: ProxmoxApi, removal: FileRemoval, notAfter: number): Promise<Kept> {
  const { seeds, disks, machine } = removal;
  await requireCluster(api, removal);
  const marks = machine && { ...machine, name: machine.ref.name, tag: machineTag(machine.cluster, machine.ref) };
  const kept = marks ? await keptForCopies(api, marks, seeds) : { seeds: [], warnings: [] };
  // A seed's name holds the machine's UUID, so it can be nobody else's. Deleting one that is not there succeeds.
  for (const seed of seeds.filter((seed) => !kept.seeds.includes(seed))) {
    await reach(api, seed, ({ host, volid }) => api.until(notAfter).deleteVolume(host, volid));
  }
  for (const disk of disks) await reach(api, disk, (reached) => removeStrayDisk(api, reached, notAfter));
  return kept;
}

/** Works on a file through its own host or, on a shared storage, any other. It is gone with its storage or its host. */
async function reach(api: ProxmoxApi, file: FileRef, work: (file: FileRef) => Promise<unknown>): Promise<void> {
  try {
    await work(file);
  } catch (error) {
    if (hasCode(error, 'NoSuchStorage')) return;
    if (!hasReason(error, 'HostOffline', 'StorageOffline')) throw error;
    const nodes = await api.nodes();
    const views = [];
    for (const { node } of nodes.filter(({ node, status }) => status === 'online' && node !== file.host)) {
      const storages = await api.storages(node).catch(ignoring('HostOffline', 'ProxmoxUnreachable'));
      const storage = storages?.find(({ storage }) => storage === storageOf(file.volid));
      if (storage?.shared && storage.active) return void (await work({ ...file, host: node }));
      if (storages) views.push(storage);
    }
    const wasLocal = views.length > 0 && !views.some((storage) => storage?.shared);
    if (!wasLocal || nodes.some(({ node }) => node === file.host)) throw error;
  }
}

const ownerOf = ({ volid }: FileRef): number => Number(/[:/]vm-(\d+)-[^/]+$/.exec(volid)?.[1]);

/** A destroy that cannot free a disk does not fail. */
async function removeStrayDisk(api: ProxmoxApi, disk: FileRef, notAfter: number): Promise<void> {
  const { host, volid } = disk;
  const listed = await isListed(api, disk);
  if (listed === false) return;
  // Listed first and checked second: a newcomer claims its VMID before it makes a disk of the same name.
  const inUse = await isInUse(api, disk);
  if (inUse) return;
  const certain = listed !== undefined && inUse !== undefined;
  if (!certain && (await wasFreed(api, disk))) return;

  const free = `run \`pvesm free ${volid}\` on ${host}`;
  if (inUse === undefined) {
    const cure = `Grant VM.Audit on /vms; or, unless that guest uses the disk, ${free} and then \`slipway delete --forget\`.`;
    const message = `Disk ${volid} may be left behind, or belong to guest ${ownerOf(disk)}, which the token cannot read.`;
    throw new ReasonError('LostAccess', `${message} ${cure}`);
  }
  if ((await api.until(notAfter).deleteVolume(host, volid).catch(ignoring('PermissionDenied'))) !== undefined) return;
  const unseen = listed ? '' : ' and then `slipway delete --forget`, since the token could not see that it is gone';
  const cure = `Grant Datastore.Allocate on /storage/${storageOf(volid)}; or ${free}${unseen}.`;
  throw new ReasonError(
    'PermissionDenied',
    `Proxmox ${listed ? 'left' : 'may have left'} disk ${volid} behind. ${cure}`,
  );
}

/** Undefined if the list would not show it. Proxmox leaves out, without a word, what the token may not see. */
async function isListed(api: ProxmoxApi, disk: FileRef): Promise<boolean | undefined> {
  const { host, volid } = disk;
  const [storage, vmid] = [storageOf(volid), ownerOf(disk)];
  const volumes = await api.volumes(host, storage, { vmid }).catch(ignoring('PermissionDenied'));
  if (!volumes) return (await api.isStorageDefined(host, storage)) ? undefined : false;
  if (volumes.some((volume) => volume.volid === volid)) return true;

  const rights = await api.recently(`rights/${storage}`, RIGHTS_MAX_AGE_MS, () =>
    api.privileges(`/storage/${storage}`),
  );
  const maySee =
    rights.includes('Datastore.Allocate') ||
    (rights.includes('Datastore.Audit') && (await api.privileges(`/vms/${vmid}`)).includes('VM.Config.Disk'));
  return maySee && (await api.diskStorage(host, storage)) ? false : undefined;
}

/** Undefined if a guest that cannot be read has the disk's VMID. */
async function isInUse(api: ProxmoxApi, disk: FileRef): Promise<boolean | undefined> {
  const vmid = ownerOf(disk);
  if (await api.isFree(vmid)) return false;
  const holder = (await api.guests()).find((guest) => guest.vmid === vmid);
  if (holder?.type !== 'qemu') return undefined;
  const config = await api.config({ host: holder.node, vmid });
  if (config.lock) {
    const cure = `If no task is working on it, run \`qm unlock ${vmid}\` on ${holder.node}.`;
    throw new ReasonError('VmLocked', `${disk.volid} may belong to the new VM ${vmid}, which is locked. ${cure}`);
  }
  // A volume that is being handed over has its new name before any config lists it.
  const awaited = volumeNamesOf(config).find((name) => !driveWithSerial(config, vmid, name));
  if (awaited)
    throw new ReasonError('VmLocked', `${disk.volid} may be the volume ${awaited}, on its way to VM ${vmid}.`);
  return drivesOf(config).some(({ volid }) => volid === disk.volid);
}

/** By the logs of the tasks that destroyed its VM. On 8.4 they end `OK` even when they leave a disk. */
async function wasFreed(api: ProxmoxApi, disk: FileRef): Promise<boolean> {
  const online = await api.onlineHosts();
  const succeeded = ({ exit = '' }: ListedTask): boolean => /^(OK|WARNINGS)/.test(exit);
  for (const host of new Set([disk.host, ...online])) {
    const tasks = await api.tasks.history(host, { vmid: ownerOf(disk) });
    const destroys = tasks.filter((task) => task.type === 'qmdestroy' && succeeded(task));
    if (!destroys[0]) continue;
    // A create that fails at joining its pool leaves its disks too.
    const since = tasks.slice(0, tasks.indexOf(destroys[0]));
    if (since.some((task) => task.type === 'qmcreate' && task.exit !== undefined && !succeeded(task))) return false;
    const logs = await Promise.all(destroys.slice(0, 5).map((task) => api.tasks.log(task)));
    return !logs.flat().some((line) => line.includes(`'${disk.volid}'`) && /could not remove|failed/i.test(line));
  }
  return false;
}
