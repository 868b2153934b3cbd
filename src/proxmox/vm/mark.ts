import { inSlotOf } from '../../core/addresses/leases.ts';
import type { DesiredVm } from '../../core/machine/attempt.ts';
import type { Claim, ObservedVm } from '../../core/machine/claim.ts';
import { namedDisksOf } from '../../core/machine/volumes.ts';
import { hasCode } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { installationsIn, ownTags } from '../installation.ts';
import {
  addressesIn,
  isOurTag,
  readAddressTag,
  readInstallationLine,
  readInstallationTag,
  withInstallationLine,
} from '../marks.ts';
import { volumeTag } from '../volumes/marks.ts';
import { tagsOf } from './desired-config.ts';
import { locateOurs, type Whereabouts } from './locate.ts';
import { driveWithSerial, tagsIn } from './read-config.ts';

/** Takes a VM from the installation that it was seen to name, and from no other. */
export function markFoundVm(api: ProxmoxApi, found: ObservedVm, notAfter: number): Promise<void> {
  const { uuid, clusterId, host, vmid, otherInstallation: takenFrom } = found;
  return markVm(api, { uuid, clusterId, placement: { host, vmid }, stage: 'seen', takenFrom }, notAfter);
}

/** Has the VM name this installation. Of two installations that try at once, one fails on the digest. */
async function markVm(api: ProxmoxApi, claim: Whereabouts, notAfter: number): Promise<void> {
  const writes = api.until(notAfter);
  const { vm, config } = await locateOurs(api, claim);
  if (installationsIn(config).join() === api.installation) return;
  const tags = [...tagsIn(config).filter((tag) => !readInstallationTag(tag)), ...ownTags(api)].join(';');
  // The tags go alone, since Proxmox leaves the rest of an update pending when it refuses one.
  const isTagged = await writes.setConfig(vm, { tags, digest: config.digest }).then(() => true, unlessTagRefused);
  if (isTagged && !readInstallationLine(config.description)) return;

  const now = await locateOurs(api, claim);
  const description = withInstallationLine(now.config.description, isTagged ? undefined : api.installation);
  const change = description?.trim() ? { description } : { delete: 'description' };
  await writes.setConfig(now.vm, { ...change, digest: now.config.digest });
}

function unlessTagRefused(error: unknown): false {
  if (!hasCode(error, 'TagRefused')) throw error;
  return false;
}

/**
 * Puts Slipway's own tags back, and leaves all others as they are. With `addressesOnly`, for a VM that others built, it
 * adds only the installation's mark and the addresses.
 */
export async function retagVm(
  api: ProxmoxApi,
  claim: Claim,
  { desired, addressesOnly }: { desired: DesiredVm; addressesOnly: boolean },
  notAfter: number,
): Promise<void> {
  await markVm(api, claim, notAfter);
  const { vm, config } = await locateOurs(api, claim);
  const present = tagsIn(config);
  const volumes = namedDisksOf(desired.vm).filter(({ name }) => driveWithSerial(config, vm.vmid, name));
  const missing = [...tagsOf(desired), ...volumes.map(({ name }) => volumeTag(name))].filter((tag) => {
    const address = readAddressTag(tag);
    // The VM knows its address better than a record, which may be an old one.
    if (address) return !addressesIn(present).some(inSlotOf(address));
    return !addressesOnly && isOurTag(tag) && !present.includes(tag);
  });
  if (missing.length === 0) return;
  const tagging = api
    .until(notAfter)
    .setConfig(vm, { tags: [...present, ...missing].join(';'), digest: config.digest });
  // A token that may set no tags can still look after a VM that it has taken over.
  await (missing.every(readAddressTag) ? tagging.catch(unlessTagRefused) : tagging);
}
