import type { Decision, Inventory, SchedulingRequest } from '../model/scheduling.ts';
import { place } from './place.ts';

/** What would be decided for this request alone, if no host had a guest or a disk, and none were closed to new ones. */
export function placeOnEmptyCluster(inventory: Inventory, request: SchedulingRequest): Decision {
  const hosts = inventory.hosts.map((host) => ({
    ...host,
    cordoned: false,
    maintenance: false,
    storages: host.storages.map((storage) => ({ ...storage, availableBytes: storage.totalBytes })),
  }));
  return place({ hosts, guests: [], nextId: 100 }, [], [request], {})[0] as Decision;
}
