// All the volumes of a Proxmox cluster, by their marks alone. It only reads.
import pLimit from 'p-limit';
import { storageOf } from '../../core/ids.ts';
import { explained } from '../../core/reasons.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import type { GuestEntry, VmConfig } from '../client/replies.ts';
import { isMachineTag } from '../marks.ts';
import { configIfThere } from '../vm/find.ts';
import { driveWithSerial, volumeNamesOf, type Drive } from '../vm/read-config.ts';
import { heldDriveOf } from './holder.ts';
import { holderVmids, machineInHolderTags, mayBeHolder, readHolderMark, volumeNamesIn } from './marks.ts';

export interface ListedVolume {
  /** As in the manifest. */
  name: string;
  /** The machine's name, as far as Proxmox tells it. */
  machine?: string;
  vm: VmAddress;
  /** `vm` is a holder. */
  isKept: boolean;
  /** Unset while the disk is being handed over, or cannot be read. */
  disk?: { volid: string; storage: string; bytes: number };
  /** Why `vm` cannot be read. */
  unread?: string;
  /** Whether it belongs to the machine that has this tag. */
  isOf(tag: string): boolean;
}

const READS_AT_ONCE = 16;

export async function listVolumes(api: ProxmoxApi): Promise<ListedVolume[]> {
  const marked = (await api.guests()).filter(
    (guest) => guest.type === 'qemu' && !guest.template && (mayBeHolder(guest) || volumeNamesIn(guest.tags).length > 0),
  );
  const lists = await pLimit(READS_AT_ONCE).map(marked, async (guest) => {
    const vm = { host: guest.node, vmid: guest.vmid };
    const read = await configIfThere(api, vm).then(
      (config) => config && { config },
      (error: unknown) => ({ unread: explained(error).message }),
    );
    if (!read) return [];
    const found = guest.tags.some(isMachineTag) || !mayBeHolder(guest) ? attachedTo(guest, read) : keptBy(guest, read);
    return found.map((volume) => ({ ...volume, vm, ...('unread' in read && read) }));
  });
  return lists.flat();
}

type Read = { config?: VmConfig; unread?: string };
type Found = Omit<ListedVolume, 'vm'>;

const diskOf = (drive: Drive | undefined): ListedVolume['disk'] =>
  drive && { volid: drive.volid, storage: storageOf(drive.volid), bytes: drive.bytes };

function attachedTo({ vmid, name: machine, tags }: GuestEntry, { config }: Read): Found[] {
  return (config ? volumeNamesOf(config) : volumeNamesIn(tags)).map((name) => ({
    ...{ name, machine: config?.name ?? machine, isKept: false },
    disk: config && diskOf(driveWithSerial(config, vmid, name)),
    isOf: (tag) => tags.includes(tag),
  }));
}

function keptBy({ vmid, tags }: GuestEntry, { config }: Read): Found[] {
  const { machine = machineInHolderTags(tags), name = volumeNamesIn(tags)[0] } =
    readHolderMark(config?.description) ?? {};
  if (!machine || !name) return [];
  const isOf = (tag: string): boolean => holderVmids({ tag, name }).includes(vmid);
  return [{ name, machine, isKept: true, disk: config && diskOf(heldDriveOf(config)), isOf }];
}
