import { volumeNameOf, type VolumeId } from '../../core/machine/volumes.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { removeFiles } from '../files.ts';
import { destroyHolder, findHolder, HOLDER_DRIVE, markHolder } from './holder.ts';
import { disksOwnedBy } from './settle.ts';

/** The one function that destroys a volume. It reaches only a holder's disk, and so never one that is attached. */
export async function destroyVolume(api: ProxmoxApi, id: VolumeId, notAfter: number): Promise<void> {
  const holder = await findHolder(api, id);
  if (!holder || (holder.drive && holder.mark.to)) {
    const message = `A machine is taking the volume ${volumeNameOf(id)} back, so it is not deleted. Delete that machine first.`;
    throw new ReasonError('VolumeBlocked', message);
  }
  const { vm, mark } = holder;
  // A hand-over that was cut off leaves a disk that the holder does not list, and a destroy may leave one behind.
  const volids = mark.storage ? await disksOwnedBy(api, vm.host, mark.storage, vm.vmid) : [];
  const unlisted = !holder.drive && volids[0];
  await destroyHolder(
    api,
    unlisted ? await markHolder(api, holder, { mark, drive: { [HOLDER_DRIVE]: unlisted } }, notAfter) : holder,
    notAfter,
  );
  const all = [...new Set([...volids, ...(holder.drive ? [holder.drive.volid] : [])])];
  await removeFiles(api, { seeds: [], disks: all.map((volid) => ({ host: vm.host, volid })) }, notAfter);
}
