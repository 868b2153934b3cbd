import { fractionOf, type HostLoad } from '../../core/host-loads.ts';
import { Usage } from '../../core/scheduler/usage.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { GuestEntry, NodeEntry } from '../client/replies.ts';
import { toGuest } from './inventory.ts';

/** What the two lists that the observer reads anyway say of each host. */
export function loadsOf(nodes: NodeEntry[], guests: GuestEntry[], cordoned: string[]): HostLoad[] {
  const usage = new Usage({ hosts: [], guests: guests.map(toGuest), nextId: 0 }, []);
  const loads = nodes.map(({ node: name, status, maxmem, maxcpu }) => ({
    name,
    states: [...(status === 'online' ? [] : [status]), ...(cordoned.includes(name) ? ['cordoned'] : [])],
    memoryBytes: { taken: usage.on(name).memoryBytes, of: maxmem },
    cpus: { taken: usage.on(name).cpus, of: maxcpu },
  }));
  return loads.sort((a, b) => a.name.localeCompare(b.name));
}

/** Adds what takes further requests. Proxmox answers both from its own samples, and wakes no storage. */
export async function completeLoads(api: ProxmoxApi, loads: HostLoad[]): Promise<HostLoad[]> {
  const [storages, inMaintenance] = await Promise.all([api.storageSamples(), api.hostsInMaintenance()]);
  return loads.map((load) => {
    const [diskBytes] = storages
      .filter(({ node, content, maxdisk }) => node === load.name && content.includes('images') && maxdisk > 0)
      .map(({ disk, maxdisk }) => ({ taken: disk, of: maxdisk }))
      .sort((a, b) => fractionOf(b) - fractionOf(a));
    return {
      ...load,
      diskBytes,
      states: [...load.states, ...(inMaintenance.includes(load.name) ? ['maintenance'] : [])],
    };
  });
}
