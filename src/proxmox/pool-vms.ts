import type { ProxmoxApi } from '../clients/proxmox/index.ts';
import type { ObjectRef } from '../model/ids.ts';
import { parseMemberName } from '../pools/names.ts';
import { machineTag } from './marks.ts';

/** The VMs that carry the name and the tag of one of this pool's members, whether or not a workflow claims them. */
export async function findPoolVms(
  api: ProxmoxApi,
  pool: ObjectRef,
  cluster: string,
): Promise<{ name: string; host: string }[]> {
  return (await api.guests()).flatMap(({ name = '', node, tags }) => {
    const isMember = parseMemberName(pool.name, name) && tags.includes(machineTag(cluster, { ...pool, name }));
    return isMember ? [{ name, host: node }] : [];
  });
}
