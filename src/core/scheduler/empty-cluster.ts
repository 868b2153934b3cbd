import type { Inventory } from './inventory.ts';
import { place } from './place.ts';
import type { Decision, SchedulingRequest } from './placement.ts';

/** What would be decided for this request alone, if no host had a guest or a disk, and none were closed to new ones. */
export function placeOnEmptyCluster(inventory: Inventory, request: SchedulingRequest): Decision {
  const hosts = inventory.hosts.map((host) => ({
    ...host,
    cordoned: false,
    maintenance: false,
    storages: host.storages.map((storage) => ({ ...storage, availableBytes: storage.totalBytes, disks: [] })),
  }));
  return place({ hosts, guests: [], nextId: 100 }, [], [request], {})[0] as Decision;
}
