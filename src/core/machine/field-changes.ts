// What differs between two VM specs, and what each difference costs a VM that runs.
import { canonicalJson } from '../digest.ts';
import { UNKNOWN_IMAGE } from '../image.ts';
import { parseSize, wholeExtents } from '../sizes.ts';
import type { ExtraDisk, NetworkDevice, VmSpec } from './spec.ts';
import { alignDisks, isNamed, withExtraDisks } from './volumes.ts';

export type Cost = 'live' | 'restart' | 'new VM';

/** A value that is unset on one side is left out. */
export interface FieldChange {
  /** As in the manifest, such as `spec.hardware.extraDisks[0].size`. */
  field: string;
  old?: unknown;
  new?: unknown;
  cost: Cost;
}

export type Difference = Omit<FieldChange, 'cost'>;

/** Its image made the disk, and the guest read the rest from its seed, at its first boot. */
const BORN_WITH =
  /^spec\.(image|bootstrap|cloudInit|kubeadm|network|addressSources|hardware\.bios|options\.pool)\b|\.ipConfig\b/;

const READ_AT_START =
  /^spec\.(hardware\.(memory|cpu|sockets|cpuType|pciDevices)|options\.(acpi|kvm|reboot|localTime|numa|timeDriftFix|osType|vcpus))\b/;

const EXTRA_DISK = /^spec\.hardware\.extraDisks\[/;

/** To Proxmox it means the bridge's MTU, and the seed then names none. */
const NO_MTU = 1;

export const devicesOf = ({ hardware }: VmSpec): (NetworkDevice | undefined)[] => [
  hardware.networkDevice,
  ...(hardware.extraNetworkDevices ?? []),
];

/** For a VM that was built from this spec. One that was imported has had no seed. */
export const seedMtusOf = (vm: VmSpec): number[] =>
  'url' in vm.image && vm.image.url === UNKNOWN_IMAGE ? [] : devicesOf(vm).map((nic) => nic?.mtu ?? NO_MTU);

/** Undefined unless the field is a NIC, or one of a NIC's settings. */
export function nicFieldOf(field: string): { slot: number; setting?: string } | undefined {
  const [isNic, index = -1, setting] =
    /^spec\.hardware\.(?:networkDevice|extraNetworkDevices\[(\d+)\])(?:\.(\w+))?$/.exec(field) ?? [];
  return isNic ? { slot: Number(index) + 1, setting } : undefined;
}

/** `imageBytes` is the size of the image that the boot disk was made from, where that is known. */
export function changesBetween(before: VmSpec, after: VmSpec, imageBytes?: number, seedMtus?: number[]): FieldChange[] {
  const disks = alignDisks(before.hardware.extraDisks, after.hardware.extraDisks);
  return changesByPosition(withExtraDisks(before, disks as ExtraDisk[]), after, imageBytes, seedMtus);
}

/** For a `before` whose extra disks are in the order of `after`. */
export function changesByPosition(
  before: VmSpec,
  after: VmSpec,
  imageBytes?: number,
  seedMtus?: number[],
): FieldChange[] {
  const { extraDisks } = before.hardware;
  const dropsDisk = extraDisks.slice(after.hardware.extraDisks.length).some((disk) => disk && !isNamed(disk));
  return differences(before, after, 'spec').map((difference) => {
    const { slot = 0, setting } = nicFieldOf(difference.field) ?? {};
    if (setting === 'mtu')
      return { ...difference, cost: costOfMtu(devicesOf(after)[slot], (seedMtus ?? seedMtusOf(before))[slot]) };
    // Disks with no name are known by their position, so this looks just like a drop from the middle.
    const [, index] = /^spec\.hardware\.extraDisks\[(\d+)\]\./.exec(difference.field) ?? [];
    const isAmbiguous = dropsDisk && index !== undefined && !isNamed(extraDisks[Number(index)]);
    return { ...difference, cost: isAmbiguous ? 'new VM' : costOf(difference, imageBytes) };
  });
}

function costOf({ field, old, new: next }: Difference, imageBytes: number | undefined): Cost {
  if (BORN_WITH.test(field)) return 'new VM';
  if (EXTRA_DISK.test(field) && field.endsWith('.name')) return old === undefined ? 'live' : 'new VM';
  // The seed tells NICs apart by their MACs, and has the addresses of those that it knew.
  if (field.endsWith('.macAddr')) return next === undefined ? 'live' : 'new VM';
  if (isMapping(next) && next.ipConfig !== undefined) return 'new VM';
  const nic = nicFieldOf(field);
  if (nic) return cutsGuestOff(nic.setting, old, next) ? 'restart' : 'live';
  if (field === 'spec.hardware.disk' || field.endsWith('.size'))
    return grows(String(old), String(next), imageBytes) ? 'live' : 'new VM';
  if (/\.(discard|ssd|iothread|cache)$/.test(field)) return 'restart';
  if (field === 'spec.options.balloon') return old === 0 || next === 0 ? 'restart' : 'live';
  return READ_AT_START.test(field) ? 'restart' : 'live';
}

/** Proxmox unplugs a NIC for another model or queues. The others take a network away from a guest that is using it. */
function cutsGuestOff(setting: string | undefined, old: unknown, next: unknown): boolean {
  if (setting === undefined) return next === undefined;
  if (setting === 'linkDown') return next === true;
  if (setting === 'trunks')
    return !Array.isArray(old) || !Array.isArray(next) || old.some((vlan) => !next.includes(vlan));
  return setting !== 'firewall' && setting !== 'rate';
}

/** A virtio NIC tells the guest its MTU as it appears. No other model does, and an MTU from the seed wins over that. */
function costOfMtu(nic: NetworkDevice | undefined, inSeed = NO_MTU): Cost {
  const isLearned = (nic?.mtu ?? NO_MTU) === inSeed || (inSeed === NO_MTU && nic?.model === 'virtio');
  return isLearned ? 'restart' : 'new VM';
}

function grows(old: string, next: string, imageBytes: number | undefined): boolean {
  const base = old.startsWith('+') === next.startsWith('+') ? (imageBytes ?? 0) : imageBytes;
  return (diskBytesOf(next, base) ?? -1) >= (diskBytesOf(old, base) ?? Infinity);
}

/** Undefined for a size such as `+10G`, unless the image's is known. */
export function diskBytesOf(text: string, imageBytes: number | undefined): number | undefined {
  const size = parseSize(text);
  const base = size?.grow ? imageBytes : 0;
  return size && base !== undefined ? wholeExtents(base + size.bytes) : undefined;
}

/** Why a field whose cost is a new VM cannot change in place. */
export function whyFixed({ field, old, new: next }: FieldChange): string {
  if (EXTRA_DISK.test(field) && field.endsWith('.name') && old !== undefined)
    return 'a volume is known by its name; to go on with another disk, apply the list without this one first, which keeps it';
  if (EXTRA_DISK.test(field))
    return 'a disk cannot shrink, and only the last extra disk can be dropped, with the others left as they are';
  if (field.endsWith('.mtu')) return 'the guest would keep the MTU that it had at its first boot';
  if (field !== 'spec.hardware.disk') return 'the VM was built with it';
  return String(old).startsWith('+') === String(next).startsWith('+')
    ? 'a disk cannot shrink'
    : "a disk cannot shrink, and a size with + can be weighed only against the image's";
}

/** A list of devices is compared item by item. Any other list, and a reference to a Secret, is one value. */
export function differences(old: unknown, next: unknown, field: string): Difference[] {
  if (canonicalJson(old) === canonicalJson(next)) return [];
  if (/\.(bootstrap|cloudInit|addressSources)$/.test(field)) return [{ field, old, new: next }];
  if (field.endsWith('.diskOptions') && !(old && next)) return differences(old ?? {}, next ?? {}, field);
  if (Array.isArray(old) && Array.isArray(next) && (old.some(isMapping) || next.some(isMapping))) {
    const longer: unknown[] = old.length > next.length ? old : next;
    return longer.flatMap((_, index) => differences(old[index], next[index], `${field}[${index}]`));
  }
  if (!isMapping(old) || !isMapping(next)) return [{ field, old, new: next }];
  const keys = new Set([...Object.keys(old), ...Object.keys(next)]);
  return [...keys].flatMap((key) => differences(old[key], next[key], `${field}.${key}`));
}

const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** For a table or a message. */
export function formatValue(value: unknown): string {
  if (value === undefined) return '(unset)';
  if (Array.isArray(value)) return value.length > 0 ? value.map(formatValue).join(', ') : '(none)';
  if (!isMapping(value)) return typeof value === 'string' ? value : JSON.stringify(value);
  const given = Object.entries(value).filter(([, part]) => part !== undefined);
  return `{${given.map(([key, part]) => `${key}: ${formatValue(part)}`).join(', ')}}`;
}
