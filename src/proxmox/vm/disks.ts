// Which drives a machine's disks and seed go in, and how new disks are allocated.
import { DISK_OPTIONS, type DiskOptions, type ExtraDisk, type Hardware, type VmSpec } from '../../core/machine/spec.ts';
import type { DiskLayout } from '../../core/machine/status.ts';
import type { DiskChange } from '../../core/machine/vm-plans.ts';
import { alignDisks, isNamed, namedDisksOf, unnamedDisksOf } from '../../core/machine/volumes.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { CloneSource, Placement } from '../../core/scheduler/placement.ts';
import { GiB, parseSize } from '../../core/sizes.ts';
import { flagIn, formatProperties, parseProperties, type Params } from '../client/encoding.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { VmConfig } from '../client/replies.ts';
import { dataDisksOf, driveWithSerial, volumeNamesOf } from './read-config.ts';

/** On these, only qcow2 has snapshots. Other storages have their own, and take only raw disks. */
const QCOW2_TYPES = ['dir', 'nfs', 'cifs', 'glusterfs'];

const slots = (from: number, to: number): number[] => Array.from({ length: to - from + 1 }, (_, index) => from + index);

/** All are on virtio-scsi, the one bus that every cloud kernel has. The seed takes the last slot that is free. */
function freeSlots(template: Pick<CloneSource, 'vmid' | 'scsiSlots'> | undefined): {
  seed?: number;
  extraDisks: number[];
} {
  if (!template) return { seed: 30, extraDisks: slots(1, 29) };
  const free = slots(1, 30).filter((slot) => !template.scsiSlots?.includes(slot));
  const seed = free.pop();
  return { seed, extraDisks: [...free.filter((slot) => slot >= 15), ...free.filter((slot) => slot < 15)] };
}

export function slotShortage(
  template: Pick<CloneSource, 'vmid' | 'scsiSlots'>,
  { extraDisks }: Hardware,
): string | undefined {
  const free = freeSlots(template);
  if (free.seed !== undefined && extraDisks.length <= free.extraDisks.length) return undefined;
  return (
    `Template ${template.vmid} uses ${template.scsiSlots?.length} of the 31 SCSI slots, which leaves too few for the ` +
    `seed and ${extraDisks.length} extra disks. Shorten hardware.extraDisks, or take disks out of the template.`
  );
}

export function drivesFor(vm: VmSpec, { cloneSource }: Placement): { seed: string; extraDisks: string[] } {
  const template = 'template' in vm.image ? (cloneSource ?? { vmid: 0 }) : undefined;
  const shortage = template && slotShortage(template, vm.hardware);
  if (shortage) throw new ReasonError('TemplateUnusable', shortage);
  const { seed, extraDisks } = freeSlots(template);
  return { seed: `scsi${seed}`, extraDisks: extraDisks.map((slot) => `scsi${slot}`) };
}

/** The drives that extra disks are given, in order. */
export function usualDrivesOf({ image }: VmSpec, { templateSlots }: DiskLayout): string[] {
  const template = 'template' in image ? { vmid: 0, scsiSlots: templateSlots } : undefined;
  return freeSlots(template).extraDisks.map((slot) => `scsi${slot}`);
}

export interface FoundDisks {
  vmid: number;
  config: VmConfig;
  layout: DiskLayout;
}

/** The drives that have volumes, by name. The specs' names count too, in case someone has removed a tag. */
function volumeDrivesOf(specs: VmSpec[], { config, vmid }: FoundDisks): Map<string | undefined, string> {
  const names = [...specs.flatMap(namedDisksOf).map(({ name }) => name), ...volumeNamesOf(config)];
  const drives = names.map((name) => [name, driveWithSerial(config, vmid, name)?.key] as const);
  return new Map(drives.flatMap(([name, drive]) => (drive ? [[name, drive]] : [])));
}

/**
 * The drive of each extra disk of `wanted`, on a VM that was last given `applied`. Those of the disks that `wanted`
 * drops follow. A disk that the VM has never had has none.
 */
export function listedDrivesOf(wanted: VmSpec, applied: VmSpec, found: FoundDisks): (string | undefined)[] {
  const volumes = volumeDrivesOf([wanted, applied], found);
  const volumeDrives = [...volumes.values()];
  const others = extraDrivesOf(applied, found).filter((drive) => !volumeDrives.includes(drive));
  const listed = alignDisks(applied.hardware.extraDisks, wanted.hardware.extraDisks).map((before, index) => {
    const after = wanted.hardware.extraDisks[index];
    if (isNamed(before)) return volumes.get(before.name);
    return volumes.get(after?.name) ?? (before || !isNamed(after) ? others.shift() : undefined);
  });
  return [...listed, ...others, ...volumeDrives.filter((drive) => !listed.includes(drive))];
}

/** The drive of each extra disk of `vm` that has no name. A VM that was taken over has them wherever its maker put them. */
export function extraDrivesOf(vm: VmSpec, found: FoundDisks): string[] {
  const { layout, config, vmid } = found;
  const volumeDrives = [...volumeDrivesOf([vm], found).values()];
  const isNoVolume = (drive: string): boolean => !volumeDrives.includes(drive);
  if (layout.extraDrives) return layout.extraDrives.filter(isNoVolume);
  const { length } = unnamedDisksOf(vm);
  const usual = usualDrivesOf(vm, layout).filter(isNoVolume).slice(0, length);
  const own = dataDisksOf(config, vmid)
    .map(({ key }) => key)
    .filter(isNoVolume);
  // `import` lists the disks by slot, so one in scsi0 comes before those that only happen to be in the usual drives.
  const isUsual = usual.every((key) => own.includes(key)) && !(usual[0] === 'scsi1' && own[0] === 'scsi0');
  return layout.adopted && !isUsual ? own.slice(0, length) : usual;
}

/** Undefined where the storage's own default is right. */
export async function formatOn(
  api: ProxmoxApi,
  placement: Placement,
  storage = placement.storage,
): Promise<'qcow2' | undefined> {
  const placed = storage === placement.storage && placement.storageType;
  const type = placed || (await api.diskStorage(placement.host, storage))?.type;
  return QCOW2_TYPES.includes(type ?? '') ? 'qcow2' : undefined;
}

export const importedDisk = async (
  api: ProxmoxApi,
  placement: Placement,
  image: string,
  options?: DiskOptions,
): Promise<string> =>
  formatProperties(`${placement.storage}:0`, {
    'import-from': image,
    ...propertiesOf(options),
    format: await formatOn(api, placement),
  });

export async function emptyDisk(api: ProxmoxApi, placement: Placement, disk: ExtraDisk): Promise<string> {
  const { size, storage = placement.storage } = disk;
  const wholeGiB = Math.ceil((parseSize(size)?.bytes ?? 0) / GiB);
  return formatProperties(`${storage}:${wholeGiB}`, {
    ...propertiesOf(disk),
    serial: disk.name,
    format: await formatOn(api, placement, storage),
  });
}

/** What follows the volume id in the drive of a disk that exists. */
export const driveOptionsOf = (disk: ExtraDisk): string =>
  formatProperties(undefined, { ...propertiesOf(disk), serial: disk.name });

/** The disks to allocate besides the boot disk. Volumes come later, since they may exist already. */
export async function newDisksOf(api: ProxmoxApi, vm: VmSpec, placement: Placement): Promise<Params> {
  const drives = drivesFor(vm, placement).extraDisks;
  const disks: Params = {};
  for (const [index, disk] of unnamedDisksOf(vm).entries()) {
    disks[drives[index] as string] = await emptyDisk(api, placement, disk);
  }
  if (vm.hardware.bios !== 'ovmf') return disks;
  const options = { efitype: '4m', 'pre-enrolled-keys': 0, format: await formatOn(api, placement) };
  return { ...disks, efidisk0: formatProperties(`${placement.storage}:1`, options) };
}

// A disk's options, between a manifest and a drive in Proxmox's config.

type Option = keyof DiskOptions;

/** Without `discard`, space that the guest frees never returns to a thin storage. */
const propertiesOf = ({ discard = true, ssd, iothread, backup, cache }: DiskOptions = {}): Params => ({
  ...{ discard: discard ? 'on' : 'ignore' },
  ...{ ssd, iothread, backup, cache },
});

/** The drive with these options as `wanted` has them, and all else as it is. */
export function withOptions(drive: string, names: readonly Option[], wanted: DiskOptions | undefined): string {
  const { file, ...present } = parseProperties(drive, 'file');
  const properties = propertiesOf(wanted);
  return formatProperties(file, { ...present, ...Object.fromEntries(names.map((name) => [name, properties[name]])) });
}

export const optionsSetIn = (options: DiskOptions = {}): Option[] =>
  DISK_OPTIONS.filter((name) => options[name] !== undefined);

/** What a manifest would have to say to get this drive. */
export function diskOptionsIn(drive: string | undefined): DiskOptions {
  const { discard, ssd, iothread, backup, cache } = parseProperties(drive, 'file');
  return {
    discard: discard === 'on' ? undefined : false,
    ...{ ssd: flagIn(ssd), iothread: flagIn(iothread), backup: flagIn(backup), cache: cache as DiskOptions['cache'] },
  };
}

/** Proxmox ignores `iothread` on a controller that disks share. Undefined if any controller will do. */
export const controllerFor = (disks: (DiskOptions | undefined)[]): string | undefined =>
  disks.some((disk) => disk?.iothread) ? 'virtio-scsi-single' : undefined;

/** A disk on the virtio bus is a controller of its own. */
export const needsOwnController = (change: DiskChange): boolean =>
  change.drive.startsWith('scsi') &&
  (change.to === 'add'
    ? !!change.disk.iothread
    : change.to === 'tune' && change.option === 'iothread' && !!change.options?.iothread);
