// What ties a VM to its host, whatever the target. Proxmox would find these only in the task, and name them only in its log.
import { storageOf } from '../../core/ids.ts';
import type { VmAddress } from '../client/index.ts';
import type { LocalVolume, MigrationCheck, StorageEntry, VmConfig } from '../client/replies.ts';
import { isOwnedBy } from './read-config.ts';

/** What has been read of a VM that is to move. */
export interface MovingVm {
  vm: VmAddress;
  /** What the VM runs with, and what it has after its next start. */
  current: VmConfig;
  next: VmConfig;
  check: MigrationCheck;
  /** Those of its host, as far as the token sees them. */
  storages: StorageEntry[];
  /** It is taken out for the move. */
  seed?: string;
  /** Whether it has a replication job. */
  isReplicated: boolean;
}

/** Each with its cure. */
export const tiesOf = (moving: MovingVm): string[] =>
  [
    ...new Set([
      ...moving.check.local_resources.map((key) => deviceTie(moving, key)),
      ...moving.check.local_disks.flatMap((volume) => volumeTie(moving, volume) ?? []),
      ...snapshotTie(moving),
    ]),
  ].filter(Boolean);

function deviceTie({ vm, current, next, check }: MovingVm, key: string): string {
  const isOfHost = /^(hostpci|usb|serial|parallel|ivshmem)\d*$/.test(key) && !(key in check['mapped-resource-info']);
  const isLeaving = key in current && !(key in next);
  if (isLeaving) return `It still runs with its device ${key}, which is the host's. Restart the machine first.`;
  if (isOfHost)
    return `Its device ${key} is one of ${vm.host}'s own. Take it off with \`qm set ${vm.vmid} --delete ${key}\`, and restart the machine.`;
  return check.running
    ? `Its device ${key} is the host's, so it cannot move while it runs. Stop the machine first.`
    : '';
}

const isIso = ({ volid, cdrom }: LocalVolume): boolean => cdrom && !/cloudinit(\.\w+)?$/.test(volid);

function volumeTie({ vm, seed }: MovingVm, volume: LocalVolume): string | undefined {
  const { volid, drivename, is_attached, referenced_in_pending } = volume;
  if (volid === seed || (!is_attached && !referenced_in_pending && !volume.is_unused)) return undefined;
  const holds = `Its drive ${drivename} holds ${volid}`;
  if (isIso(volume)) return `${holds}, which is only on ${vm.host}. Eject that.`;
  if (volid.startsWith('/')) return `${holds}, a device of ${vm.host}. Detach that.`;
  if (!isOwnedBy(vm.vmid, volid))
    return `${holds}, which is another's and only on ${vm.host}. Have its owner detach it.`;
  if (!/base-\d+-[^/]+\//.test(volid)) return undefined;
  return `Its disk ${volid} is a linked clone of a template on ${vm.host}. Move the disk to another storage, by its manifest or with \`qm disk move\`, or replace the machine.`;
}

const typeOf = ({ storages }: MovingVm, { volid }: LocalVolume): string | undefined =>
  storages.find(({ storage }) => storage === storageOf(volid))?.type;

/** Only ZFS replicates, and a drive can opt out. */
export const isReplica = (moving: MovingVm, volume: LocalVolume): boolean =>
  moving.isReplicated && volume.replicate && !volume.cdrom && typeOf(moving, volume) === 'zfspool';

const FOLDERS = ['dir', 'nfs', 'cifs', 'glusterfs'];

function snapshotTie(moving: MovingVm): string[] {
  const { vm, check } = moving;
  /** No snapshot of these ever moves. An ISO stays in a snapshot's drive when it is ejected. */
  const isStuck = (volume: LocalVolume): boolean => {
    if (isIso(volume) || !isOwnedBy(vm.vmid, volume.volid)) return true;
    const type = typeOf(moving, volume) ?? '';
    const carriesThem = ['zfspool', 'btrfs'].includes(type) || (volume.volid.endsWith('.qcow2') && type !== 'lvm');
    return !volume.cdrom && !volume.is_vmstate && !carriesThem;
  };
  const isStuckLive = (volume: LocalVolume): boolean =>
    check.running && !volume.cdrom && !volume.is_vmstate && !isReplica(moving, volume);
  const kept = check.local_disks.filter((volume) => volume.referenced_in_snapshot);
  const holding = kept.filter((volume) => isStuck(volume) || isStuckLive(volume));
  const first = holding.find(isStuck) ?? holding[0];
  if (!first) return [];
  const names = [...new Set(holding.flatMap((volume) => Object.keys(volume.referenced_in_snapshot ?? {})))].sort();
  const [subject, them] =
    names.length > 1 ? [`snapshots ${names.join(', ')} keep`, 'them'] : [`snapshot ${names[0]} keeps`, 'it'];
  const command = `\`qm delsnapshot ${vm.vmid} ${names.length > 1 ? 'NAME' : names[0]}\``;
  const otherwise = isStuck(first) ? '' : ', or stop the machine first';
  return [`Its ${subject} ${first.volid} on ${vm.host}. Delete ${them} with ${command}${otherwise}.`];
}

/**
 * QEMU converts the attached disks of a running VM as it mirrors them. Any other volume is sent in its storage's own
 * stream, which only some types of storage read. Undefined if any type will do for all of these.
 */
export function unconvertedAmong(
  moving: MovingVm,
  volumes: LocalVolume[],
): { what: string; types: string[] } | undefined {
  const typesFor = (volume: LocalVolume): string[] => {
    const type = typeOf(moving, volume) ?? '';
    if (type === 'zfspool' || (type === 'btrfs' && volume.referenced_in_snapshot)) return [type];
    return /\.(qcow2|vmdk)$/.test(volume.volid) ? FOLDERS : [...FOLDERS, 'btrfs', 'lvm', 'lvmthin', 'rbd'];
  };
  const isMirrored = ({ is_attached, is_tpmstate, cdrom }: LocalVolume): boolean =>
    moving.check.running && is_attached && !is_tpmstate && !cdrom;
  const [strictest] = volumes
    .filter((volume) => !isMirrored(volume))
    .sort((a, b) => typesFor(a).length - typesFor(b).length);
  if (!strictest) return undefined;
  const { volid, is_unused, is_tpmstate } = strictest;
  const what = is_unused
    ? 'the unused disk'
    : is_tpmstate
      ? 'the TPM state'
      : moving.check.running
        ? 'the volume'
        : "the stopped VM's disk";
  return { what: `${what} ${volid}`, types: typesFor(strictest) };
}
