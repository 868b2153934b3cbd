// Where a machine's volume is, once any hand-over that was cut off has been seen to its end.
//
// Proxmox renames the disk, takes it out of one config, and puts it into the other. A task that dies in between leaves a
// drive without its disk, or a disk that no config lists. Only a disk that a storage does list is taken as proof of
// either, because a list leaves out what the token may not see.
import { storageOf } from '../../core/ids.ts';
import { nameVms, type Claim } from '../../core/machine/claim.ts';
import { volumeNameOf, type VolumeId } from '../../core/machine/volumes.ts';
import { ReasonError } from '../../core/reasons.ts';
import { hasReason } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { locateOurs, type OurVm } from '../vm/locate.ts';
import { drivesOf, driveWithSerial, isOwnedBy, tagsIn, type Drive } from '../vm/read-config.ts';
import { destroyHolder, findHolder, HOLDER_DRIVE, markHolder, type Holder } from './holder.ts';
import { volumeTag, type HolderMark } from './marks.ts';

/** At most one of `attached` and the holder's drive is set. */
export interface Settled {
  ours: OurVm;
  attached?: Drive;
  holder?: Holder;
}

/** Unless the volume `isWanted` on the VM, a hand-over to it that has not begun is called off. */
export async function settleVolume(
  api: ProxmoxApi,
  claim: Claim,
  { id, isWanted }: { id: VolumeId; isWanted: boolean },
  notAfter: number,
): Promise<Settled> {
  for (;;) {
    // The holder first. A volume that reaches the VM in between is then seen twice, rather than not at all.
    const holder = await findHolder(api, id);
    const ours = await locateOurs(api, claim);
    const detached = holder?.drive ? undefined : holder?.mark.from;
    const arriving = drivesOf(ours.config).find(({ key, volid }) => key.startsWith('unused') && volid === detached);
    const seen = { ours, holder, attached: driveWithSerial(ours.config, ours.vm.vmid, id.name) ?? arriving };
    if (!holder || !(await mend(api, { ...seen, holder }, isWanted, notAfter))) return seen;
  }
}

type WithHolder = Settled & { holder: Holder };

/** Takes one step, and returns false if there was nothing to mend. */
async function mend(api: ProxmoxApi, seen: WithHolder, isWanted: boolean, notAfter: number): Promise<boolean> {
  const { ours, holder, attached } = seen;
  const { mark, drive } = holder;
  if (drive && !attached && !mark.to && !mark.from) return false;
  const held = mark.storage ? await disksOwnedBy(api, holder.vm.host, mark.storage, holder.vm.vmid) : [];
  const isOnHolder = drive !== undefined && held.includes(drive.volid);

  if (
    attached &&
    (await disksOwnedBy(api, ours.vm.host, storageOf(attached.volid), ours.vm.vmid)).includes(attached.volid)
  ) {
    const isDeadDrive = !isOnHolder && mark.to?.vmid === ours.vm.vmid;
    if (drive && !isDeadDrive) throw twoVolumes(seen, attached);
    const isAwaited = !drive && mark.from === attached.volid && holder.vm.host === ours.vm.host;
    if (!isAwaited) await destroyHolder(api, holder, notAfter);
    return !isAwaited;
  }

  const loose = isOnHolder ? undefined : (!drive && held[0]) || (await strandedOnItsWay(api, seen));
  // Each try goes on from the last, so that a slow host is no endless loop.
  if (drive && !attached && !loose && isWanted) return false;
  const hasArrived = attached?.volid === mark.from && (isOnHolder || loose);
  if (attached && hasArrived) await dropDeadDrive(api, { ...seen, attached }, notAfter);
  else if (attached && (drive ?? loose)) throw twoVolumes(seen, attached);
  else if (loose) await listAgain(api, seen, loose, notAfter);
  else if (drive) await markHolder(api, holder, { mark: atRest(mark) }, notAfter);
  return Boolean(drive ?? loose);
}

const atRest = (mark: HolderMark): HolderMark => ({ ...mark, from: undefined, to: undefined });

/** Its disk has been renamed. As an unused drive it would keep the VM from migrating, so it goes for good. */
async function dropDeadDrive(api: ProxmoxApi, seen: WithHolder & { attached: Drive }, notAfter: number): Promise<void> {
  const { ours, holder, attached } = seen;
  try {
    await api
      .until(notAfter)
      .setConfigByTask(ours.vm, { delete: attached.key, force: true, digest: ours.config.digest });
  } catch (error) {
    // Some storages refuse to free what is not there.
    if (!attached.key.startsWith('unused') || !hasReason(error, 'ProxmoxRefused')) throw error;
    await markHolder(api, holder, { mark: atRest(holder.mark) }, notAfter);
  }
}

/** It goes to the VM that it is named for, or else to the holder. */
async function listAgain(
  api: ProxmoxApi,
  { ours, holder }: WithHolder,
  volid: string,
  notAfter: number,
): Promise<void> {
  const { to } = holder.mark;
  if (to && isOwnedBy(ours.vm.vmid, volid) && !ours.config[to.drive]) {
    const drive = `${volid},${to.options}`;
    await api.until(notAfter).setConfigByTask(ours.vm, { [to.drive]: drive, digest: ours.config.digest });
  } else await markHolder(api, holder, { mark: atRest(holder.mark), drive: { [HOLDER_DRIVE]: volid } }, notAfter);
}

export const disksOwnedBy = async (api: ProxmoxApi, host: string, storage: string, vmid: number): Promise<string[]> =>
  (await api.volumes(host, storage, { vmid })).map(({ volid }) => volid);

/** A disk that has been renamed for the VM that it was going to, and is in no config. */
async function strandedOnItsWay(api: ProxmoxApi, { ours, holder }: WithHolder): Promise<string | undefined> {
  const { to, storage } = holder.mark;
  // If another guest has that VMID by now, its disks cannot be told from the volume.
  if (!to || (to.vmid !== ours.vm.vmid && !(await api.isFree(to.vmid)))) return undefined;
  const known = [...to.others, ...drivesOf(ours.config).map(({ volid }) => volid)];
  const disks = await disksOwnedBy(api, holder.vm.host, storage, to.vmid);
  const unknown = disks.filter((volid) => !known.includes(volid));
  return unknown.length === 1 ? unknown[0] : undefined;
}

const twoVolumes = ({ ours: { vm }, holder }: WithHolder, { key }: Drive): ReasonError =>
  new ReasonError(
    'VolumeBlocked',
    `Two disks are the volume ${volumeNameOf(holder.mark)}: ${key} of ${nameVms([vm])}, and the one that VM ` +
      `${holder.vm.vmid} keeps. Destroy the first with \`qm set ${vm.vmid} --delete ${key} --force 1\`, or the second with ` +
      `\`qm set ${holder.vm.vmid} --protection 0 && qm destroy ${holder.vm.vmid}\` on ${holder.vm.host}; then retry.`,
  );

/** For a volume that is neither on the VM nor on a holder. Throws if there are signs that it exists all the same. */
export function requireNoTrace(id: VolumeId, { ours: { vm, config }, holder }: Settled): void {
  const volume = volumeNameOf(id);
  const unused = drivesOf(config).filter(({ key }) => key.startsWith('unused'));
  const tags = tagsIn(config);
  if (unused.length > 0 && tags.includes(volumeTag(id.name))) {
    const disk = unused.length === 1 ? unused[0]?.volid : 'DISK';
    const slot = Array.from({ length: 29 }, (_, index) => `scsi${index + 1}`).find((key) => !config[key]);
    throw new ReasonError(
      'VolumeBlocked',
      `The volume ${volume} was detached from ${nameVms([vm])}, and may be its unused disk ` +
        `${unused.map(({ volid }) => volid).join(' or ')}. Attach it with \`qm set ${vm.vmid} --${slot} ${disk},serial=${id.name}\`; ` +
        `or, if it may go, take the tag ${volumeTag(id.name)} off the VM. Then retry.`,
    );
  }
  if (!holder) return;
  throw new ReasonError(
    'VolumeBlocked',
    `${nameVms([holder.vm])} should have the volume ${volume}, but has no disk. If you find the disk, attach it to that VM ` +
      `as ${HOLDER_DRIVE}. If it is gone, run \`slipway delete volume/${volume}\`. Then retry.`,
  );
}

/** While a VM has the tag of a volume, it is not destroyed. */
export async function setVolumeTag(
  api: ProxmoxApi,
  { vm, config }: OurVm,
  { name, isWanted }: { name: string; isWanted: boolean },
  notAfter: number,
): Promise<void> {
  if (tagsIn(config).includes(volumeTag(name)) === isWanted) return;
  const tags = [...tagsIn(config).filter((tag) => tag !== volumeTag(name)), ...(isWanted ? [volumeTag(name)] : [])];
  const change = tags.length > 0 ? { tags: tags.join(';') } : { delete: 'tags' };
  await api.until(notAfter).setConfig(vm, { ...change, digest: config.digest });
}
