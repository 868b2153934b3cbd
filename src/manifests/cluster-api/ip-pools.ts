// The annotations that take a network device's address from an IPAM pool.
import type { IpConfig, MachineSpec } from '../../model/machine-spec.ts';
import { check, type Checked } from '../problems.ts';
import { compact } from '../shape.ts';

export const POOL_ANNOTATION = /^slipway\/(ip6?)-pool(?:\.([1-9]\d?))?$/;
const POOL = /^([A-Z]\w*)(?:\.([a-z\d.-]+))?\/([a-z\d][a-z\d.-]*)$/;

export interface AddressRequest {
  /** 0 is `hardware.networkDevice`; the extra devices count from 1. */
  nic: number;
  field: 'ip' | 'ip6';
  poolRef: { apiGroup: string; kind: string; name: string };
}

export interface AddressLease extends AddressRequest {
  cidr: string;
  gateway?: string;
}

const ipConfigsOf = ({ vm }: MachineSpec): (IpConfig | undefined)[] => [
  vm.network.ipConfig,
  ...vm.hardware.extraNetworkDevices.map(({ ipConfig }) => ipConfig ?? {}),
];

export function readAddressRequests(annotations: Record<string, string>, spec: MachineSpec): Checked<AddressRequest[]> {
  return check((report) =>
    Object.entries(annotations).flatMap(([key, text]) => {
      const [, family, index = 0] = POOL_ANNOTATION.exec(key) ?? [];
      if (!family) return [];
      const [nic, field] = [Number(index), family as AddressRequest['field']];
      const [, kind = '', apiGroup = 'ipam.cluster.x-k8s.io', name] = POOL.exec(text.trim()) ?? [];
      const ipConfig = ipConfigsOf(spec)[nic];
      const at = report.at('metadata', 'annotations', key);
      if (!name) at.problem('must be a kind and a name, such as InClusterIPPool/nodes or Kind.example.com/nodes.');
      else if (!ipConfig) at.problem(`is for extra network device ${nic}, which the machine lacks. Add it.`);
      else if (ipConfig[field]) at.problem(`contradicts that device's ipConfig.${field}. Remove one.`);
      else return [{ nic, field, poolRef: { apiGroup, kind, name } }];
      return [];
    }),
  );
}

export function withLeases(spec: MachineSpec, leases: AddressLease[]): MachineSpec {
  const leased = structuredClone(spec);
  for (const { nic, field, cidr, gateway } of leases) {
    const device = leased.vm.hardware.extraNetworkDevices[nic - 1] ?? leased.vm.network;
    const address = field === 'ip' ? { ip: cidr, gateway } : { ip6: cidr, gateway6: gateway };
    device.ipConfig = { ...device.ipConfig, ...compact(address) };
  }
  return leased;
}
