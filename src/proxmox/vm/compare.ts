// The one comparison of a spec with a VM's config. Drift, `diff`, `import` and changes in place all use it.
//
// The config is read into a copy of the spec, and the two specs are compared. A single value that no manifest has set
// is not Slipway's, so it is not read, and a person or a template may set it. Tags, NICs and PCI devices are read
// whole, as far as a manifest can say them. Of the drives, only the boot disk and the manifest's own extra disks are.
import { canonicalJson } from '../../core/digest.ts';
import { storageOf } from '../../core/ids.ts';
import {
  changesBetween,
  changesByPosition,
  devicesOf,
  differences,
  diskBytesOf,
  type FieldChange,
} from '../../core/machine/field-changes.ts';
import {
  NIC_MODELS,
  type DiskOptions,
  type ExtraDisk,
  type Hardware,
  type NetworkDevice,
  type PciDevice,
  type VmSpec,
} from '../../core/machine/spec.ts';
import type { DiskLayout } from '../../core/machine/status.ts';
import { alignDisks } from '../../core/machine/volumes.ts';
import { parseSize } from '../../core/sizes.ts';
import { editProperties, parseProperties } from '../client/encoding.ts';
import type { VmConfig } from '../client/replies.ts';
import { diskOptionsIn, listedDrivesOf } from './disks.ts';
import { dataDisksOf } from './read-config.ts';
import { extraDiskOf, hardwareIn, machineNameIn, nameOf, optionsIn } from './read-spec.ts';

export interface FoundVm {
  vmid: number;
  config: VmConfig;
  layout: DiskLayout;
  /** Whether it is an HA resource. Unset if that was not read. */
  ha?: boolean;
  /** It is then kept from starting with its host. */
  stoppedOnRequest?: boolean;
  /** Unset if the VM's name is not to be compared. */
  machineName?: string;
  /** The fields of earlier changes that wait until the VM is down. */
  held?: string[];
}

/** What Proxmox does where the config says nothing. */
const DEFAULTS: Record<string, unknown> = {
  ...{ acpi: true, kvm: true, reboot: true, tablet: true, localTime: false, numa: false, onBoot: false },
  ...{ protection: false, timeDriftFix: false, osType: 'other', shares: 1000, cpuLimit: 0, bios: 'seabios' },
  ...{ ha: false, linkDown: false, queues: 0, pcie: false },
  ...{ discard: true, ssd: false, iothread: false, backup: true, cache: 'none' },
};

/** Spellings that Proxmox takes for the same, or changes when it stores them. */
const NORMALIZE: Record<string, (value: never) => unknown> = {
  tags: (tags: string[]) => [...new Set(tags.map((tag) => tag.toLowerCase()))].sort(),
  description: (text: string) => text.replace(/[^\S\n]+$/gm, '').trim(),
  rate: Number,
  trunks: (vlans: number[]) => [...new Set(vlans)].sort((a, b) => a - b),
  cpuType: (text: string) => parseProperties(text, 'cputype'),
  size: (text: string) => parseSize(text)?.bytes,
};

export const NAME_FIELD = 'metadata.name';

/** Tells the fields that a change has named from those that only differ on the VM. */
export function askedBy(wanted: VmSpec, earlier: VmSpec[], held: string[] = []): (field: string) => boolean {
  const asked = [...earlier.flatMap((one) => changesBetween(one, wanted)).map(({ field }) => field), ...held];
  return (field) => asked.some((one) => `${one}.`.startsWith(`${field}.`) || `${field}.`.startsWith(`${one}.`));
}

/** `old` is what the VM has, and `new` what `wanted` asks for. What `earlier` specs have set is compared too. */
export function compareVm(wanted: VmSpec, found: FoundVm, earlier: VmSpec[] = []): FieldChange[] {
  const { config, vmid, layout } = found;
  const specs = [wanted, ...earlier];
  const { nics, pciDevices, disk, diskOptions = {}, extraDisks: _all, cpuType, ...single } = hardwareIn(config, vmid);
  const { tags, onBoot, ...settings } = optionsIn(config);
  const options = { ...settings, ...(!found.stoppedOnRequest && { onBoot }), ...('ha' in found && { ha: found.ha }) };
  const [networkDevice, ...extraNetworkDevices] = nicsAsFound(
    wanted,
    nics,
    layout,
    askedBy(wanted, earlier, found.held),
  );
  const asFound = <Part extends object>(partOf: (spec: VmSpec) => Part, values: Partial<Part>): Part =>
    overlay(partOf(wanted), setIn(specs.map(partOf), values));
  const ownOptions = specs.map((one) => one.options);
  const actual: VmSpec = {
    ...wanted,
    options: overlay(wanted.options, { ...setIn(ownOptions, options), tags }),
    hardware: {
      ...asFound((spec) => spec.hardware, { ...single, cpuType: cpuTypeAsFound(specs, cpuType) }),
      disk: bootDiskAsFound(wanted.hardware.disk, disk, layout),
      diskOptions: asFound((spec) => spec.hardware.diskOptions ?? {}, diskOptions),
      extraDisks: extraDisksAsFound(wanted, found, earlier),
      pciDevices: pciAsFound(specs, pciDevices),
      ...{ networkDevice, extraNetworkDevices },
    } as Hardware,
  };
  // The wanted MTU is one that the guest can have, or its spec would have been refused.
  const seedMtus = devicesOf(wanted).map((nic) => nic?.mtu ?? 1);
  return [...renamed(found), ...changesByPosition(actual, wanted, layout.imageBytes, seedMtus)];
}

/** A VM that was taken over may have a name that no machine can have, such as one with capitals. */
function renamed({ config, vmid, layout, machineName }: FoundVm): FieldChange[] {
  const name = layout.adopted ? machineNameIn(config, vmid) : config.name;
  if (machineName === undefined || [name, config.name].includes(machineName)) return [];
  return [{ field: NAME_FIELD, old: config.name, new: machineName, cost: 'live' }];
}

/** The options, such as `flags`, that these specs give with their CPU types. */
export const cpuOptionsOf = (specs: VmSpec[]): string[] =>
  specs.flatMap(({ hardware }) => Object.keys(parseProperties(hardware.cpuType, 'cputype')));

function cpuTypeAsFound(specs: VmSpec[], found: string | undefined): string | undefined {
  const named = cpuOptionsOf(specs);
  const others = Object.keys(parseProperties(found, 'cputype')).filter((key) => !named.includes(key));
  return editProperties(found, 'cputype', Object.fromEntries(others.map((key) => [key, undefined]))) || undefined;
}

/** The values of `found` that one of the specs sets. */
const setIn = <Part extends object>(parts: Part[], found: Partial<Part>): Partial<Part> =>
  Object.fromEntries(
    Object.entries(found).filter(([key]) => parts.some((part) => part[key as keyof Part] !== undefined)),
  ) as Partial<Part>;

/** `wanted`, with each value of `found` that means something else. */
function overlay<Part extends object>(wanted: Part, found: Partial<Part>): Part {
  const meaning = (key: string, value: unknown): string =>
    canonicalJson(value === undefined ? DEFAULTS[key] : (NORMALIZE[key]?.(value as never) ?? value));
  const differing = Object.entries(found).filter(
    ([key, value]) => meaning(key, value) !== meaning(key, wanted[key as keyof Part]),
  );
  return { ...wanted, ...Object.fromEntries(differing) };
}

/**
 * A manifest cannot list a NIC beyond an empty slot. Nor can it say that there is no first NIC, no bridge, or a model
 * that it does not know, all of which a VM that was taken over may have. Those stay until a change names them.
 */
function nicsAsFound(
  wanted: VmSpec,
  found: (NetworkDevice | undefined)[],
  { adopted }: DiskLayout,
  isAsked: (field: string) => boolean,
): (NetworkDevice | undefined)[] {
  const own = devicesOf(wanted);
  const nics = Array.from({ length: Math.max(1, found.length) }, (_, slot) => {
    const field = slot === 0 ? 'spec.hardware.networkDevice' : `spec.hardware.extraNetworkDevices[${slot - 1}]`;
    const [nic, ownNic] = [found[slot], own[slot]];
    if (!nic) return slot === 0 && adopted && !isAsked(field) ? ownNic : undefined;
    const { macAddr, ...settings } = nic;
    if (!ownNic) return isAsked(field) || found.slice(0, slot).every(Boolean) ? settings : undefined;
    const stays = (setting: string): boolean => !!adopted && !isAsked(`${field}.${setting}`);
    return overlay(ownNic, {
      ...settings,
      ...(ownNic.macAddr && { macAddr }),
      ...(!NIC_MODELS.some((model) => model === nic.model) && stays('model') && { model: ownNic.model }),
      ...(!nic.bridge && stays('bridge') && { bridge: ownNic.bridge }),
    });
  });
  return withoutEmptyEnd(nics);
}

const withoutEmptyEnd = <Device>(devices: Device[]): Device[] => devices.slice(0, devices.findLastIndex(Boolean) + 1);

function bootDiskAsFound(wanted: string, found: string, { imageBytes }: DiskLayout): string {
  const bytes = diskBytesOf(wanted, imageBytes);
  return bytes === undefined || found === '0' || bytes === diskBytesOf(found, 0) ? wanted : found;
}

function extraDisksAsFound(wanted: VmSpec, found: FoundVm, earlier: VmSpec[]): (ExtraDisk | undefined)[] {
  const [applied = wanted] = earlier;
  const { config, vmid } = found;
  const disks = dataDisksOf(config, vmid);
  const aligned = [wanted, ...earlier].map((one) => alignDisks(one.hardware.extraDisks, wanted.hardware.extraDisks));
  const listed = listedDrivesOf(wanted, applied, found).map((drive, index) => {
    const [own, disk] = [wanted.hardware.extraDisks[index], disks.find(({ key }) => key === drive)];
    const options = setIn<DiskOptions>(
      aligned.map((list) => list[index] ?? {}),
      diskOptionsIn(drive && config[drive]),
    );
    if (!disk) return undefined;
    const { name } = nameOf(config, disk);
    // A migration may take a disk to another storage, so that differs only for a change that names a new one.
    const movesIt = own?.storage && aligned.some((list) => list[index] && list[index].storage !== own.storage);
    const storage = movesIt && { storage: storageOf(disk.volid) };
    const { size } = extraDiskOf(disk);
    return own ? overlay(own, { ...options, ...storage, name, size }) : { name, ...extraDiskOf(disk) };
  });
  return withoutEmptyEnd(listed);
}

/** One that no manifest has had, such as a template's or one that is given by its address, is not Slipway's. */
export function isOwnDevice({ mapping }: PciDevice, slot: number, specs: VmSpec[]): boolean {
  const [wanted, applied = wanted, ...failed] = specs.map(({ hardware }) => hardware.pciDevices);
  const isListed = [wanted, ...failed].some((devices) => devices?.[slot]?.mapping === mapping);
  return mapping !== '' && (applied?.[slot] !== undefined || isListed);
}

function pciAsFound(specs: VmSpec[], found: (PciDevice | undefined)[]): (PciDevice | undefined)[] {
  const devices = found.map((device, slot) => {
    const own = specs[0]?.hardware.pciDevices[slot];
    return device && (own ? overlay(own, device) : isOwnDevice(device, slot, specs) ? device : undefined);
  });
  return withoutEmptyEnd(devices);
}

/** The fields whose values the running VM does not have yet. */
export function pendingFields(current: VmConfig, pending: VmConfig, vmid: number): string[] {
  const [before, after] = [current, pending].map((config) => {
    const { nics, ...hardware } = hardwareIn(config, vmid);
    const [networkDevice, ...extraNetworkDevices] = nics;
    return { hardware: { ...hardware, networkDevice, extraNetworkDevices }, options: optionsIn(config) } as VmSpec;
  }) as [VmSpec, VmSpec];
  const fields = differences(before, after, 'spec').map(({ field }) => field.replace(/^spec\./, ''));
  // A disk that was added with `iothread` has none until its controller has changed.
  return fields.length === 0 && current.scsihw !== pending.scsihw ? ['the SCSI controller'] : fields;
}
