// An extra disk with a name is a volume. It is known by that name, and a disk without one by its position.
import type { ExtraDisk, VmSpec } from './spec.ts';

export type NamedDisk = ExtraDisk & { name: string };

export const isNamed = (disk: ExtraDisk | undefined): disk is NamedDisk => disk?.name !== undefined;

export const namedDisksOf = ({ hardware }: VmSpec): NamedDisk[] => hardware.extraDisks.filter(isNamed);

export const unnamedDisksOf = ({ hardware }: VmSpec): ExtraDisk[] =>
  hardware.extraDisks.filter((disk) => !isNamed(disk));

/** The machine that volumes belong to. */
export interface VolumeOwner {
  /** The machine's tag, which stands for its cluster, namespace and name. */
  tag: string;
  machine: string;
}

export interface VolumeId extends VolumeOwner {
  /** As in the manifest. */
  name: string;
}

/** As people and commands know it. */
export const volumeNameOf = ({ machine, name }: Pick<VolumeId, 'machine' | 'name'>): string => `${machine}-${name}`;

export const withExtraDisks = (vm: VmSpec, extraDisks: ExtraDisk[]): VmSpec => ({
  ...vm,
  hardware: { ...vm.hardware, extraDisks },
});

/** The spec as it was before its disks were named. */
export const withoutNames = (vm: VmSpec): VmSpec =>
  withExtraDisks(
    vm,
    vm.hardware.extraDisks.map(({ name: _name, ...disk }) => disk),
  );

/**
 * For each disk of `after`, the one of `before` that it was, if any. Those that are dropped follow. A new entry in the
 * place of a volume that is no longer listed counts as that volume, renamed.
 */
export function alignDisks(before: ExtraDisk[], after: ExtraDisk[]): (ExtraDisk | undefined)[] {
  const namesake = (disk: ExtraDisk, among: ExtraDisk[]): ExtraDisk | undefined =>
    among.find(({ name }) => isNamed(disk) && name === disk.name);
  const unnamed = before.filter((disk) => !isNamed(disk));
  const gone = before.filter((disk) => isNamed(disk) && !namesake(disk, after));

  const aligned = after.map((disk, index) => {
    const same = namesake(disk, before);
    if (same) return same;
    // Either this is the next disk that had no name, or that one is still to come.
    const isStillToCome = after.slice(index + 1).filter((one) => !isNamed(one)).length >= unnamed.length;
    const replaced = gone.indexOf(before[index] as ExtraDisk);
    if (isStillToCome && replaced >= 0) return gone.splice(replaced, 1)[0];
    return isStillToCome && isNamed(disk) && unnamed[0]?.size !== disk.size ? undefined : unnamed.shift();
  });
  return [...aligned, ...unnamed, ...gone];
}

/** The names that `after` gives to disks that had none. */
export function namesGiven(before: VmSpec, after: VmSpec): string[] {
  const aligned = alignDisks(before.hardware.extraDisks, after.hardware.extraDisks);
  return after.hardware.extraDisks.flatMap(({ name }, index) =>
    name && aligned[index] && !isNamed(aligned[index]) ? name : [],
  );
}
