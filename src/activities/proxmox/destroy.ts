import { hasReason, ignoring } from '../../clients/proxmox/errors.ts';
import type { ProxmoxApi } from '../../clients/proxmox/index.ts';
import type { Claim, FileRef } from '../../model/machine.ts';
import { ReasonError } from '../../model/reasons.ts';
import { locate } from './locate.ts';
import { drivesOf, storageOf } from './sighting.ts';

/** A storage's lock times out rather than queues, so bursts are thinned out here. */
const DESTROYS_PER_HOST = 4;

export function destroyVm(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<string[]> {
  const lane = api.transport.lane(`destroy/${claim.placement.host}`, DESTROYS_PER_HOST);
  return lane(async () => {
    const found = await locate(api, claim);
    if (found.state !== 'ours') return [];
    const warnings = await api.until(notAfter).destroy(found.vm);
    // From here on, a VMID in use that the token may not see is a newcomer's.
    const after = (await api.isFree(found.vm.vmid)) ? undefined : await locate(api, { ...claim, stage: 'reserved' });
    if (after?.state === 'ours') throw new ReasonError('ConfigChanged', `VM ${found.vm.vmid} outlived its destroy.`);
    return warnings;
  });
}

export async function removeFiles(
  api: ProxmoxApi,
  { seeds, disks }: Pick<Claim, 'seeds' | 'disks'>,
  notAfter: number,
): Promise<void> {
  await removeSeeds(api, seeds, notAfter);
  await removeStrayDisks(api, disks, notAfter);
}

/** A seed's name holds the machine's UUID, so it can be nobody else's. Deleting one that is not there succeeds. */
async function removeSeeds(api: ProxmoxApi, seeds: FileRef[], notAfter: number): Promise<void> {
  for (const { host, volid } of seeds) {
    await api.until(notAfter).deleteVolume(host, volid).catch(ignoring('StorageUnusable'));
  }
}

/** Removes recorded disks that Proxmox left behind, which it does without failing the destroy. */
async function removeStrayDisks(api: ProxmoxApi, disks: FileRef[], notAfter: number): Promise<void> {
  for (const disk of await stillThere(api, disks)) {
    // Listed first and checked second: a newcomer claims its VMID before it makes a disk of the same name.
    if (await isInUse(api, disk)) continue;
    try {
      await api.until(notAfter).deleteVolume(disk.host, disk.volid);
    } catch (error) {
      if (!hasReason(error, 'PermissionDenied')) throw error;
      const cure = `Run \`pvesm free ${disk.volid}\` on ${disk.host}, or grant Datastore.Allocate on that storage.`;
      throw new ReasonError('PermissionDenied', `Proxmox left disk ${disk.volid} behind. ${cure}`);
    }
  }
}

const ownerOf = ({ volid }: FileRef): number => Number(/[:/]vm-(\d+)-[^/]+$/.exec(volid)?.[1]);

async function stillThere(api: ProxmoxApi, disks: FileRef[]): Promise<FileRef[]> {
  const listed = new Map<string, string[]>();
  const found: FileRef[] = [];
  for (const disk of disks) {
    const [storage, vmid] = [storageOf(disk.volid), ownerOf(disk)];
    const key = `${disk.host}/${storage}/${vmid}`;
    const volids = listed.get(key) ?? (await api.volumes(disk.host, storage, { vmid })).map(({ volid }) => volid);
    listed.set(key, volids);
    if (volids.includes(disk.volid)) found.push(disk);
  }
  return found;
}

async function isInUse(api: ProxmoxApi, disk: FileRef): Promise<boolean> {
  const vmid = ownerOf(disk);
  if (await api.isFree(vmid)) return false;
  const holder = (await api.guests()).find((guest) => guest.vmid === vmid);
  // What cannot be read may be using it.
  if (holder?.type !== 'qemu') return true;
  const config = await api.config({ host: holder.node, vmid });
  if (config.lock)
    throw new ReasonError('VmLocked', `Whose ${disk.volid} is shows once the new VM ${vmid} is unlocked.`);
  return drivesOf(config).some(({ volid }) => volid === disk.volid);
}

/** Waits for those of our running tasks that may be this claim's. An upload's runs on whichever host received it. */
export async function awaitTasks(api: ProxmoxApi, { placement }: Claim): Promise<void> {
  const hosts = (await api.nodes()).filter(({ status }) => status === 'online');
  const lists = await Promise.all(hosts.map(({ node }) => api.tasks.list(node, {}).catch(ignoring('HostOffline'))));
  const mayBeOurs = lists
    .flatMap((tasks) => tasks ?? [])
    .filter(({ exit }) => exit === undefined)
    .filter(({ type, id }) => {
      if (type === 'qmclone') return id === String(placement.cloneSource?.vmid);
      return type === 'imgcopy' || id === String(placement.vmid);
    });
  await Promise.all(mayBeOurs.map((task) => api.tasks.awaitEnd(task)));
}
