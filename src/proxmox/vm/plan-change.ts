// From what differs between a spec and its VM, to the writes that end the difference. It only reads.
import { canonicalJson } from '../../core/digest.ts';
import { storageOf } from '../../core/ids.ts';
import type { AttemptInput } from '../../core/machine/attempt.ts';
import type { Claim, ObservedVm } from '../../core/machine/claim.ts';
import { diskBytesOf, formatValue, nicFieldOf, whyFixed, type FieldChange } from '../../core/machine/field-changes.ts';
import type { DueOperations } from '../../core/machine/signals.ts';
import { DISK_OPTIONS, type ExtraDisk, type VmSpec } from '../../core/machine/spec.ts';
import { diskLayoutOf } from '../../core/machine/status.ts';
import type { ChangePlan, DiskChange, VolumeChange } from '../../core/machine/vm-plans.ts';
import { isNamed } from '../../core/machine/volumes.ts';
import { ReasonError } from '../../core/reasons.ts';
import { demandOf } from '../../core/scheduler/demand.ts';
import type { Demand, Reservation } from '../../core/scheduler/placement.ts';
import { MiB, parseSize } from '../../core/sizes.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { placementRequestOf, siteOf } from '../hosts/place.ts';
import { additionsOf, withUnfinished } from '../volumes/change.ts';
import { requireFreeAfterMove } from './addresses.ts';
import { bootStorageMoves, moveOf, movesFirst, requireMovable } from './change-storage.ts';
import { askedBy, compareVm, cpuOptionsOf, pendingFields, type FoundVm } from './compare.ts';
import { requireNoConflict } from './conflicts.ts';
import { extraDrivesOf, listedDrivesOf, usualDrivesOf } from './disks.ts';
import { locateOurs } from './locate.ts';
import { nicIn } from './nics.ts';
import { observeVm } from './observe.ts';
import { bootDiskOf, dataDisksOf } from './read-config.ts';
import { hardwareIn } from './read-spec.ts';
import { replicaHostsOf, requireRecoverable } from './replication.ts';

type Change = NonNullable<DueOperations['change']>;
type Input = Pick<AttemptInput, 'ref' | 'spec' | 'mayHaveVm'> & { change: Change; stoppedOnRequest?: boolean };

/** By the index in the list of extra disks. */
type Drives = (string | undefined)[];

const DISK_FIELD = /^spec\.hardware\.(disk$|diskOptions|extraDisks\[(\d+)\])/;
const HA_FIELD = 'spec.options.ha';

export async function planChange(api: ProxmoxApi, claim: Claim, input: Input): Promise<ChangePlan> {
  const { spec, change, stoppedOnRequest } = input;
  const ours = await locateOurs(api, claim);
  const { vm, config } = ours;
  const [applied = spec.vm] = change.earlier;
  const concernsHa = [spec.vm, ...change.earlier].some(({ options }) => options.ha !== undefined);
  const ha = concernsHa && { ha: (await api.status(vm)).ha?.managed ?? false };
  // After a reset the record may not know of disks that were added.
  const layout = { ...diskLayoutOf(claim), ...(input.mayHaveVm && { adopted: true, extraDrives: undefined }) };
  const extraDrives = extraDrivesOf(input.mayHaveVm ? spec.vm : applied, { layout, config, vmid: vm.vmid });
  const found: FoundVm = {
    ...{ vmid: vm.vmid, config, layout: { ...layout, extraDrives }, stoppedOnRequest, ...ha },
    ...{ machineName: input.ref.name, held: claim.held?.map(({ field }) => field) },
  };

  const isAsked = askedBy(spec.vm, change.earlier, found.held);
  const due = compareVm(spec.vm, found, change.earlier).filter(({ field }) => change.fixDrift || isAsked(field));
  const possible = due.filter(({ cost }) => cost !== 'new VM');
  const held = possible.filter((one) => mustBeHeld(one, found)).map(({ field, new: value }) => ({ field, value }));
  const fields = possible
    .filter((one) => !DISK_FIELD.test(one.field) && one.field !== HA_FIELD && !mustBeHeld(one, found))
    .map(({ field }) => field);
  const drives = assignDrives(spec.vm, applied, found, possible);
  const bootStorage = change.movesBootDisk ? spec.scheduling.storage : undefined;
  const placed = spec.vm.hardware.extraDisks.flatMap(({ storage }, index) => (storage && drives[index]) || []);
  const bootMoves = bootStorage ? bootStorageMoves(ours, bootStorage, placed) : [];
  const ofFields = possible.flatMap((one) => diskChangeOf(one, spec.vm, found, drives));
  const disks = movesFirst([...bootMoves, ...ofFields], bootStorage);
  await requireMovable(api, ours, disks);
  const volumes = possible.flatMap((one) => volumeChangeOf(one, drives));
  const lastingDrives = spec.vm.hardware.extraDisks.flatMap((disk, index) =>
    isNamed(disk) ? [] : (drives[index] ?? []),
  );
  const { added, allocated } = await additionsOf(api, input, volumes);
  requireNoConflict(found, [spec.vm, ...change.earlier], possible, [...disks, ...added]);
  const joinsHa = possible.some(({ field }) => field === HA_FIELD) ? !!spec.vm.options.ha : undefined;
  const haWarnings = joinsHa ? await requireRecoverable(api, ours, disks) : [];
  const movesNic = possible.some(({ field }) => /\.(bridge|tag)$/.test(field));
  if (movesNic) await requireFreeAfterMove(api, { vm, config }, spec.vm);

  const demand = growthOf(spec.vm, found, possible, [...disks, ...allocated], claim);
  const existing = { placement: { ...claim.placement, host: vm.host }, to: 'grow' } as const;
  const request = demand && {
    ...placementRequestOf(input.ref, spec, claim.uuid),
    clusterId: claim.clusterId,
    // Proxmox itself keeps a replicated VM's new disks on storages that replicate.
    demand: demand.ha && (await replicaHostsOf(api, vm)).length > 0 ? { ...demand, ha: undefined } : demand,
    existing,
  };
  return {
    settings:
      fields.length > 0
        ? { fields, tagsToDrop: tagsToDrop(due, change), cpuOptionsToDrop: cpuOptionsOf(change.earlier) }
        : undefined,
    ...{ held: held.length > 0 ? held : undefined, disks, ha: joinsHa },
    volumes: withUnfinished(volumes, [spec.vm, ...change.earlier], config),
    ...{ lastingDrives, extraDrives: drivesMeanwhile(drives, extraDrives, lastingDrives) },
    room: request && { site: await siteOf(api), request },
    changed: [
      ...(bootMoves.length > 0 ? [`storage to ${bootStorage}`] : []),
      ...possible.filter((one) => !wasHeld(one, claim)).map(describe),
    ],
    warnings: [...due.filter(({ cost }) => cost === 'new VM').map(unmendable), ...haWarnings],
  };
}

/** Proxmox would do these to a running VM. It also unplugs a NIC that has no bridge, whatever the change. */
function mustBeHeld({ field, cost }: FieldChange, { config }: FoundVm): boolean {
  const nic = nicFieldOf(field);
  const present = nic && config[`net${nic.slot}`];
  return !!present && (cost === 'restart' || !nicIn(present).nic.bridge);
}

const wasHeld = ({ field, new: value }: FieldChange, { held = [] }: Claim): boolean =>
  held.some((one) => one.field === field && canonicalJson(one.value) === canonicalJson(value));

const describe = ({ field, old, new: next }: FieldChange): string =>
  field.endsWith('.description')
    ? 'options.description'
    : `${field.replace(/^spec\./, '')} from ${formatValue(old)} to ${formatValue(next)}`;

const unmendable = (change: FieldChange): string =>
  `${change.field} stays ${formatValue(change.old)}, because ${whyFixed(change)}. Put that value in the manifest, or replace the machine.`;

function tagsToDrop(due: FieldChange[], { earlier, fixDrift }: Change): string[] {
  const onVm = due.find(({ field }) => field === 'spec.options.tags')?.old as string[] | undefined;
  return [...earlier.flatMap(({ options }) => options.tags ?? []), ...((fixDrift && onVm) || [])];
}

/** A new disk keeps the drive that an earlier try chose for it, unless someone else has taken that since. */
function assignDrives(vm: VmSpec, applied: VmSpec, found: FoundVm, changes: FieldChange[]): Drives {
  const { config, layout } = found;
  const drives = listedDrivesOf(vm, applied, found);
  for (const [index, disk] of vm.hardware.extraDisks.entries()) {
    const isNew = changes.some(({ field }) => field === `spec.hardware.extraDisks[${index}]`);
    if (isNamed(disk) || (drives[index] && !(isNew && config[drives[index]]))) continue;
    const free = usualDrivesOf(vm, layout).find((key) => !config[key] && !drives.includes(key));
    if (!free) throw new ReasonError('CannotChange', 'The VM has no free SCSI slot. Shorten hardware.extraDisks.');
    drives[index] = free;
  }
  return drives;
}

/** In their order, the drives that are no volumes now or afterwards. */
const drivesMeanwhile = (drives: Drives, now: string[], afterwards: string[]): string[] =>
  drives.flatMap((drive) => (drive && (now.includes(drive) || afterwards.includes(drive)) ? drive : []));

function volumeChangeOf({ field, old, new: next }: FieldChange, drives: Drives): VolumeChange[] {
  const [, index, part] = /^spec\.hardware\.extraDisks\[(\d+)\](?:\.(\w+))?$/.exec(field) ?? [];
  const drive = drives[Number(index)];
  if (part === 'name' && drive) return [{ to: 'name', name: next as string, drive }];
  const disk = (next ?? old) as ExtraDisk;
  return index && !part && isNamed(disk) ? [{ to: next ? 'attach' : 'keep', name: disk.name }] : [];
}

function diskChangeOf(change: FieldChange, vm: VmSpec, found: FoundVm, drives: Drives): DiskChange[] {
  const { config, vmid, layout } = found;
  const [isDisk, , index] = DISK_FIELD.exec(change.field) ?? [];
  const drive = index === undefined ? bootDiskOf(config)?.key : drives[Number(index)];
  if (!isDisk || !drive || volumeChangeOf(change, drives).length > 0) return [];
  const option = DISK_OPTIONS.find((name) => change.field.endsWith(`.${name}`));
  const options = index === undefined ? vm.hardware.diskOptions : vm.hardware.extraDisks[Number(index)];
  if (option) return [{ drive, to: 'tune', option, options }];
  if (change.new === undefined) return [{ drive, to: 'detach' }];
  if (change.old === undefined) return [{ drive, to: 'add', disk: vm.hardware.extraDisks[Number(index)] as ExtraDisk }];
  const disk = [bootDiskOf(config), ...dataDisksOf(config, vmid)].find((one) => one?.key === drive);
  if (change.field.endsWith('.storage')) return disk ? [moveOf(disk, change.new as string)] : [];
  const bytes = diskBytesOf(change.new as string, layout.imageBytes) ?? 0;
  return disk ? [{ drive, to: 'grow', bytes, by: bytes - disk.bytes, storage: storageOf(disk.volid) }] : [];
}

/** Undefined if nothing grows. */
function growthOf(
  vm: VmSpec,
  found: FoundVm,
  changes: FieldChange[],
  disks: DiskChange[],
  claim: Claim,
): Demand | undefined {
  const has = hardwareIn(found.config, found.vmid);
  const wants = demandOf(vm);
  // The default bridge stands in the spec of a VM that has none.
  const plugsIn = changes.some(({ field }) => /(networkDevice|NetworkDevices\[\d+\])(\.bridge)?$/.test(field));
  const bridges = wants.bridges.filter((bridge) => plugsIn && !has.nics.some((nic) => nic?.bridge === bridge));
  const pciMappings = wants.pciMappings.filter((mapping, index) => has.pciDevices[index]?.mapping !== mapping);
  const otherDisks = disks.flatMap((change) => {
    if (change.to === 'grow') return [{ storage: change.storage, bytes: change.by }];
    if (change.to === 'move') return [{ storage: change.storage, bytes: change.bytes }];
    if (change.to !== 'add') return [];
    return [
      { storage: change.disk.storage ?? claim.placement.storage, bytes: parseSize(change.disk.size)?.bytes ?? 0 },
    ];
  });
  const isLarger = vm.hardware.memory > has.memory || wants.cpus > has.cpu * has.sockets;
  const concernsHost = otherDisks.length > 0 || changes.some(({ field }) => field.startsWith('spec.hardware.'));
  const grows = concernsHost && (isLarger || [bridges, pciMappings, otherDisks].flat().length > 0);
  return grows ? { ...wants, diskBytes: 0, otherDisks, bridges, pciMappings } : undefined;
}

export interface VmReview {
  vm: ObservedVm;
  restartNeeded: string[];
  /** The most that it takes of its host, before or after a restart. `grows` if that is more afterwards. */
  booking: { site: string; reservation: Reservation; grows: boolean };
}

/** The VM as an operation leaves it. */
export async function reviewVm(
  api: ProxmoxApi,
  claim: Claim,
  { ref, spec }: Pick<AttemptInput, 'ref' | 'spec'>,
): Promise<VmReview> {
  const ours = await locateOurs(api, claim);
  const [vm, current] = await Promise.all([observeVm(api, ours), api.config(ours.vm, { current: true })]);
  const [now, later] = [hardwareIn(current, vm.vmid), hardwareIn(ours.config, vm.vmid)];
  const cpus = Math.max(now.cpu * now.sockets, later.cpu * later.sockets);
  const memory = Math.max(now.memory, later.memory);
  const { machine, demand, groupTag } = placementRequestOf(ref, spec, claim.uuid);
  const reservation = {
    ...{ machine, groupTag, grows: true, placement: { ...claim.placement, host: vm.host } },
    demand: { ...demand, cpus, memoryBytes: memory * MiB, diskBytes: 0, otherDisks: [] },
  };
  const held = (claim.held ?? []).map(({ field }) => field.replace(/^spec\./, ''));
  const grows = memory > now.memory || cpus > now.cpu * now.sockets;
  return {
    vm,
    restartNeeded: vm.running ? [...new Set([...pendingFields(current, ours.config, vm.vmid), ...held])] : [],
    booking: { site: await siteOf(api), reservation, grows },
  };
}
