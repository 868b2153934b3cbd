// Thin storage gives up space only as it is written, so its free space sets no bound on what its disks were promised.
import type { MachineSpec } from '../machine/spec.ts';
import { diskBytesOfVm } from './demand.ts';
import type { Demand } from './placement.ts';

export const totalDiskBytes = ({ diskBytes, otherDisks }: Demand): number =>
  otherDisks.reduce((sum, { bytes }) => sum + bytes, diskBytes);

/** The spec of a VM that takes the place of disks of `formerBytes`. If its own are no larger, it promises nothing new. */
export const inPlaceOf = (formerBytes: number, spec: MachineSpec): MachineSpec =>
  formerBytes > 0 && diskBytesOfVm(spec.vm) <= formerBytes
    ? { ...spec, scheduling: { ...spec.scheduling, successor: true } }
    : spec;
