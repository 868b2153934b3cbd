// Gives a VM a volume: the one that is kept under its name, a disk that the VM has already, or else an empty one.
import { storageOf } from '../../core/ids.ts';
import { nameVms, type Claim } from '../../core/machine/claim.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import { diskLayoutOf } from '../../core/machine/status.ts';
import { volumeNameOf, type NamedDisk, type VolumeId } from '../../core/machine/volumes.ts';
import { ReasonError } from '../../core/reasons.ts';
import { formatSize, parseSize } from '../../core/sizes.ts';
import { editProperties } from '../client/encoding.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import { controllerFor, driveOptionsOf, emptyDisk, usualDrivesOf } from '../vm/disks.ts';
import { locateOurs, type OurVm } from '../vm/locate.ts';
import { tagsIn } from '../vm/read-config.ts';
import { findHolder, HOLDER_DRIVE, markHolder, readAgain, type Holder } from './holder.ts';
import { volumeTag } from './marks.ts';
import { disksOwnedBy, requireNoTrace, setVolumeTag, settleVolume } from './settle.ts';

export interface Attachment {
  id: VolumeId;
  /** The spec that lists it. */
  vm: VmSpec;
}

/** Safe to repeat. Returns warnings. */
export async function attachVolume(
  api: ProxmoxApi,
  claim: Claim,
  { id, vm }: Attachment,
  notAfter: number,
): Promise<string[]> {
  const disk = vm.hardware.extraDisks.find(({ name }) => name === id.name) as NamedDisk;
  let seen = await settleVolume(api, claim, { id, isWanted: true }, notAfter);
  if (!seen.attached) {
    const slot = { id, disk, drive: freeDriveOf(vm, claim, seen.ours) };
    await requireSoleUser(api, id, seen.ours);
    if (seen.holder?.drive) await takeBack(api, claim, { ...slot, ours: seen.ours, holder: seen.holder }, notAfter);
    else {
      requireNoTrace(id, seen);
      await allocate(api, claim, { ...slot, ours: seen.ours }, notAfter);
    }
    seen = await settleVolume(api, claim, { id, isWanted: true }, notAfter);
  }
  const { ours, attached } = seen;
  // It was on its way to a holder when its name came back into the manifest.
  if (attached?.key.startsWith('unused')) {
    const drive = { [freeDriveOf(vm, claim, ours)]: `${attached.volid},${driveOptionsOf(disk)}` };
    await api.until(notAfter).setConfigByTask(ours.vm, { ...drive, digest: ours.config.digest });
    return attachVolume(api, claim, { id, vm }, notAfter);
  }
  if (!attached) throw new ReasonError('ConfigChanged', `VM ${ours.vm.vmid} does not have ${volumeNameOf(id)} yet.`);

  const bytes = parseSize(disk.size)?.bytes ?? 0;
  if (attached.bytes < bytes) {
    const growth = { disk: attached.key, size: formatSize(bytes), digest: ours.config.digest };
    await api.until(notAfter).resize(ours.vm, growth);
  }
  const now = attached.bytes < bytes ? await locateOurs(api, claim) : ours;
  await setVolumeTag(api, now, { name: id.name, isWanted: true }, notAfter);
  const [volume, storage] = [volumeNameOf(id), storageOf(attached.volid)];
  return [
    ...(attached.bytes > bytes
      ? [
          `The volume ${volume} is ${formatSize(attached.bytes)}, more than the ${disk.size} asked for, and cannot shrink.`,
        ]
      : []),
    ...(disk.storage && disk.storage !== storage
      ? [`The volume ${volume} is on ${storage}, not on ${disk.storage}.`]
      : []),
  ];
}

interface Slot {
  id: VolumeId;
  disk: NamedDisk;
  ours: OurVm;
  drive: string;
}

function freeDriveOf(vm: VmSpec, claim: Claim, { config }: OurVm): string {
  const drive = usualDrivesOf(vm, diskLayoutOf(claim)).find((key) => !config[key] && !claim.extraDrives?.includes(key));
  if (!drive) throw new ReasonError('CannotChange', 'The VM has no free SCSI slot. Shorten hardware.extraDisks.');
  return drive;
}

/** Another VM of the same machine that has the volume: a copy, or one that another home has built. */
export async function findOtherUser(api: ProxmoxApi, id: VolumeId, own: VmAddress): Promise<VmAddress | undefined> {
  const other = (await api.guests()).find(
    ({ vmid, tags }) => vmid !== own.vmid && tags.includes(id.tag) && tags.includes(volumeTag(id.name)),
  );
  return other && { host: other.node, vmid: other.vmid };
}

async function requireSoleUser(api: ProxmoxApi, id: VolumeId, { vm }: OurVm): Promise<void> {
  const other = await findOtherUser(api, id, vm);
  if (!other) return;
  throw new ReasonError(
    'AlreadyExists',
    `${nameVms([other])} has the volume ${volumeNameOf(id)}. To take that VM over, run ` +
      `\`slipway apply --adopt\`. If it is only a copy, take the tag ${volumeTag(id.name)} off it, then retry.`,
  );
}

const controllerOf = ({ disk, ours }: Slot): { scsihw?: string } =>
  controllerFor([disk]) && ours.config.scsihw !== controllerFor([disk]) ? { scsihw: controllerFor([disk]) } : {};

const tagsWith = ({ config }: OurVm, name: string): string =>
  [...new Set([...tagsIn(config), volumeTag(name)])].join(';');

async function allocate(api: ProxmoxApi, claim: Claim, slot: Slot, notAfter: number): Promise<void> {
  const { disk, drive, ours } = slot;
  const empty = await emptyDisk(api, { ...claim.placement, host: ours.vm.host }, disk);
  await api
    .until(notAfter)
    .setConfigByTask(ours.vm, { [drive]: empty, ...controllerOf(slot), digest: ours.config.digest });
}

async function takeBack(
  api: ProxmoxApi,
  claim: Claim,
  slot: Slot & { holder: Holder },
  notAfter: number,
): Promise<void> {
  const { id, disk, drive, ours } = slot;
  const writes = api.until(notAfter);
  const near = await bringToHost(api, slot.holder, ours.vm.host, notAfter);
  const { key, volid } = near.drive ?? {};
  if (!key || !volid) throw new ReasonError('ConfigChanged', `VM ${near.vm.vmid} has lost ${volumeNameOf(id)}.`);
  const preparation = { tags: tagsWith(ours, id.name), ...controllerOf(slot) };
  if (preparation.tags !== ours.config.tags || preparation.scsihw)
    await writes.setConfig(ours.vm, { ...preparation, digest: ours.config.digest });

  // The drive arrives with the options that it has on the holder, its serial number among them.
  const others = await disksOwnedBy(api, ours.vm.host, near.mark.storage, ours.vm.vmid);
  const options = driveOptionsOf(disk);
  const mark = { ...near.mark, from: undefined, to: { vmid: ours.vm.vmid, drive, options, others } };
  const from = key.startsWith('unused') ? HOLDER_DRIVE : key;
  const present = near.config[from]?.split(',') ?? [];
  const isReady = near.mark.to?.options === options && options.split(',').every((option) => present.includes(option));
  const holder = await markHolder(
    api,
    near,
    { mark, ...(!isReady && { drive: { [from]: `${volid},${options}` } }) },
    notAfter,
  );
  await writes.handOverDisk({ ...holder, drive: from }, { ...(await locateOurs(api, claim)), drive });
}

/** Proxmox hands a disk over only within one host. A holder on shared storage moves without a copy. */
async function bringToHost(api: ProxmoxApi, holder: Holder, host: string, notAfter: number): Promise<Holder> {
  const { vm, mark } = holder;
  if (vm.host === host) return holder;
  if (!(await api.diskStorage(host, mark.storage))?.shared) {
    throw new ReasonError(
      'VolumeBlocked',
      `The volume ${volumeNameOf(mark)} is on ${mark.storage} of ${vm.host}, and its machine is on ${host}. Move it with ` +
        `\`qm migrate ${vm.vmid} ${host}\` on ${vm.host}, then retry.`,
    );
  }
  await api.until(notAfter).migrate(vm, { target: host });
  return readAgain(api, { ...holder, vm: { ...vm, host } });
}

/** Makes the disk in `drive` a volume. Safe to repeat. */
export async function nameDisk(
  api: ProxmoxApi,
  claim: Claim,
  { id, drive }: { id: VolumeId; drive: string },
  notAfter: number,
): Promise<void> {
  const ours = await locateOurs(api, claim);
  const { vm, config } = ours;
  const named = editProperties(config[drive], 'file', { serial: id.name });
  if (!config[drive] || (named === config[drive] && tagsIn(config).includes(volumeTag(id.name)))) return;
  const holder = named === config[drive] ? undefined : await findHolder(api, id);
  if (holder) {
    const volume = volumeNameOf(id);
    throw new ReasonError(
      'VolumeBlocked',
      `${drive} of ${nameVms([vm])} cannot be named ${id.name}, because a volume ${volume} is kept already. Choose ` +
        `another name, or destroy that one with \`slipway delete volume/${volume}\`; then retry.`,
    );
  }
  await api
    .until(notAfter)
    .setConfigByTask(vm, { [drive]: named, tags: tagsWith(ours, id.name), digest: config.digest });
}
