// A VM's config can go while its disks stay, as when it is removed by hand after its host has died.
import { storageOf } from '../../core/ids.ts';
import type { Claim, FileRef } from '../../core/machine/claim.ts';
import { volumeNameOf, type VolumeOwner } from '../../core/machine/volumes.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { requireCluster } from '../vm/locate.ts';
import { drivesOf } from '../vm/read-config.ts';
import { createHolder, findHolder, HOLDER_DRIVE, markHolder } from './holder.ts';
import { disksOwnedBy } from './settle.ts';

/** For a claim whose VM is gone. Gives a holder to each volume whose disk is still there, and warns of the others. */
export async function rescueVolumes(
  api: ProxmoxApi,
  claim: Claim,
  owner: VolumeOwner,
  notAfter: number,
): Promise<string[]> {
  await requireCluster(api, claim);
  const { vmid } = claim.placement;
  const warnings: string[] = [];
  for (const { name, ...disk } of claim.volumes ?? []) {
    const id = { ...owner, name };
    const found = await findHolder(api, id);
    if (found?.drive) continue;
    const host = await hostWith(api, disk, vmid);
    if (!host) {
      warnings.push(`The volume ${volumeNameOf(id)} has gone with VM ${vmid}, which was removed outside Slipway.`);
      continue;
    }
    const mark = { ...id, storage: storageOf(disk.volid) };
    const holder = found ?? (await createHolder(api, { host, vmid }, mark, notAfter));
    await markHolder(api, holder, { mark, drive: { [HOLDER_DRIVE]: disk.volid } }, notAfter);
  }
  return warnings;
}

/** Undefined if the disk is gone, or if a disk of that name is a newcomer's. It throws while its host is offline. */
async function hostWith(api: ProxmoxApi, { host: last, volid }: FileRef, vmid: number): Promise<string | undefined> {
  const storage = storageOf(volid);
  const online = await api.onlineHosts();
  const views = await Promise.all(online.map((host) => api.diskStorage(host, storage)));
  const sharing = online.filter((_, index) => views[index]?.shared && views[index].active);
  const isInCluster = (await api.nodes()).some(({ node }) => node === last);
  const host = sharing.includes(last) || (sharing.length === 0 && isInCluster) ? last : sharing[0];
  if (!host || !(await api.isStorageDefined(host, storage))) return undefined;
  if (!(await disksOwnedBy(api, host, storage, vmid)).includes(volid)) return undefined;
  // Listed first and checked second: a newcomer claims its VMID before it makes a disk of the same name.
  if (await api.isFree(vmid)) return host;
  const newcomer = (await api.guests()).find((guest) => guest.vmid === vmid);
  const config = newcomer?.type === 'qemu' ? await api.config({ host: newcomer.node, vmid }) : undefined;
  return config && !config.lock && !drivesOf(config).some((drive) => drive.volid === volid) ? host : undefined;
}
