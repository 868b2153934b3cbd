import type { VmSpec } from '../machine/spec.ts';
import { GiB, MiB, parseSize } from '../sizes.ts';
import type { Demand } from './placement.ts';

/** An image's real size is unknown until it has been imported. Cloud images run from 2 to 10 GiB. */
const NOMINAL_IMAGE_BYTES = 10 * GiB;

export function demandOf({ hardware, options }: VmSpec): Demand {
  const besideBoot = hardware.extraDisks.filter(({ storage }) => !storage);
  const nics = [hardware.networkDevice, ...hardware.extraNetworkDevices];
  return {
    cpus: hardware.cpu * hardware.sockets,
    memoryBytes: hardware.memory * MiB,
    diskBytes: besideBoot.reduce((sum, { size }) => sum + diskBytes(size), diskBytes(hardware.disk)),
    otherDisks: hardware.extraDisks.flatMap(({ storage, size }) =>
      storage ? [{ storage, bytes: diskBytes(size) }] : [],
    ),
    bridges: [...new Set(nics.map(({ bridge }) => bridge))],
    pciMappings: hardware.pciDevices.map(({ mapping }) => mapping),
    ha: options.ha || undefined,
  };
}

/** For a disk of the demand that exists already. */
export function withoutDisk(demand: Demand, { storage, bytes }: { storage?: string; bytes: number }): Demand {
  if (!storage) return { ...demand, diskBytes: demand.diskBytes - bytes };
  const index = demand.otherDisks.findIndex((disk) => disk.storage === storage && disk.bytes === bytes);
  return { ...demand, otherDisks: demand.otherDisks.filter((_, at) => at !== index) };
}

/** All its disks together, wherever they go. */
export const diskBytesOfVm = ({ hardware }: VmSpec): number =>
  hardware.extraDisks.reduce((sum, { size }) => sum + diskBytes(size), diskBytes(hardware.disk));

function diskBytes(text: string): number {
  const size = parseSize(text);
  if (!size) throw new Error(`"${text}" is not a disk size such as 50G or +10G.`);
  return size.bytes + (size.grow ? NOMINAL_IMAGE_BYTES : 0);
}
