import { randomUUID } from 'node:crypto';
import { ApiError } from '../errors.ts';
import { attachedDrives, hasVolume, printDrive, type Drive } from '../schema/devices.ts';
import { MiB } from '../schema/formats.ts';
import type { Cluster } from './cluster.ts';
import type { Guest } from './guest.ts';
import { isBase, storageOf, type Store, type Volume } from './store.ts';
import type { Task } from './tasks.ts';
import { epochSeconds, sleep } from './time.ts';

export interface DiskSpec {
  owner: number;
  size: number;
  /** A blank disk is refused in a format that the storage lacks. A copy takes the storage's default. */
  format?: string;
  /** What the disk is filled from; with `linked`, what it is laid over. */
  source?: Volume;
  sourcePath?: string;
  linked?: boolean;
  cloudInit?: boolean;
}

/** Makes the disks of one operation, and takes them back if it fails. */
export class DiskMaker {
  readonly #cluster: Cluster;
  readonly #task: Task | undefined;
  readonly #made: [Store, Volume][] = [];

  constructor(cluster: Cluster, task?: Task) {
    this.#cluster = cluster;
    this.#task = task;
  }

  /** The storage lock covers the allocation, but not the `seconds` of copying. */
  async make(store: Store, spec: DiskSpec, seconds = 0): Promise<Volume> {
    if (store.allocations >= (store.config.maxAllocations ?? Infinity)) throw new ApiError(lockTimeoutText(store));
    store.allocations++;
    try {
      const volume = await underStorageLock(this.#cluster, store, this.#task, () => {
        if (!spec.source) checkFormat(store, spec.format, this.#cluster.release);
        const disk = newDisk(store, spec);
        checkRoom(store, disk, store.reserves(disk) ? disk.size : 0);
        this.#checkCopyFits(store, disk, spec);
        store.put(disk);
        this.#made.push([store, disk]);
        return disk;
      });
      if (spec.source?.diskId && volume.diskId)
        await this.#cluster.runner?.copyDisk?.(spec.source.diskId, volume.diskId);
      if (spec.source && this.#task) {
        await (spec.linked ? sleep(seconds, this.#task.signal) : store.bandwidth.copy(seconds, this.#task.signal));
        await this.#task.work();
      }
      return volume;
    } finally {
      store.allocations--;
    }
  }

  /** A full or linked copy of a drive's volume, as clone, import and move make it. */
  copy(store: Store, spec: DiskSpec & { source: Volume }, seconds: number): Promise<Volume> {
    const { format = spec.source.format } = spec;
    const used = store.formatFor(format);
    if (spec.format && used !== format && this.#cluster.release >= 9.2) {
      this.#task?.print(
        `format '${format}' is not supported by the target storage '${store.name}' - using '${used}' instead`,
      );
    }
    return this.make(store, { ...spec, format: used }, seconds);
  }

  /** A thin storage takes any disk and fills up during the copy, and only the log says so. Ceph would block instead. */
  #checkCopyFits(store: Store, disk: Volume, { source, sourcePath }: DiskSpec): void {
    if (!store.thin || disk.written <= store.free || store.config.type === 'rbd') return;
    this.#task?.print(`qemu-img: error while writing at byte ${store.free}: No space left on device`);
    const files = `${sourcePath} zeroinit:${store.path(disk.volid)}`;
    const command = `/usr/bin/qemu-img convert -p -n -f ${source?.format} -O ${disk.format} ${files}`;
    throw new ApiError(`copy failed: command '${command}' failed: exit code 1`);
  }

  undo(): void {
    for (const [store, volume] of this.#made.splice(0)) store.remove(volume.volid);
  }
}

export function newDisk(store: Store, spec: DiskSpec): Volume {
  const { owner, size, format = store.formatFor(undefined), source, linked, cloudInit } = spec;
  const taken = new Set(store.ownedBy(owner).map(({ volid }) => Number(/-disk-(\d+)[^/]*$/.exec(volid)?.[1])));
  let number = 0;
  while (taken.has(number)) number++;
  const stem = `vm-${owner}-${cloudInit ? 'cloudinit' : `disk-${number}`}`;
  const fileFormat = linked ? 'qcow2' : format;
  const name = store.holdsFiles ? `${owner}/${stem}.${fileFormat}` : stem;
  // A clone on LVM-thin does not carry its origin in its name, and lives on without it.
  const isTied = linked && source && store.config.type !== 'lvmthin';
  const prefix = isTied ? `${source.volid}/` : `${store.name}:`;
  return {
    volid: prefix + name,
    content: 'images',
    format: store.holdsFiles ? fileFormat : 'raw',
    size: store.sizeFor(size),
    written: linked ? 0 : (source?.written ?? 0),
    ctime: epochSeconds(),
    owner,
    base: isTied ? source : undefined,
    url: source?.url,
    diskId: randomUUID(),
  };
}

const perlPlugins: Record<string, string> = { lvm: 'LVM', lvmthin: 'LvmThin', zfspool: 'ZFSPool' };

/** Ceph ignores the format, and any file can lie in a folder. */
function checkFormat({ config: { type } }: Store, format: string | undefined, release: number): void {
  const plugin = perlPlugins[type];
  if (!plugin || (format ?? 'raw') === 'raw') return;
  const why =
    type === 'lvm' && format === 'qcow2' && release >= 9
      ? 'snapshot-as-volume-chain option need to be enabled to use qcow2 format'
      : `unsupported format '${format}'`;
  throw new ApiError(`${why} at /usr/share/perl5/PVE/Storage/${plugin}Plugin.pm line 87.`);
}

function checkRoom(store: Store, { volid }: Volume, bytes: number): void {
  if (bytes <= store.free) return;
  const name = volid.replace(':', '/');
  if (store.holdsFiles)
    throw new ApiError(`unable to create image: qemu-img: ${store.path(volid)}: No space left on device`);
  if (store.config.type === 'zfspool') throw new ApiError(`zfs error: cannot create '${name}': out of space`);
  throw new ApiError(`not enough free space (${Math.floor(store.free / 1024)} < ${Math.ceil(bytes / 1024)})`);
}

export function growVolume(store: Store, volume: Volume, bytes: number): void {
  const size = store.sizeFor(bytes);
  const needed = store.reserves(volume) ? size - volume.size : 0;
  if (needed > store.free && store.config.type === 'zfspool') {
    const name = volume.volid.replace(':', '/');
    throw new ApiError(`zfs error: cannot set property for '${name}': size is greater than available space`);
  }
  checkRoom(store, volume, needed);
  store.change(volume, { size });
}

export async function freeVolume(cluster: Cluster, store: Store, volid: string, task?: Task): Promise<void> {
  await underStorageLock(cluster, store, task, () => {
    if (hasLinkedClones(store, volid))
      throw new ApiError(`base volume '${volid.replace(/^[^:]*:/, '')}' is still in use by linked clones`);
    store.remove(volid);
  });
}

export function hasLinkedClones(store: Store, volid: string): boolean {
  const volume = store.find(volid);
  return volume !== undefined && isBase(volid) && store.volumes.some((other) => other.base === volume);
}

/** Turns a VM's disks into the read-only bases of a template, at once. */
export function freezeDisks(cluster: Cluster, guest: Guest): void {
  for (const [key, drive] of unfrozenDisks(cluster, guest)) {
    freeze(guest, key, drive, cluster.storeAnyState(guest.node, drive.file));
  }
}

/** As a task does it: disk by disk, each under its storage's lock, so a failure leaves the rest as they were. */
export async function freezeDisksInTask(cluster: Cluster, guest: Guest, task: Task, only?: string): Promise<void> {
  for (const [key, drive] of unfrozenDisks(cluster, guest).filter(([name]) => (only ?? name) === name)) {
    const store = cluster.storeOf(guest.node, drive.file);
    await underStorageLock(cluster, store, task, () => freeze(guest, key, drive, store));
  }
}

/** Plain LVM has no bases. */
function unfrozenDisks(cluster: Cluster, { config }: Guest): [string, Drive][] {
  return attachedDrives(config)
    .filter(([, drive]) => hasVolume(drive) && drive.media !== 'cdrom')
    .filter(([, { file }]) => !isBase(file) && cluster.definition(storageOf(file)).type !== 'lvm');
}

function freeze(guest: Guest, key: string, drive: Drive, store: Store | undefined): void {
  const volume = store?.find(drive.file);
  if (!store || !volume) return;
  store.change(volume, { volid: volume.volid.replace(/vm-(?=[^/]+$)/, 'base-') });
  guest.config[key] = printDrive({ ...drive, file: volume.volid });
}

/** The virtual size and the file size of a typical cloud image. */
export const typicalImage = { virtualSize: 2252 * MiB, size: 600 * MiB };

function lockTimeoutText(store: Store): string {
  return store.shared
    ? `cfs-lock 'storage-${store.name}' error: got lock request timeout`
    : `can't lock file '/var/lock/pve-manager/pve-storage-${store.name}' - got timeout`;
}

export const storageLockKey = (store: Store): string => `storage/${store.node}/${store.name}`;

async function underStorageLock<T>(cluster: Cluster, store: Store, task: Task | undefined, run: () => T): Promise<T> {
  if (store.shared && !cluster.quorate) throw new ApiError(`cfs-lock 'storage-${store.name}' error: no quorum!`);
  const { lockWait, allocate } = cluster.seconds;
  const request = {
    key: storageLockKey(store),
    seconds: lockWait,
    timeoutText: lockTimeoutText(store),
    signal: task?.signal,
  };
  return cluster.locks.hold(request, async () => {
    await sleep(allocate, task?.signal);
    return run();
  });
}
