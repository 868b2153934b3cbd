// Which of a VM's PCI devices Kubernetes counts as GPUs.
import type { PciDevice } from '../../core/machine/spec.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { parseProperties } from '../client/encoding.ts';

/** By PCI vendor, the resource that its device plugin offers. */
const RESOURCES: Record<string, string> = { '10de': 'nvidia.com/gpu', '1002': 'amd.com/gpu' };

/** By resource. Undefined while a mapping is missing. */
export async function countGpus(api: ProxmoxApi, devices: PciDevice[]): Promise<Record<string, number> | undefined> {
  const mappings = await api.pciMappings();
  const counts: Record<string, number> = {};
  for (const { mapping } of devices) {
    const [entry] = mappings.find(({ id }) => id === mapping)?.map ?? [];
    if (!entry) return undefined;
    const resource = RESOURCES[parseProperties(entry, 'node').id?.slice(0, 4).toLowerCase() ?? ''];
    if (resource) counts[resource] = (counts[resource] ?? 0) + 1;
  }
  return counts;
}
