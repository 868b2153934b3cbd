import { ApiError } from '../errors.ts';
import { drivesOf, hasVolume, printDrive } from '../schema/devices.ts';
import { MiB } from '../schema/formats.ts';
import type { Cluster } from './cluster.ts';
import type { Guest } from './guest.ts';
import { isBase, type Store, type Volume } from './store.ts';
import type { Task } from './tasks.ts';
import { epochSeconds, sleep } from './time.ts';

export interface DiskSpec {
  owner: number;
  size: number;
  /** Used where the storage has a choice. */
  format?: string;
  /** What the disk is filled from; with `linked`, what it is laid over. */
  source?: Volume;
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
        const disk = newDisk(store, spec);
        checkRoom(store, disk, store.footprint(disk));
        store.put(disk);
        this.#made.push([store, disk]);
        return disk;
      });
      if (spec.source && this.#task) {
        await (spec.linked ? sleep(seconds, this.#task.signal) : store.bandwidth.copy(seconds, this.#task.signal));
        await this.#task.work();
      }
      return volume;
    } finally {
      store.allocations--;
    }
  }

  undo(): void {
    for (const [store, volume] of this.#made.splice(0)) store.remove(volume.volid);
  }
}

export function newDisk(store: Store, { owner, size, format = 'raw', source, linked, cloudInit }: DiskSpec): Volume {
  const taken = new Set(store.ownedBy(owner).map(({ volid }) => Number(/-disk-(\d+)[^/]*$/.exec(volid)?.[1])));
  let number = 0;
  while (taken.has(number)) number++;
  const stem = `vm-${owner}-${cloudInit ? 'cloudinit' : `disk-${number}`}`;
  const fileFormat = linked ? 'qcow2' : format;
  const name = store.holdsFiles ? `${owner}/${stem}.${fileFormat}` : stem;
  // LVM-thin snapshots do not carry their origin in their name.
  const prefix = linked && source && store.config.type !== 'lvmthin' ? `${source.volid}/` : `${store.name}:`;
  return {
    volid: prefix + name,
    content: 'images',
    format: store.holdsFiles ? fileFormat : 'raw',
    size,
    written: linked ? 0 : (source?.written ?? 0),
    ctime: epochSeconds(),
    owner,
    base: linked ? source : undefined,
    url: source?.url,
  };
}

/** A thin pool never refuses: it overcommits, and the guest finds out later. */
export function checkRoom(store: Store, { volid }: Volume, bytes: number): void {
  if (bytes <= store.free || (store.thin && !store.holdsFiles)) return;
  const name = volid.replace(':', '/');
  if (store.holdsFiles) throw new ApiError('copy failed: No space left on device');
  if (store.config.type === 'zfspool') throw new ApiError(`zfs error: cannot create '${name}': out of space`);
  throw new ApiError(`not enough free space (${Math.floor(store.free / 1024)} < ${Math.ceil(bytes / 1024)})`);
}

export async function freeVolume(cluster: Cluster, store: Store, volid: string, task?: Task): Promise<void> {
  await underStorageLock(cluster, store, task, () => {
    if (hasLinkedClones(store, volid)) throw new ApiError(`base volume '${volid}' is still in use by linked clones`);
    store.remove(volid);
  });
}

export function hasLinkedClones(store: Store, volid: string): boolean {
  const volume = store.find(volid);
  return volume !== undefined && isBase(volid) && store.volumes.some((other) => other.base === volume);
}

/** Turns a VM's disks into the read-only bases of a template. Plain LVM has no such thing. */
export function freezeDisks(cluster: Cluster, guest: Guest): void {
  for (const [key, drive] of drivesOf(guest.config)) {
    if (!hasVolume(drive) || drive.media === 'cdrom') continue;
    const store = cluster.storeAnyState(guest.node, drive.file);
    const volume = store?.find(drive.file);
    if (!store || !volume || store.config.type === 'lvm') continue;
    store.change(volume, { volid: volume.volid.replace(/vm-(?=[^/]+$)/, 'base-') });
    guest.config[key] = printDrive({ ...drive, file: volume.volid });
  }
}

/** The virtual size and the file size of a typical cloud image. */
export const typicalImage = { virtualSize: 2252 * MiB, size: 600 * MiB };

function lockTimeoutText(store: Store): string {
  return store.shared
    ? `cfs-lock 'storage-${store.name}' error: got lock request timeout`
    : `can't lock file '/var/lock/pve-manager/pve-storage-${store.name}' - got timeout`;
}

async function underStorageLock<T>(cluster: Cluster, store: Store, task: Task | undefined, run: () => T): Promise<T> {
  if (store.shared && !cluster.quorate) throw new ApiError(`cfs-lock 'storage-${store.name}' error: no quorum!`);
  const { lockWait, allocate } = cluster.seconds;
  const key = `storage/${store.node}/${store.name}`;
  const request = { key, seconds: lockWait, timeoutText: lockTimeoutText(store), signal: task?.signal };
  return cluster.locks.hold(request, async () => {
    await sleep(allocate, task?.signal);
    return run();
  });
}
