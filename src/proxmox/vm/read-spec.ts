// Reads a VM's config as a manifest would put it. What the config leaves out is unset.
import { storageOf } from '../../core/ids.ts';
import type { ExtraDisk, Hardware, NetworkDevice, Options, PciDevice } from '../../core/machine/spec.ts';
import { formatSize } from '../../core/sizes.ts';
import { flagIn, numberIn, parseProperties } from '../client/encoding.ts';
import type { VmConfig } from '../client/replies.ts';
import { isOurTag, withInstallationLine } from '../marks.ts';
import { OPTION_KEYS } from './desired-config.ts';
import { diskOptionsIn } from './disks.ts';
import { nicIn } from './nics.ts';
import { bootDiskOf, dataDisksOf, tagsIn, volumeNameIn, type Drive } from './read-config.ts';

const NUMBERS = ['balloon', 'shares', 'vcpus'];

/** `prefix0`, `prefix1` and so on, with a hole for each that is missing. */
function numbered<Device>(config: VmConfig, prefix: string, read: (text: string) => Device): (Device | undefined)[] {
  const slots = Object.keys(config).flatMap((key) => new RegExp(`^${prefix}(\\d+)$`).exec(key)?.[1] ?? []);
  return Array.from({ length: Math.max(-1, ...slots.map(Number)) + 1 }, (_, slot) => {
    const text = config[`${prefix}${slot}`];
    return text === undefined ? undefined : read(text);
  });
}

export interface FoundHardware extends Omit<Hardware, 'networkDevice' | 'extraNetworkDevices' | 'pciDevices'> {
  nics: (NetworkDevice | undefined)[];
  /** `mapping` is empty for a device that is given by its address. */
  pciDevices: (PciDevice | undefined)[];
}

export function hardwareIn(config: VmConfig, vmid: number): FoundHardware {
  const boot = bootDiskOf(config);
  return {
    memory: Number(parseProperties(config.memory, 'current').current ?? 512),
    cpu: Number(config.cores ?? 1),
    sockets: Number(config.sockets ?? 1),
    cpuType: config.cpu?.replace(/^cputype=/, ''),
    cpuLimit: numberIn(config.cpulimit),
    bios: config.bios as Hardware['bios'],
    disk: formatSize(boot?.bytes ?? 0),
    diskOptions: boot && diskOptionsIn(config[boot.key]),
    extraDisks: dataDisksOf(config, vmid).map((disk) => ({
      ...nameOf(config, disk),
      ...extraDiskOf(disk),
      ...diskOptionsIn(config[disk.key]),
    })),
    nics: numbered(config, 'net', (text) => nicIn(text).nic),
    pciDevices: numbered(config, 'hostpci', (text) => {
      const { mapping = '', pcie, mdev } = parseProperties(text, 'host');
      return { mapping, pcie: flagIn(pcie), mdev };
    }),
  };
}

export function nameOf(config: VmConfig, drive: Drive): Pick<ExtraDisk, 'name'> {
  const name = volumeNameIn(config, drive);
  return name ? { name } : {};
}

export const extraDiskOf = ({ bytes, volid }: Drive): ExtraDisk => ({
  size: formatSize(bytes),
  storage: storageOf(volid),
});

/** The VM's name, as far as a machine can bear it. */
export const machineNameIn = (config: VmConfig, vmid: number): string =>
  (config.name ?? '')
    .toLowerCase()
    .replace(/[^a-z0-9.-]+/g, '-')
    .slice(0, 63)
    .replace(/^[.-]+|[.-]+$/g, '') || `vm-${vmid}`;

/** Slipway's own tags are left out. */
export function optionsIn(config: VmConfig): Options {
  const plain = Object.entries(OPTION_KEYS).map(([name, key]) => {
    const read = name === 'osType' ? (text?: string) => text : NUMBERS.includes(name) ? numberIn : flagIn;
    return [name, read(config[key])] as const;
  });
  const tags = tagsIn(config).filter((tag) => !isOurTag(tag));
  return {
    ...Object.fromEntries(plain),
    protection: flagIn(config.protection),
    description: withInstallationLine(config.description)?.trimEnd() || undefined,
    tags: tags.length > 0 ? tags : undefined,
  };
}
