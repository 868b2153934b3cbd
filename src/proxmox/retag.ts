import type { ProxmoxApi } from '../clients/proxmox/index.ts';
import type { DesiredVm } from '../model/attempt.ts';
import type { Claim } from '../model/machine.ts';
import { tagsOf } from './desired-config.ts';
import { locateOurs } from './locate.ts';
import { markVm } from './mark-vm.ts';
import { isOurTag } from './marks.ts';
import { tagsIn } from './read-config.ts';

/** Puts Slipway's own tags back, and leaves all others as they are. Without `desired`, it only names the installation. */
export async function retagVm(
  api: ProxmoxApi,
  claim: Claim,
  desired: DesiredVm | null,
  notAfter: number,
): Promise<void> {
  await markVm(api, claim, notAfter);
  const { vm, config } = await locateOurs(api, claim);
  const present = tagsIn(config);
  const missing = (desired ? tagsOf(desired) : []).filter((tag) => isOurTag(tag) && !present.includes(tag));
  if (missing.length === 0) return;
  await api.until(notAfter).setConfig(vm, { tags: [...present, ...missing].join(';'), digest: config.digest });
}
