// Reads a VM's config.
import { storageOf } from '../../core/ids.ts';
import type { ObservedVm } from '../../core/machine/claim.ts';
import { parseSize } from '../../core/sizes.ts';
import { parseProperties } from '../client/encoding.ts';
import type { VmAddress } from '../client/index.ts';
import type { VmConfig } from '../client/replies.ts';
import { addressesIn, readSeedVolume, readUnfinishedMark, tagInSerial } from '../marks.ts';
import { volumeNamesIn } from '../volumes/marks.ts';

export interface Drive {
  key: string;
  volid: string;
  cdrom: boolean;
  bytes: number;
}

/** The UUID that Slipway knows this VM by. A clone has one of Proxmox's choosing until it is finished. */
export const identityOf = (config: VmConfig): string | undefined =>
  readUnfinishedMark(config.description)?.uuid ?? parseProperties(config.smbios1, 'uuid').uuid?.toLowerCase();

export function drivesOf(config: VmConfig): Drive[] {
  return Object.keys(config)
    .filter((key) => /^(scsi|virtio|sata|ide|efidisk|tpmstate|unused)\d+$/.test(key))
    .map((key) => {
      const { file = '', media, size = '' } = parseProperties(config[key], 'file');
      return { key, volid: file, cdrom: media === 'cdrom', bytes: parseSize(size)?.bytes ?? 0 };
    });
}

/** Attached, and no CD-ROM. */
export const disksOf = (config: VmConfig): Drive[] =>
  drivesOf(config).filter(({ key, cdrom }) => !cdrom && !key.startsWith('unused'));

/** Disks that others attached, such as a CSI driver's, bear another VMID. */
export const isOwnedBy = (vmid: number, volid: string): boolean => new RegExp(`[:/]vm-${vmid}-[^/]+$`).test(volid);

/** The VM's own disks besides the boot disk, those on SCSI first, by slot. */
export function dataDisksOf(config: VmConfig, vmid: number): Drive[] {
  const boot = bootDiskOf(config)?.key;
  const rank = ({ key }: Drive): number => {
    const [, bus = '', slot] = /^(\D+)(\d+)$/.exec(key) ?? [];
    return 100 * (['scsi', 'virtio', 'sata', 'ide'].indexOf(bus) + 1) + Number(slot);
  };
  const own = disksOf(config).filter(({ key, volid }) => key !== boot && isOwnedBy(vmid, volid));
  return own.filter((disk) => rank(disk) >= 100).sort((a, b) => rank(a) - rank(b));
}

export const serialOf = (config: VmConfig, { key }: Drive): string | undefined =>
  parseProperties(config[key], 'file').serial;

export const driveWithSerial = (config: VmConfig, vmid: number, serial: string): Drive | undefined =>
  dataDisksOf(config, vmid).find((drive) => serialOf(config, drive) === serial);

/** The volumes that its tags name. An unfinished clone has its template's tags. */
export const volumeNamesOf = (config: VmConfig): string[] =>
  readUnfinishedMark(config.description) ? [] : volumeNamesIn(tagsIn(config));

/** Undefined unless the drive has a volume. */
export const volumeNameIn = (config: VmConfig, drive: Drive): string | undefined =>
  volumeNamesOf(config).find((name) => name === serialOf(config, drive));

export const cloudInitDrivesOf = (config: VmConfig): string[] =>
  drivesOf(config)
    .filter(({ volid }) => /cloudinit(\.\w+)?$/.test(volid))
    .map(({ key }) => key);

export const tagsIn = (config: VmConfig): string[] => (config.tags ?? '').split(/[;,\s]/).filter(Boolean);

export const bootDevicesOf = (config: VmConfig): string[] =>
  parseProperties(config.boot, 'legacy').order?.split(';') ?? [];

export function bootDiskOf(config: VmConfig): Drive | undefined {
  const disks = disksOf(config);
  const onAnyBus = disks.map(({ key }) => key).filter((key) => /^(scsi|virtio|sata|ide)/.test(key));
  const keys = [...bootDevicesOf(config), config.bootdisk, 'scsi0', 'virtio0', 'sata0', 'ide0', ...onAnyBus.sort()];
  return keys.map((key) => disks.find((disk) => disk.key === key)).find(Boolean);
}

/** The machine's tag as the VM's own seed has it, or the drive that held it: a second mark, for when the tag was removed. */
export const seedTagOf = (config: VmConfig): string | undefined =>
  drivesOf(config)
    .map((drive) => seedTagIn(config, drive))
    .find(Boolean);

/** Undefined unless this drive holds the VM's own seed, or has held it. */
export function seedTagIn(config: VmConfig, { key, volid, cdrom }: Drive): string | undefined {
  const uuid = identityOf(config) ?? '';
  const seed = readSeedVolume(volid);
  if (seed) return seed.uuid === uuid ? seed.tag : undefined;
  return cdrom ? tagInSerial(parseProperties(config[key], 'file').serial ?? '', uuid) : undefined;
}

/** The snippet that CAPPX gives a VM of this name. */
export function cappxSnippetOf(config: VmConfig): string | undefined {
  const { user } = parseProperties(config.cicustom, 'user');
  return user?.endsWith(`:snippets/${config.name}-user.yml`) ? user : undefined;
}

export function observedVmOf(
  { host, vmid }: VmAddress,
  config: VmConfig,
  running: boolean,
): Omit<ObservedVm, 'clusterId'> {
  const uuid = identityOf(config) ?? '';
  const volids = drivesOf(config).map(({ volid }) => volid);
  const snippet = cappxSnippetOf(config);
  const seeds = [...volids.filter((volid) => readSeedVolume(volid)?.uuid === uuid), ...(snippet ? [snippet] : [])];
  const boot = bootDiskOf(config);
  const addresses = addressesIn(tagsIn(config));
  const volumes = dataDisksOf(config, vmid).flatMap((drive) => {
    const name = volumeNameIn(config, drive);
    return name ? [{ name, host, volid: drive.volid }] : [];
  });
  return {
    ...(addresses.length > 0 && { addresses }),
    ...(volumeNamesOf(config).length > 0 && { volumes }),
    uuid,
    host,
    vmid,
    running,
    unfinished: readUnfinishedMark(config.description) !== undefined,
    storage: storageOf(boot?.volid ?? ':'),
    diskBytes: boot?.bytes ?? 0,
    disks: volids
      .filter((volid) => isOwnedBy(vmid, volid) && !volumes.some((volume) => volume.volid === volid))
      .map((volid) => ({ host, volid })),
    seeds: seeds.map((volid) => ({ host, volid })),
    macs: Object.keys(config)
      .filter((key) => /^net\d+$/.test(key))
      .sort((a, b) => Number(a.slice(3)) - Number(b.slice(3)))
      .flatMap((key) => /(?:[0-9a-f]{2}:){5}[0-9a-f]{2}/i.exec(config[key] ?? '')?.[0].toUpperCase() ?? []),
  };
}
