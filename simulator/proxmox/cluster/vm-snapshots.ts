import { ApiError } from '../errors.ts';
import { attachedDrives, drivesOf, hasVolume, isCdrom } from '../schema/devices.ts';
import type { Cluster } from './cluster.ts';
import { newDisk } from './disks.ts';
import { checkUnlocked, isRunning, isTemplate, keepAsUnused, memoryOf, withChanges, type Guest } from './guest.ts';
import { describeName, isBase, storageOf } from './store.ts';
import { epochSeconds } from './time.ts';

export function canSnapshot(cluster: Cluster, volid: string): boolean {
  const { type } = cluster.definition(storageOf(volid));
  const hasFeature = ['lvmthin', 'zfspool', 'rbd', 'btrfs'].includes(type) || describeName(volid)?.format === 'qcow2';
  return hasFeature && !isBase(volid);
}

/** Such a disk can neither be freed nor given to another VM. */
export const isUsedBySnapshot = ({ snapshots = {} }: Guest, volid: string): boolean =>
  Object.values(snapshots).some((config) =>
    drivesOf(config).some(([, drive]) => drive.file === volid && !isCdrom(drive)),
  );

/** A snapshot keeps a copy of the config, with the ISOs that are in its drives and without its unused disks. */
export function takeSnapshot(cluster: Cluster, guest: Guest, name: string, withMemory = false): void {
  if (isTemplate(guest)) throw new ApiError("you can't take a snapshot if it's a template");
  checkUnlocked(guest);
  if (guest.snapshots?.[name]) throw new ApiError(`snapshot name '${name}' already used`);
  const disks = attachedDrives(guest.config).filter(([, drive]) => drive.media !== 'cdrom');
  if (!disks.every(([, drive]) => hasVolume(drive) && canSnapshot(cluster, drive.file)))
    throw new ApiError('snapshot feature is not available');

  const kept = Object.entries(guest.config).filter(([key]) => !/^(description|unused\d+)$/.test(key));
  const config: Guest['config'] = { ...Object.fromEntries(kept), snaptime: String(epochSeconds()) };
  if (withMemory && isRunning(guest) && disks[0]) {
    const store = cluster.storeOf(guest.node, disks[0][1].file);
    const state = newDisk(store, { owner: guest.vmid, size: memoryOf(guest), format: 'raw' });
    config.vmstate = state.volid.replace(/-disk-\d+/, `-state-${name}`);
    store.put({ ...state, volid: config.vmstate });
  }
  guest.snapshots = { ...guest.snapshots, [name]: config };
  guest.config.parent = name;
}

/** A disk that only this snapshot still named becomes an unused disk. */
export function deleteSnapshot(cluster: Cluster, guest: Guest, name: string): void {
  const { [name]: gone, ...rest } = guest.snapshots ?? {};
  if (!gone) throw new ApiError(`snapshot '${name}' does not exist`);
  checkUnlocked(guest);
  const unlink = (config: Guest['config']): Guest['config'] =>
    config.parent === name ? withChanges(config, { parent: gone.parent ?? null }) : config;
  guest.snapshots = Object.fromEntries(Object.entries(rest).map(([other, config]) => [other, unlink(config)]));
  guest.config = unlink(guest.config);
  if (gone.vmstate) cluster.storeAnyState(guest.node, gone.vmstate)?.remove(gone.vmstate);
  for (const [, { file }] of drivesOf(gone)) {
    const isNamed = drivesOf(guest.config).some(([, drive]) => drive.file === file) || isUsedBySnapshot(guest, file);
    if (!isNamed && describeName(file)?.owner === guest.vmid) keepAsUnused(guest, file);
  }
}

/** The memory that snapshots have saved. */
export const savedStatesOf = ({ snapshots = {} }: Guest): string[] =>
  Object.values(snapshots).flatMap(({ vmstate }) => vmstate ?? []);
