// Takes a volume off its VM, and hands it to a holder. Each write carries a digest, so all of it is safe to repeat.
import { storageOf } from '../../core/ids.ts';
import { nameVms, type Claim } from '../../core/machine/claim.ts';
import { volumeNameOf, type VolumeId } from '../../core/machine/volumes.ts';
import { ReasonError } from '../../core/reasons.ts';
import { ignoring } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { locateOurs, type OurVm } from '../vm/locate.ts';
import { drivesOf, type Drive } from '../vm/read-config.ts';
import { createHolder, destroyHolder, HOLDER_DRIVE, markHolder, type Holder } from './holder.ts';
import { requireNoTrace, setVolumeTag, settleVolume } from './settle.ts';
import { requireNoSnapshot } from './snapshots.ts';

/** Returns a sentence that says where the volume is kept, or nothing if there is no such volume. */
export async function keepVolume(api: ProxmoxApi, claim: Claim, id: VolumeId, notAfter: number): Promise<string[]> {
  let seen = await settleVolume(api, claim, { id, isWanted: false }, notAfter);
  if (seen.attached) {
    await requireNoSnapshot(api, seen.ours.vm, [seen.attached]);
    const mark = { ...id, storage: storageOf(seen.attached.volid), from: seen.attached.volid };
    const made = seen.holder ?? (await createHolder(api, seen.ours.vm, mark, notAfter));
    const holder = await markHolder(api, made, { mark }, notAfter);
    const { ours, drive } = await detachIfRunning(
      api,
      claim,
      { ours: seen.ours, drive: seen.attached, holder },
      notAfter,
    );
    await api.until(notAfter).handOverDisk({ ...ours, drive: drive.key }, { ...holder, drive: HOLDER_DRIVE });
    seen = await settleVolume(api, claim, { id, isWanted: false }, notAfter);
  }
  if (seen.attached) throw new ReasonError('ConfigChanged', `VM ${seen.ours.vm.vmid} still has ${volumeNameOf(id)}.`);
  if (!seen.holder?.drive) requireNoTrace(id, seen);
  await setVolumeTag(api, seen.ours, { name: id.name, isWanted: false }, notAfter);
  if (!seen.holder) return [];
  return [`The volume ${volumeNameOf(id)} is kept, on ${seen.holder.mark.storage} of ${seen.holder.vm.host}.`];
}

/** A VM that runs gives away only a disk that is unused. */
async function detachIfRunning(
  api: ProxmoxApi,
  claim: Claim,
  { ours, drive, holder }: { ours: OurVm; drive: Drive; holder: Holder },
  notAfter: number,
): Promise<{ ours: OurVm; drive: Drive }> {
  const { vm, config } = ours;
  if (drive.key.startsWith('unused') || (await api.status(vm)).status === 'stopped') return { ours, drive };
  const writes = api.until(notAfter);
  await writes.setConfigByTask(vm, { delete: drive.key, digest: config.digest }).catch(ignoring('HotplugFailed'));
  const after = await locateOurs(api, claim);
  const unused = drivesOf(after.config).find(({ key, volid }) => key.startsWith('unused') && volid === drive.volid);
  if (unused) return { ours: after, drive: unused };

  // Left pending, the drive would lose its name at the next start.
  await writes.setConfig(vm, { revert: drive.key, digest: after.config.digest });
  await destroyHolder(api, holder, notAfter);
  throw new ReasonError(
    'CannotChange',
    `${nameVms([vm])} did not let go of the volume ${volumeNameOf(holder.mark)}, which stays attached. Unmount it in ` +
      'the guest, or stop the machine; then retry.',
  );
}
