import { drivesOf, isCdrom, isCloudInit, printDrive, readDrive, type Drive } from '../schema/devices.ts';
import { parseSize } from '../schema/formats.ts';
import type { Cluster } from './cluster.ts';
import { withChanges, type Guest } from './guest.ts';

/** What a VM does with one volume, under the names that the migration's pre-check gives. */
export interface VolumeUse {
  volid: string;
  drivename?: string;
  size?: number;
  cdrom: boolean;
  replicate: boolean;
  /** The drive is marked as being the same on every host. */
  shared: boolean;
  is_attached: boolean;
  is_unused: boolean;
  is_cloudinit: boolean;
  is_tpmstate: boolean;
  is_vmstate: boolean;
  referenced_in_pending?: boolean;
  referenced_in_snapshot?: Record<string, 1>;
}

const volumesIn = (config: Guest['config']): [string, Drive][] =>
  config.vmstate ? [...drivesOf(config), ['vmstate', { file: config.vmstate }]] : drivesOf(config);

/** Every volume that the config, its pending changes or a snapshot names, once each. */
export function volumeUsesOf({ config, pending, snapshots = {} }: Guest): VolumeUse[] {
  const uses = new Map<string, VolumeUse>();
  const note = ([key, drive]: [string, Drive]): VolumeUse => {
    const known = uses.get(drive.file);
    const use: VolumeUse = {
      ...known,
      volid: drive.file,
      drivename: key === 'vmstate' ? undefined : key,
      size: known?.size ?? (drive.size ? parseSize(drive.size) : undefined),
      cdrom: isCdrom(drive) || isCloudInit(drive),
      replicate: known?.replicate || drive.replicate !== '0',
      shared: known?.shared || drive.shared === '1',
      is_attached: known?.is_attached ?? false,
      is_unused: known?.is_unused || key.startsWith('unused'),
      is_cloudinit: isCloudInit(drive),
      is_tpmstate: key === 'tpmstate0',
      is_vmstate: key === 'vmstate',
    };
    uses.set(use.volid, use);
    return use;
  };
  for (const use of volumesIn(config).map(note)) use.is_attached = !use.is_unused;
  for (const use of volumesIn(withChanges({}, pending)).map(note)) use.referenced_in_pending = true;
  for (const [name, snapshot] of Object.entries(snapshots))
    for (const use of volumesIn(snapshot).map(note))
      use.referenced_in_snapshot = { ...use.referenced_in_snapshot, [name]: 1 };
  return [...uses.values()].filter(({ volid }) => volid !== 'none');
}

/** Those that no other host has, the host's own devices included. */
export const localVolumesOf = (cluster: Cluster, guest: Guest): VolumeUse[] =>
  volumeUsesOf(guest).filter(({ volid }) => !cluster.storeAnyState(guest.node, volid)?.shared);

/** In the config, its pending changes and its snapshots. */
export function renameVolumes(guest: Guest, names: Map<string, string>): void {
  for (const config of [guest.config, guest.pending, ...Object.values(guest.snapshots ?? {})]) {
    for (const [key] of volumesIn(withChanges({}, config))) {
      const drive = readDrive(config[key] ?? '');
      const file = names.get(drive.file);
      if (file) config[key] = printDrive({ ...drive, file });
    }
  }
}
