import type { Client } from '@temporalio/client';
import { hostsPageOf, LOADS_EVERY_MS, LOADS_SIGNAL, type HostLoads } from '../../core/host-loads.ts';
import { completeLoads, loadsOf } from '../../proxmox/hosts/loads.ts';
import { siteOf } from '../../proxmox/hosts/place.ts';
import type { Sighting } from '../../proxmox/observer.ts';
import { readCordons } from '../../temporal/records.ts';
import { signalWithStart } from '../../temporal/workflows.ts';

/** One for each observer. It keeps the site's `hosts` workflow up to date. */
export function loadsPublisher(temporal: Client, source: string, cluster: string): (seen: Sighting) => Promise<void> {
  let sent = { loads: '', at: 0 };
  return async ({ api, nodes, guests }) => {
    const [site, readAt] = [await siteOf(api), Date.now()];
    const loads = loadsOf(nodes, guests, await readCordons(temporal, site));
    if (JSON.stringify(loads) === sent.loads && readAt < sent.at + LOADS_EVERY_MS) return;
    const news: HostLoads = { cluster, readAt, hosts: await completeLoads(api, loads) };
    await signalWithStart(temporal, source, hostsPageOf(source, site, cluster), LOADS_SIGNAL.name, news);
    sent = { loads: JSON.stringify(loads), at: readAt };
  };
}
