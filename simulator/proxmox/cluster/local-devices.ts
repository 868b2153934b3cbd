import { splitProperties } from '../schema/property-string.ts';
import type { Cluster } from './cluster.ts';
import { isRunning, type Guest } from './guest.ts';

export interface LocalDevices {
  /** The keys that keep the VM from moving as it is now. */
  blocking: string[];
  mapped: Record<string, { name: string; 'live-migration'?: 1 }>;
}

/** A mapped PCI device blocks only a running VM, and not even that if it can be migrated live. */
export function localDevicesOf(cluster: Cluster, guest: Guest): LocalDevices {
  const devices: LocalDevices = { blocking: [], mapped: {} };
  for (const [key, value] of Object.entries(guest.config)) {
    if (!/^((usb|hostpci|serial|parallel)\d+|ivshmem)$/.test(key)) continue;
    const { host, mapping } = splitProperties(value, 'host');
    if (key.startsWith('serial') ? value === 'socket' : host === 'spice') continue;
    const isPci = key.startsWith('hostpci');
    const isLive = isPci && cluster.config.mappings.some(({ id, liveMigration }) => id === mapping && liveMigration);
    if (mapping) devices.mapped[key] = { name: mapping, ...(isLive && { 'live-migration': 1 }) };
    if (!mapping || !isPci || (isRunning(guest) && !isLive)) devices.blocking.push(key);
  }
  return devices;
}

/** The keys whose mapping has no device on that host. */
export const unmappedOn = (cluster: Cluster, { mapped }: LocalDevices, node: string): string[] =>
  Object.keys(mapped).filter(
    (key) =>
      !cluster.config.mappings.some(({ id, nodes }) => id === mapped[key]?.name && (nodes?.includes(node) ?? true)),
  );
