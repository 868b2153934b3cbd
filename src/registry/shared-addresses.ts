// Two VMs with one static address both run, and neither works.
import type { Client } from '@temporalio/client';
import ipaddr from 'ipaddr.js';
import pLimit from 'p-limit';
import { sharesEndpoint, type Connection } from '../model/connection.ts';
import { workflowIdOf, type ObjectRef } from '../model/ids.ts';
import type { MachineSpec } from '../model/machine-spec.ts';
import type { ListedMachine } from '../model/machine.ts';
import { listMachines, specOf } from './machines.ts';

const CALLS_AT_ONCE = 16;

interface Wanted {
  ref: ObjectRef;
  spec: MachineSpec;
}

interface StaticAddress {
  field: string;
  address: string;
  network: string;
}

export interface SharedAddress<W> {
  wanted: W;
  field: string;
  message: string;
}

/** The addresses of `wanted` that other machines have, on the same Proxmox cluster, bridge and VLAN. */
export async function findSharedAddresses<W extends Wanted>(
  temporal: Client,
  wanted: W[],
  clusterIdOf: (connection: Connection) => Promise<string | undefined>,
): Promise<SharedAddress<W>[]> {
  const asked = wanted.flatMap((one) => staticAddressesOf(one.spec).map((address) => ({ one, ...address })));
  if (asked.length === 0) return [];
  const ids = new Set(wanted.map(({ ref }) => workflowIdOf('machine', ref)));
  const addresses = new Set(asked.map(({ address }) => address));
  // A status shows addresses once the machine is built.
  const suspects = (await listMachines(temporal)).filter(
    ({ workflowId, status }) =>
      !ids.has(workflowId) &&
      status.pool === null &&
      (status.addresses.length === 0 || status.addresses.some(({ address }) => addresses.has(normalized(address)))),
  );
  const found = await pLimit(CALLS_AT_ONCE).map(suspects, async (holder) => {
    const spec = await specOf(temporal, holder);
    const held = new Set(staticAddressesOf(spec).map(keyOf));
    const shared: SharedAddress<W>[] = [];
    for (const { one, field, address, network } of asked.filter((address) => held.has(keyOf(address)))) {
      const { connection } = one.spec.cluster;
      const isSameCluster =
        sharesEndpoint(connection, spec.cluster.connection) ||
        (holder.vm !== undefined && holder.vm.clusterId === (await clusterIdOf(connection)));
      if (isSameCluster) shared.push({ wanted: one, field, message: `${address} on ${network} ${heldBy(holder)}` });
    }
    return shared;
  });
  return found.flat();
}

function staticAddressesOf({ vm: { hardware, network } }: MachineSpec): StaticAddress[] {
  const nics = [
    { ...hardware.networkDevice, ...network, path: 'spec.network' },
    ...hardware.extraNetworkDevices.map((nic, at) => ({ ...nic, path: `spec.hardware.extraNetworkDevices[${at}]` })),
  ];
  return nics.flatMap(({ bridge, tag, ipConfig, path }) =>
    (['ip', 'ip6'] as const).flatMap((key) => {
      const [address = '', prefix] = ipConfig?.[key]?.split('/') ?? [];
      const network = tag ? `${bridge}, VLAN ${tag},` : bridge;
      return prefix ? [{ field: `${path}.ipConfig.${key}`, address: normalized(address), network }] : [];
    }),
  );
}

const normalized = (address: string): string => (ipaddr.isValid(address) ? ipaddr.parse(address).toString() : address);

const keyOf = ({ address, network }: StaticAddress): string => `${address} ${network}`;

function heldBy({ ref, status }: ListedMachine): string {
  const cure = status.phase === 'Deleting' ? 'Wait until that is gone, or take another.' : 'Give each its own.';
  return `is the address of machine ${ref.namespace}/${ref.name}. ${cure}`;
}
