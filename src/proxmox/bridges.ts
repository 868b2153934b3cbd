// Where Proxmox keeps the right to use a bridge.
import type { ProxmoxApi } from '../clients/proxmox/index.ts';

/** An SDN vnet is under its own zone, and a host's bridge under one that stands for all of those. */
export const bridgePathOf = async (api: ProxmoxApi, bridge: string): Promise<string> =>
  `/sdn/zones/${(await api.zoneOf(bridge)) ?? 'localnetwork'}/${bridge}`;

/** A NIC with VLANs needs the right on each of them, and one with none on the whole bridge. */
export const vlanPathsOf = (bridgePath: string, vlans: (string | number)[]): string[] =>
  vlans.length > 0 ? vlans.map((vlan) => `${bridgePath}/${vlan}`) : [bridgePath];
