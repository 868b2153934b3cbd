import { ApiError } from '../errors.ts';
import { drivesOf, hasVolume, isCdrom, isCloudInit, printDrive, type Drive } from '../schema/devices.ts';
import type { Cluster } from './cluster.ts';
import { hasLinkedClones, newDisk } from './disks.ts';
import { checkUnlocked, isRunning, type Guest } from './guest.ts';
import { describeName, storageOf, type Store } from './store.ts';
import type { Task } from './tasks.ts';

export interface Migration {
  target: string;
  /** Where the local disks of each storage go. Disks on a shared storage stay where they are. */
  storageFor?: (source: string) => string;
  withLocalDisks?: boolean;
}

export function localDrives(cluster: Cluster, { node, config }: Guest): [string, Drive][] {
  return drivesOf(config).filter(([, drive]) => hasVolume(drive) && !cluster.storeAnyState(node, drive.file)?.shared);
}

/** The body of a `qmigrate` task. The exit status never gives the cause; only the log does. */
export async function migrateVm(cluster: Cluster, guest: Guest, task: Task, migration: Migration): Promise<void> {
  checkUnlocked(guest);
  guest.config.lock = 'migrate';
  const move = async (): Promise<void> => {
    if (!cluster.host(migration.target).online) {
      throw new ApiError("Can't connect to destination address using public key");
    }
    checkVolumes(cluster, guest, task, migration);
    await task.work(cluster.seconds.migrate);
    moveGuest(cluster, guest, migration);
  };
  const abort = (cause: string): string => {
    task.print(`ERROR: migration aborted (duration 00:00:01): ${cause}`);
    return 'migration aborted';
  };
  await task.attempt(move, abort, () => delete guest.config.lock);
  delete guest.config.lock;
  task.print('migration finished successfully (duration 00:00:01)');
}

/** Moves a guest with its local disks, which may get other names. ISOs stay behind. */
export function moveGuest(cluster: Cluster, guest: Guest, migration: Migration): void {
  if (migration.target === guest.node) return;
  const moves = localDrives(cluster, guest)
    .filter(([, drive]) => !isCdrom(drive))
    .map(([key, drive]) => ({ key, drive, to: destination(cluster, drive, migration) }));
  for (const { key, drive, to } of moves) {
    const from = cluster.storeAnyState(guest.node, drive.file);
    const source = from?.find(drive.file);
    if (!source) continue;
    const { size, format } = source;
    const copy = newDisk(to, { owner: guest.vmid, size, format, source, cloudInit: isCloudInit(drive) });
    to.put({ ...copy, diskId: source.diskId });
    from?.remove(source.volid);
    guest.config[key] = printDrive({ ...drive, file: copy.volid });
  }
  guest.node = migration.target;
}

function destination(cluster: Cluster, { file }: Drive, { target, storageFor }: Migration): Store {
  return cluster.store(target, storageFor?.(storageOf(file)) ?? storageOf(file));
}

function checkVolumes(cluster: Cluster, guest: Guest, task: Task, migration: Migration): void {
  const drives = localDrives(cluster, guest).map(([, drive]) => drive);
  const blockers = drives.flatMap((drive) => {
    const why = blocker(cluster, guest, drive, migration);
    return why ? [`can't migrate local disk '${drive.file}': ${why}`] : [];
  });
  for (const line of blockers) task.print(line);
  if (blockers.length > 0) throw new ApiError("Problem found while scanning volumes - can't migrate VM - check log");
  for (const drive of drives) {
    const base = /(base-[^/]+)\//.exec(drive.file)?.[1];
    if (base) {
      throw new ApiError(
        `Problem found while scanning volumes - can't migrate '${drive.file}' as it's a clone of '${base}'`,
      );
    }
    if (!isRunning(guest))
      checkStream(cluster.storeOf(guest.node, drive.file), destination(cluster, drive, migration), drive);
  }
}

function blocker(cluster: Cluster, guest: Guest, drive: Drive, { withLocalDisks }: Migration): string | undefined {
  const owner = describeName(drive.file)?.owner;
  if (isCdrom(drive)) return 'local cdrom image';
  if (owner !== guest.vmid) return `owned by other VM (owner = VM ${owner})`;
  if (hasLinkedClones(cluster.storeOf(guest.node, drive.file), drive.file)) return 'referenced by linked clone(s)';
  if (!isRunning(guest) || withLocalDisks) return undefined;
  return "can't live migrate attached local disks without with-local-disks option";
}

/** A stopped VM's disks are streamed as they are, not converted, and ZFS speaks only to ZFS. */
function checkStream(from: Store, to: Store, { file }: Drive): void {
  const format = describeName(file)?.format ?? 'raw';
  const [fromType, toType] = [from.config.type, to.config.type];
  const failed = `storage migration for '${file}' to storage '${to.name}' failed`;
  if (!to.formats.includes(format)) {
    throw new ApiError(`${failed} - unsupported format '${format}' for storage type ${toType}`);
  }
  if ((fromType === 'zfspool') !== (toType === 'zfspool')) {
    throw new ApiError(`${failed} - cannot migrate from storage type '${fromType}' to '${toType}'`);
  }
}
