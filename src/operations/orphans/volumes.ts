// The volumes of a VM that no machine claims.
import { nameVms, type Claim } from '../../core/machine/claim.ts';
import { VOLUME_NAME } from '../../core/machine/spec.ts';
import { volumeNameOf, type VolumeOwner } from '../../core/machine/volumes.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import { locate } from '../../proxmox/vm/locate.ts';
import { dataDisksOf, serialOf, tagsIn, volumeNamesOf } from '../../proxmox/vm/read-config.ts';
import { findOtherUser } from '../../proxmox/volumes/attach.ts';
import { keepVolume } from '../../proxmox/volumes/keep.ts';
import { volumeTag } from '../../proxmox/volumes/marks.ts';

const SEND_WITHIN_MS = 60_000;

export async function keepVolumesOf(api: ProxmoxApi, claim: Claim, owner: VolumeOwner): Promise<void> {
  const found = await locate(api, claim);
  if (found.state !== 'ours') return;
  const { vm, config } = found;
  // With its tags gone, and no manifest, only a serial number is left to tell a volume by.
  const serials = tagsIn(config).includes(owner.tag)
    ? []
    : dataDisksOf(config, vm.vmid).map((one) => serialOf(config, one) ?? '');
  for (const name of new Set([...volumeNamesOf(config), ...serials.filter((serial) => VOLUME_NAME.test(serial))])) {
    const id = { ...owner, name };
    const other = await findOtherUser(api, id, vm);
    // A copy's disk must not become a second volume of that name.
    if (other && volumeNamesOf(config).includes(name)) {
      throw new ReasonError(
        'VolumeBlocked',
        `${nameVms([vm, other])} both have the volume ${volumeNameOf(id)}. If the disk of VM ${vm.vmid} may go with it, ` +
          `take the tag ${volumeTag(name)} off that VM, and delete it again.`,
      );
    }
    if (!other) await keepVolume(api, claim, id, Date.now() + SEND_WITHIN_MS);
  }
}
