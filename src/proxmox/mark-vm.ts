import { hasCode } from '../clients/proxmox/errors.ts';
import type { ProxmoxApi } from '../clients/proxmox/index.ts';
import type { ObservedVm } from '../model/attempt.ts';
import { installationsIn, ownTags } from './installation.ts';
import { locateOurs, type Whereabouts } from './locate.ts';
import { readInstallationLine, readInstallationTag, withInstallationLine } from './marks.ts';
import { tagsIn } from './read-config.ts';

/** Takes a VM from the installation that it was seen to name, and from no other. */
export function markFoundVm(api: ProxmoxApi, found: ObservedVm, notAfter: number): Promise<void> {
  const { uuid, clusterId, host, vmid, otherInstallation: takenFrom } = found;
  return markVm(api, { uuid, clusterId, placement: { host, vmid }, stage: 'seen', takenFrom }, notAfter);
}

/** Has the VM name this installation. Of two installations that try at once, one fails on the digest. */
export async function markVm(api: ProxmoxApi, claim: Whereabouts, notAfter: number): Promise<void> {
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
