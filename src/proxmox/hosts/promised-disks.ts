// The whole sizes of the disks on each storage, which the storage's own figures leave out if it is thin.
import pLimit from 'p-limit';
import { groupBy } from '../../core/maps.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { HostStorage, Inventory } from '../../core/scheduler/inventory.ts';
import { totalDiskBytes } from '../../core/scheduler/overcommit.ts';
import { storageIdOf, type SchedulingRequest } from '../../core/scheduler/placement.ts';
import type { SchedulerSettings } from '../../core/scheduler/rules.ts';
import { applySettings } from '../../core/scheduler/settings.ts';
import type { ProxmoxApi } from '../client/index.ts';

const DISK_CONTENT = ['images', 'rootdir'];
/** Their used space is the sum of their disks already. */
const THICK = ['lvm', 'iscsi', 'iscsidirect'];
const STORAGES_AT_ONCE = 32;

/** Lists the storages with these names, or all that take disks, and notes the result in the inventory. */
export async function readPromisedDisks(api: ProxmoxApi, { hosts }: Inventory, names?: string[]): Promise<void> {
  const isWanted = ({ name, type, active, content }: HostStorage): boolean =>
    active && content.includes('images') && !THICK.includes(type) && (names?.includes(name) ?? true);
  const all = hosts.flatMap(({ name, storages }) => storages.filter(isWanted).map((one) => ({ host: name, one })));
  const byStorage = groupBy(all, ({ host, one }) => storageIdOf({ host, storage: one.name, shared: one.shared }));

  await pLimit(STORAGES_AT_ONCE).map([...byStorage.values()], async (copies) => {
    const { host, one } = copies[0];
    const found = await listDisks(api, host, one);
    for (const copy of copies) Object.assign(copy.one, found);
  });
}

async function listDisks(
  api: ProxmoxApi,
  host: string,
  { name, content }: HostStorage,
): Promise<Pick<HostStorage, 'disks' | 'whyUnlisted'>> {
  try {
    const kinds = DISK_CONTENT.filter((kind) => content.includes(kind));
    const lists = await Promise.all(kinds.map((kind) => api.volumes(host, name, { content: kind })));
    // Proxmox may list a disk that no guest has under both kinds.
    const volumes = new Map(lists.flat().map((volume) => [volume.volid, volume]));
    return { disks: [...volumes.values()].map(({ vmid = 0, size }) => ({ vmid, bytes: size })) };
  } catch (error) {
    if (!(error instanceof ReasonError)) throw error;
    return { whyUnlisted: error.message };
  }
}

/** The storages on which these requests may need new disk space under a bound. Undefined if that may be any. */
export function boundedStorages(requests: SchedulingRequest[], defaults: SchedulerSettings): string[] | undefined {
  const bounded = requests.filter(
    ({ demand, rules }) => totalDiskBytes(demand) > 0 && applySettings(rules, defaults).settings.diskOvercommit,
  );
  // A disk that moves may be given another storage.
  if (
    bounded.some(({ demand, rules, existing }) => existing?.to === 'move' || (demand.diskBytes > 0 && !rules.storage))
  )
    return undefined;
  return bounded.flatMap(({ demand, rules }) => [
    ...demand.otherDisks.map(({ storage }) => storage),
    ...(rules.storage ? [rules.storage] : []),
  ]);
}
