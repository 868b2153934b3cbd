import type { IpConfig } from '../model/machine-spec.ts';
import type { Address, MachineRecord } from '../model/machine.ts';

const ipConfigsOf = ({ spec: { vm } }: MachineRecord): IpConfig[] => [
  vm.network.ipConfig,
  ...vm.hardware.extraNetworkDevices.map(({ ipConfig }) => ipConfig ?? {}),
];

const isDynamic = ({ ip, ip6 }: IpConfig): boolean =>
  (!ip && !ip6) || [ip, ip6].some((value) => value === 'dhcp' || value === 'auto');

export const hasDynamicAddress = (record: MachineRecord): boolean => ipConfigsOf(record).some(isDynamic);

/** The name, the static addresses, and those that the guest has told. */
export function knownAddresses(record: MachineRecord, told: string[] = []): Address[] {
  const cidrs = ipConfigsOf(record).flatMap(({ ip, ip6 }) => [ip, ip6]);
  const fixed = cidrs.flatMap((cidr) => /^(.+)\/\d+$/.exec(cidr ?? '')?.[1] ?? []);
  const ips = [...new Set([...fixed, ...told])].map((address): Address => ({ type: 'InternalIP', address }));
  return [...ips, { type: 'Hostname', address: record.ref.name }];
}
