import type { ProxmoxApi } from '../clients/proxmox/index.ts';
import type { ObjectRef } from '../model/ids.ts';
import type { PoolVm } from '../model/ledger.ts';
import type { PoolSpec } from '../model/pool.ts';
import { isMemberName } from '../pools/names.ts';
import { configIfThere } from './find-vms.ts';
import { otherInstallationIn } from './installation.ts';
import { isMachineTag, machineTag } from './marks.ts';
import { seedTagOf } from './read-config.ts';

/** The VMs that carry the name, and the tag or the seed, of one of this pool's members, whether or not a workflow claims them. */
export async function findPoolVms(
  api: ProxmoxApi,
  pool: ObjectRef,
  cluster: string,
  naming?: PoolSpec['naming'],
): Promise<PoolVm[]> {
  const vms: PoolVm[] = [];
  for (const { name = '', node: host, vmid, type, tags } of await api.guests()) {
    if (type !== 'qemu' || !isMemberName(pool.name, name, naming)) continue;
    const tag = machineTag(cluster, { ...pool, name });
    const config = tags.some(isMachineTag) ? undefined : await configIfThere(api, { host, vmid });
    if (tags.includes(tag) || (config && seedTagOf(config) === tag))
      vms.push({ name, host, otherInstallation: otherInstallationIn(api, tags) });
  }
  return vms;
}
