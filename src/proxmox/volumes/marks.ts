// How a volume is known on Proxmox. Like all marks, these outlive releases.
//
// An attached volume is an ordinary disk of its machine's VM, so it migrates and is backed up with that VM. Its drive has
// the volume's name as its serial number, and the VM has a tag for it.
//
// Any other volume is the one disk of a holder: a VM that never runs, and is protected. Proxmox hands a disk from one VM
// to another by renaming it, which works on every storage. A holder's VMID and UUID follow from the volume's identity,
// so two tries cannot make two, and a free VMID proves that there is none even while hosts are offline.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { uuidFromHash } from '../../core/ids.ts';
import { volumeNameOf, type VolumeId } from '../../core/machine/volumes.ts';
import { number, text, texts } from '../../core/schema.ts';

const VOLUME_TAG = 'slipway.volume-';
const HOLDER_TAG = 'slipway.holder-';

/** Far above the VMIDs that people and the scheduler hand out. */
const HOLDER_VMIDS = { from: 900_000_000, count: 99_999_999 };

const hashOf = ({ tag, name }: Pick<VolumeId, 'tag' | 'name'>): string =>
  createHash('sha256')
    .update(JSON.stringify([tag, name]))
    .digest('hex');

/** The second is for when another guest has the first. */
export const holderVmids = (id: Pick<VolumeId, 'tag' | 'name'>): number[] =>
  [32, 44].map((at) => HOLDER_VMIDS.from + (parseInt(hashOf(id).slice(at, at + 12), 16) % HOLDER_VMIDS.count));

export const holderUuid = (id: VolumeId): string => uuidFromHash(hashOf(id));

export const volumeTag = (name: string): string => `${VOLUME_TAG}${name}`;

export const isVolumeTag = (tag: string): boolean => tag.startsWith(VOLUME_TAG);

export const volumeNamesIn = (tags: string[]): string[] =>
  tags.filter(isVolumeTag).map((tag) => tag.slice(VOLUME_TAG.length));

/** They say what a holder has even while its host is offline, when Proxmox lists nothing else of it. */
export const holderTags = ({ machine, name }: VolumeId): string[] => [`${HOLDER_TAG}${machine}`, volumeTag(name)];

export const machineInHolderTags = (tags: string[]): string | undefined =>
  tags.find((tag) => tag.startsWith(HOLDER_TAG))?.slice(HOLDER_TAG.length);

export const mayBeHolder = ({ vmid }: { vmid: number }): boolean => vmid >= HOLDER_VMIDS.from;

/** A hand-over takes Proxmox three writes, so the holder says beforehand which one is under way. */
const holderMark = z.object({
  ...{ tag: text, machine: text, name: text, storage: text },
  /** The disk that is on its way here. A drive that is detached first loses its serial number. */
  from: text.optional(),
  /** The drive that the volume is on its way to, with its options, and the disks that its VM had before. */
  to: z.object({ vmid: number, drive: text, options: text, others: texts }).optional(),
});
export type HolderMark = z.infer<typeof holderMark>;

export const describeHolder = (mark: HolderMark): string =>
  `Keeps the volume ${volumeNameOf(mark)} for Slipway, while no machine has it. Do not start or remove this VM.\n\n` +
  `slipway-volume ${JSON.stringify(mark)}`;

export function readHolderMark(description = ''): HolderMark | undefined {
  try {
    return holderMark.parse(JSON.parse(/^slipway-volume (.*)$/m.exec(description)?.[1] ?? ''));
  } catch {
    return undefined;
  }
}
