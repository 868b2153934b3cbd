import { ApiError } from '../errors.ts';
import { attachedDrives, printDrive } from '../schema/devices.ts';
import { printSize } from '../schema/formats.ts';
import type { Cluster } from './cluster.ts';
import { hasLinkedClones, newDisk } from './disks.ts';
import { checkUnlocked, isRunning, type Guest } from './guest.ts';
import { localDevicesOf, unmappedOn } from './local-devices.ts';
import { checkReplicable, jobTo, replicate, replicatedDisksOf, turnJobAround } from './replication.ts';
import { describeName, storageOf, type Store, type Volume } from './store.ts';
import type { Task } from './tasks.ts';
import { localVolumesOf, renameVolumes, volumeUsesOf, type VolumeUse } from './vm-volumes.ts';

export interface Migration {
  target: string;
  /** Where the local disks of each storage go. Disks on a shared storage stay where they are. */
  storageFor?: (source: string) => string;
  withLocalDisks?: boolean;
}

/** The body of a `qmigrate` task. The exit status never gives the cause; only the log does. */
export async function migrateVm(cluster: Cluster, guest: Guest, task: Task, migration: Migration): Promise<void> {
  checkUnlocked(guest);
  guest.config.lock = 'migrate';
  const move = async (): Promise<void> => {
    checkReplication(guest, migration.target);
    checkDevices(cluster, guest, migration.target);
    for (const { volid } of volumeUsesOf(guest)) if (isVolume(volid)) destination(cluster, guest, volid, migration);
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

const isVolume = (volid: string): boolean => /^[^/]+:/.test(volid);
const isIso = ({ cdrom, is_cloudinit }: VolumeUse): boolean => cdrom && !is_cloudinit;

const replicatedTo = (cluster: Cluster, guest: Guest, target: string): string[] =>
  jobTo(guest, target) ? replicatedDisksOf(cluster, guest) : [];

/** Moves a guest with its local disks, which may get other names. ISOs stay behind, and so do replicated disks. */
export function moveGuest(cluster: Cluster, guest: Guest, migration: Migration): void {
  const { node: origin, vmid: owner } = guest;
  if (migration.target === origin) return;
  const replicated = replicatedTo(cluster, guest, migration.target);
  const moves = localVolumesOf(cluster, guest)
    .filter((use) => isVolume(use.volid) && !isIso(use) && !replicated.includes(use.volid))
    .map((use) => ({ use, to: destination(cluster, guest, use.volid, migration) }));
  if (replicated.length > 0) replicate(cluster, guest, migration.target);
  const names = new Map<string, string>();
  for (const { use, to } of moves) {
    const from = cluster.storeAnyState(origin, use.volid);
    const source = from?.find(use.volid);
    if (!source) continue;
    correctSize(guest, source);
    const format = to.formatFor(source.format);
    const copy = newDisk(to, { owner, size: source.size, format, source, cloudInit: use.is_cloudinit });
    if (use.is_vmstate) copy.volid = copy.volid.replace(/-disk-\d+/, /-state-[\w-]+/.exec(use.volid)?.[0] ?? '');
    to.put({ ...copy, diskId: source.diskId });
    from?.remove(source.volid);
    names.set(use.volid, copy.volid);
  }
  renameVolumes(guest, names);
  guest.node = migration.target;
  turnJobAround(guest, origin);
}

/** The config may have the size that was asked for, which the storage rounded up. */
function correctSize({ config }: Guest, { volid, size }: Volume): void {
  for (const [key, drive] of attachedDrives(config))
    if (drive.file === volid && drive.size && !/^(efidisk|tpmstate)/.test(key))
      config[key] = printDrive({ ...drive, size: printSize(size) });
}

function destination(cluster: Cluster, { node }: Guest, volid: string, { target, storageFor }: Migration): Store {
  const name = storageOf(volid);
  if (cluster.storeAnyState(node, volid)?.shared) return cluster.enabledStore(target, name);
  return cluster.store(target, storageFor?.(name) ?? name);
}

/** The request checks this too, before there is a task. */
export function checkReplicationTarget(guest: Guest, target: string): void {
  if (!isRunning(guest) || !guest.replication?.length || jobTo(guest, target)) return;
  throw new ApiError(
    `Cannot live-migrate replicated VM to node '${target}' - not a replication target. Use 'force' to override.`,
  );
}

function checkReplication(guest: Guest, target: string): void {
  if (jobTo(guest, target)?.remove_job)
    throw new ApiError('refusing to migrate replicated VM whose replication job is marked for removal');
  checkReplicationTarget(guest, target);
}

function checkDevices(cluster: Cluster, guest: Guest, target: string): void {
  const devices = localDevicesOf(cluster, guest);
  const unmapped = devices.blocking.filter((key) => !devices.mapped[key]);
  if (unmapped.length > 0) throw new ApiError(`can't migrate VM which uses local devices: ${unmapped.join(', ')}`);
  const missing = unmappedOn(cluster, devices, target);
  if (missing.length > 0)
    throw new ApiError(`can't migrate to '${target}': missing mapped devices ${missing.join(', ')}`);
  if (!isRunning(guest) || devices.blocking.length === 0) return;
  const inUse = devices.blocking.map((key) => `${key}:${devices.mapped[key]?.name}`).join(', ');
  throw new ApiError(`can't live migrate running VM which uses following mapped devices: ${inUse}`);
}

function checkVolumes(cluster: Cluster, guest: Guest, task: Task, migration: Migration): void {
  const replicated = replicatedTo(cluster, guest, migration.target);
  const uses = localVolumesOf(cluster, guest).filter(({ volid, shared }) => isVolume(volid) || !shared);
  const blockers = uses.flatMap((use) => {
    const why = blocker(cluster, guest, use, { ...migration, isReplicated: replicated.includes(use.volid) });
    return why ? [`can't migrate local disk '${use.volid}': ${why}`] : [];
  });
  for (const line of blockers) task.print(line);
  if (blockers.length > 0) throw new ApiError("Problem found while scanning volumes - can't migrate VM - check log");
  for (const { volid } of uses) {
    const base = /(base-[^/]+)\//.exec(volid)?.[1];
    if (base)
      throw new ApiError(
        `Problem found while scanning volumes - can't migrate '${volid}' as it's a clone of '${base}'`,
      );
  }
  if (jobTo(guest, migration.target)) checkReplicable(cluster, guest);
  const isMirrored = (use: VolumeUse): boolean =>
    isRunning(guest) && use.is_attached && !use.is_tpmstate && !use.is_cloudinit;
  for (const use of uses.filter((one) => !isMirrored(one) && !replicated.includes(one.volid)))
    checkStream(cluster.storeOf(guest.node, use.volid), destination(cluster, guest, use.volid, migration), use);
}

function blocker(
  cluster: Cluster,
  guest: Guest,
  use: VolumeUse,
  { withLocalDisks, isReplicated }: Migration & { isReplicated: boolean },
): string | undefined {
  const { volid } = use;
  if (!isVolume(volid)) return volid === 'cdrom' ? "can't migrate local cdrom drive" : 'local file/device';
  if (use.cdrom) return isIso(use) ? 'local cdrom image' : undefined;
  const { owner, format } = describeName(volid) ?? {};
  if (owner !== guest.vmid) return `owned by other VM (owner = VM ${owner})`;
  if (use.is_vmstate) return undefined;
  const store = cluster.storeOf(guest.node, volid);
  if (use.referenced_in_snapshot) {
    if (isRunning(guest) && !isReplicated)
      return 'online storage migration not possible if non-replicated snapshot exists';
    if (!['zfspool', 'btrfs'].includes(store.config.type) && format !== 'qcow2')
      return 'non-migratable snapshot exists';
  }
  if (hasLinkedClones(store, volid)) return 'referenced by linked clone(s)';
  if (!isRunning(guest) || withLocalDisks || !use.is_attached) return undefined;
  return "can't live migrate attached local disks without with-local-disks option";
}

/** A disk that QEMU does not mirror is streamed as it is, not converted. ZFS speaks only to ZFS. */
function checkStream(from: Store, to: Store, { volid, referenced_in_snapshot, is_vmstate }: VolumeUse): void {
  const format = describeName(volid)?.format ?? 'raw';
  const [fromType, toType] = [from.config.type, to.config.type];
  const failed = `storage migration for '${volid}' to storage '${to.name}' failed`;
  if (!to.formats.includes(format)) {
    throw new ApiError(`${failed} - unsupported format '${format}' for storage type ${toType}`);
  }
  const hasOwnStream = fromType === 'btrfs' && referenced_in_snapshot && !is_vmstate;
  if (fromType !== toType && (hasOwnStream || [fromType, toType].includes('zfspool'))) {
    throw new ApiError(`${failed} - cannot migrate from storage type '${fromType}' to '${toType}'`);
  }
}
