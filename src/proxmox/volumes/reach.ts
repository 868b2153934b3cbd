// Which hosts can reach the volumes that a machine has already. It only reads.
import { storageOf } from '../../core/ids.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import { namedDisksOf, volumeNameOf, type VolumeId, type VolumeOwner } from '../../core/machine/volumes.ts';
import { withoutDisk } from '../../core/scheduler/demand.ts';
import type { Inventory } from '../../core/scheduler/inventory.ts';
import type { SchedulingRequest, VolumeReach } from '../../core/scheduler/placement.ts';
import type { PlacementRequest } from '../../core/scheduler/protocol.ts';
import { parseSize } from '../../core/sizes.ts';
import type { ProxmoxApi, VmAddress } from '../client/index.ts';
import { driveWithSerial } from '../vm/read-config.ts';
import { findHolder } from './holder.ts';
import { volumeTag } from './marks.ts';

export function volumesWantedBy(vm: VmSpec, owner: VolumeOwner): PlacementRequest['volumes'] {
  const disks = namedDisksOf(vm).map(({ name, size, storage }) => ({
    name,
    storage,
    bytes: parseSize(size)?.bytes ?? 0,
  }));
  return disks.length > 0 ? { owner, disks } : undefined;
}

/** Ties the request to the hosts that reach its volumes, and asks no room for those. It throws while one cannot be read. */
export async function withVolumes(
  api: ProxmoxApi,
  inventory: Inventory,
  request: PlacementRequest,
): Promise<PlacementRequest & SchedulingRequest> {
  const { volumes } = request;
  if (!volumes) return request;
  const reaches: VolumeReach[] = [];
  let { demand } = request;
  for (const disk of volumes.disks) {
    const id = { ...volumes.owner, name: disk.name };
    const found = await findVolume(api, inventory, id);
    if (!found) continue;
    const { vm, storage, bytes, isKept } = found;
    const sharing = inventory.hosts.filter(({ storages }) =>
      storages.some(({ name, shared, active }) => name === storage && shared && active),
    );
    // Its holder has to follow the machine to any other host.
    const mayMove = sharing.length > 0 && (await api.privileges(`/vms/${vm.vmid}`)).includes('VM.Migrate');
    const hosts = mayMove ? sharing.map(({ name }) => name) : [vm.host];
    const where = `${storage} of ${vm.host}${isKept ? `, in VM ${vm.vmid}` : ''}`;
    reaches.push({ volume: volumeNameOf(id), where, hosts });
    demand = withoutDisk(demand, disk);
    if (disk.bytes > bytes)
      demand = { ...demand, otherDisks: [...demand.otherDisks, { storage, bytes: disk.bytes - bytes }] };
  }
  const { hosts, fallbackHosts } = request.rules;
  const isInZone = hosts?.some((host) => reaches.every((reach) => reach.hosts.includes(host)));
  const rules = fallbackHosts && !isInZone ? { ...request.rules, hosts: fallbackHosts } : request.rules;
  return { ...request, demand, rules, reaches };
}

/** A person must be able to tell whether a new machine gets old data or an empty disk. */
export const noteOnReturn = ({ volume, where }: VolumeReach): string =>
  `It gets the volume ${volume} with the data that it holds, from ${where}.`;

/** It is still attached while a successor is being proved. */
async function findVolume(
  api: ProxmoxApi,
  { guests }: Inventory,
  id: VolumeId,
): Promise<{ vm: VmAddress; storage: string; bytes: number; isKept: boolean } | undefined> {
  for (const vm of guests.filter(({ tags }) => tags.includes(id.tag) && tags.includes(volumeTag(id.name)))) {
    const drive = driveWithSerial(await api.config(vm), vm.vmid, id.name);
    if (drive) return { vm, storage: storageOf(drive.volid), bytes: drive.bytes, isKept: false };
  }
  const holder = await findHolder(api, id);
  return (
    holder && { vm: holder.vm, storage: holder.mark.storage, bytes: holder.drive?.bytes ?? Infinity, isKept: true }
  );
}
