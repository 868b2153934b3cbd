import type { Caller } from '../cluster/access.ts';
import { freeVolume } from '../cluster/disks.ts';
import { findAtPath } from '../cluster/outages.ts';
import { describeName, storageOf, type Store, type Volume } from '../cluster/store.ts';
import { ApiError, badParams } from '../errors.ts';
import { contentType, vmId } from '../schema/formats.ts';
import { integer } from '../schema/params.ts';
import { awaitBriefly, route, STORAGE, type Call } from './route.ts';
import { readingStorage, wake } from './storage.ts';

export const volumeRoutes = [
  route(`GET ${STORAGE}/content`, { ...readingStorage, params: { content: contentType, vmid: vmId } }, listContent),
  route(`GET ${STORAGE}/content/{volume}`, { needsWorker: true }, describeVolume),
  route(`DELETE ${STORAGE}/content/{volume}`, { params: { delay: integer(1, 30) } }, deleteVolume),
];

export function parseVolumeName(volid: string): NonNullable<ReturnType<typeof describeName>> {
  const described = describeName(volid);
  if (!described) throw new ApiError(`unable to parse directory volume name '${volid.replace(/^[^:]*:/, '')}'`);
  return described;
}

/** The right to read a volume or attach it to `vmid`. */
export function checkVolumeAccess(caller: Caller, volid: string, vmid?: number): void {
  const { owner } = parseVolumeName(volid);
  const path = `/storage/${storageOf(volid)}`;
  if (caller.can(path, 'Datastore.Allocate') || (owner && owner === vmid)) return;
  if (!owner) return caller.require(path, 'Datastore.AllocateSpace', 'Datastore.Audit');
  caller.require(path, 'Datastore.Audit');
  caller.require(`/vms/${owner}`, 'VM.Config.Disk');
}

/** Silently leaves out what the caller may not read, and the kinds of content that the storage is not set up for. */
async function listContent(call: Call): Promise<unknown[]> {
  const { cluster, caller, node, params } = call;
  await wake(call, cluster.enabledStore(node, call.text('storage')));
  const store = cluster.store(node, call.text('storage'));
  const mayRead = (volid: string): boolean => {
    try {
      checkVolumeAccess(caller, volid);
      return true;
    } catch {
      return false;
    }
  };
  return (params.vmid ? store.ownedBy(call.vmid) : store.volumes)
    .filter(({ content, volid }) => (params.content ?? content) === content && store.accepts(content) && mayRead(volid))
    .map((volume) => contentEntry(store, volume));
}

function contentEntry(store: Store, { volid, content, format, size, ctime, owner, written, base }: Volume): object {
  const entry = { volid, content, format, size, vmid: owner };
  const baseName = base?.volid.slice(store.name.length + 1);
  if (store.isLvm) return { ...entry, ctime: String(ctime) };
  if (store.config.type === 'zfspool')
    return { ...entry, name: volid.replace(/^.*[:/]/, ''), parent: base ? `${baseName}@__base__` : null };
  return {
    ...entry,
    ctime,
    ...(owner && store.holdsFiles && { used: written, parent: base ? `../${baseName}` : null }),
  };
}

function volumeInPath(call: Call): string {
  const [storage, volume] = [call.text('storage'), call.text('volume')];
  if (!volume.includes(':')) return `${storage}:${volume}`;
  if (storageOf(volume) === storage) return volume;
  throw badParams({ volume: `storage ID mismatch (${storageOf(volume)} != ${storage})\n` });
}

/** Does not activate the storage, so a file that is out of reach looks like one that is missing. */
function describeVolume(call: Call): unknown {
  const { cluster, caller, node } = call;
  const volid = volumeInPath(call);
  cluster.definition(storageOf(volid));
  checkVolumeAccess(caller, volid);
  const store = cluster.storeAnyState(node, volid);
  const volume = findAtPath(store, node, volid);
  if (!store || !volume) throw new ApiError(unmeasuredText(store, volid));
  const format = volume.format === 'iso' ? 'raw' : volume.format;
  return {
    path: store.path(volid),
    format,
    size: volume.virtualSize ?? volume.size,
    used: store.isLvm ? 0 : volume.written,
  };
}

function unmeasuredText(store: Store | undefined, volid: string): string {
  const name = volid.replace(':', '/');
  if (store?.isLvm) return `can't get size of '${store.path(volid)}':   Failed to find logical volume "${name}"`;
  if (store?.config.type === 'zfspool') return `zfs error: cannot open '${name}': dataset does not exist`;
  return `volume_size_info on '${volid}' failed - no format`;
}

/** Nothing checks whether a VM uses the volume. Only the task finds out that the storage is disabled or out of reach. */
function deleteVolume(call: Call): Promise<string | null> {
  const { cluster, caller, node } = call;
  const volid = volumeInPath(call);
  const { name } = cluster.definition(storageOf(volid));
  const { owner } = parseVolumeName(volid);
  caller.require(`/storage/${name}`, 'Datastore.Allocate');
  const deletion = call.spawn('imgdel', owner ? `${owner}@${name}` : name, async (task) => {
    const store = cluster.store(node, name);
    await task.work();
    if (store.holdsFiles && !store.find(volid)) task.print(`disk image '${store.path(volid)}' does not exist`);
    await freeVolume(cluster, store, volid, task);
    task.print(`Removed volume '${volid}'`);
  });
  return awaitBriefly(deletion, call.params.delay);
}
