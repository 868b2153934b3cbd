// What is to be done to a VM's volumes, and the one function that does it.
import type { AttemptInput } from '../../core/machine/attempt.ts';
import type { Claim } from '../../core/machine/claim.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import { diskLayoutOf } from '../../core/machine/status.ts';
import type { DiskChange, VolumeChange } from '../../core/machine/vm-plans.ts';
import { namedDisksOf, namesGiven, withExtraDisks, type VolumeOwner } from '../../core/machine/volumes.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { VmConfig } from '../client/replies.ts';
import { machineTag } from '../marks.ts';
import { listedDrivesOf } from '../vm/disks.ts';
import { locateOurs } from '../vm/locate.ts';
import { driveWithSerial, volumeNamesOf } from '../vm/read-config.ts';
import { attachVolume, nameDisk } from './attach.ts';
import { findHolder } from './holder.ts';
import { keepVolume } from './keep.ts';

type Machine = Pick<AttemptInput, 'ref' | 'spec'>;

export const ownerOf = ({ ref, spec }: Machine): VolumeOwner => ({
  tag: machineTag(spec.cluster.name, ref),
  machine: ref.name,
});

/** Those of `planned`, and what an earlier try has begun: a volume is no longer compared once it has left its drive. */
export function withUnfinished(
  planned: VolumeChange[],
  [wanted, ...earlier]: VmSpec[],
  config: VmConfig,
): VolumeChange[] {
  const lists = (vm: VmSpec | undefined, name: string): boolean =>
    !!vm && namedDisksOf(vm).some((disk) => disk.name === name);
  const isDropped = (name: string): boolean => !lists(wanted, name) && earlier.some((vm) => lists(vm, name));
  const isAdded = (name: string): boolean => lists(wanted, name) && earlier.some((vm) => !lists(vm, name));
  const begun = volumeNamesOf(config).filter((name) => !planned.some((change) => change.name === name));
  return [
    ...begun.filter(isDropped).map((name) => ({ to: 'keep', name }) as const),
    ...planned,
    ...begun.filter(isAdded).map((name) => ({ to: 'attach', name }) as const),
  ];
}

/** The volumes to attach, as the checks of a change know new disks. Those that are kept need no room. */
export async function additionsOf(
  api: ProxmoxApi,
  machine: Machine,
  changes: VolumeChange[],
): Promise<{ added: DiskChange[]; allocated: DiskChange[] }> {
  const disks = namedDisksOf(machine.spec.vm).filter((disk) =>
    changes.some(({ to, name }) => to === 'attach' && name === disk.name),
  );
  const holders = await Promise.all(disks.map(({ name }) => findHolder(api, { ...ownerOf(machine), name })));
  // Each gets whichever SCSI slot is free.
  const added = disks.map((disk) => ({ to: 'add', drive: 'scsi', disk }) as const);
  return { added, allocated: added.filter((_, index) => !holders[index]) };
}

/** Returns warnings. */
export async function changeVolume(
  api: ProxmoxApi,
  claim: Claim,
  { change, ...machine }: Machine & { change: VolumeChange },
  notAfter: number,
): Promise<string[]> {
  const id = { ...ownerOf(machine), name: change.name };
  if (change.to === 'keep') return keepVolume(api, claim, id, notAfter);
  if (change.to === 'attach') return attachVolume(api, claim, { id, vm: machine.spec.vm }, notAfter);
  await nameDisk(api, claim, { id, drive: change.drive }, notAfter);
  return [];
}

/**
 * What must happen before the VM is destroyed. A disk that a manifest names is a volume even if the VM does not show
 * that yet, because the change has failed or has had no time, or because the name comes with the successor.
 */
export async function planKeeping(
  api: ProxmoxApi,
  claim: Claim,
  { next, ...machine }: Machine & { next?: VmSpec },
): Promise<VolumeChange[]> {
  const { vm, config } = await locateOurs(api, claim);
  const own = machine.spec.vm;
  const listed = namedDisksOf(own).map(({ name }) => name);
  const unmarked: string[] = [];
  // Until its first start, a VM gets its volumes only as volumes.
  for (const name of claim.macs || claim.adopted ? listed : []) {
    if (driveWithSerial(config, vm.vmid, name) || volumeNamesOf(config).includes(name)) continue;
    if (!(await findHolder(api, { ...ownerOf(machine), name }))) unmarked.push(name);
  }
  const asBuilt = withExtraDisks(
    own,
    own.hardware.extraDisks.map((disk) => (unmarked.includes(disk.name ?? '') ? { ...disk, name: undefined } : disk)),
  );
  const found = { config, vmid: vm.vmid, layout: diskLayoutOf(claim) };
  const namings = [own, ...(next ? [next] : [])].flatMap((wanted) => {
    const drives = listedDrivesOf(wanted, asBuilt, found);
    return namesGiven(asBuilt, wanted).flatMap((name) => {
      const drive = drives[wanted.hardware.extraDisks.findIndex((disk) => disk.name === name)];
      return drive && config[drive] ? [{ to: 'name', name, drive } as const] : [];
    });
  });
  const given = namings.filter((one, index) => namings.findIndex(({ drive }) => drive === one.drive) === index);
  const names = new Set([...volumeNamesOf(config), ...listed, ...given.map(({ name }) => name)]);
  return [...given, ...[...names].map((name) => ({ to: 'keep', name }) as const)];
}
