// A KubernetesCluster's `network`, checked for what would otherwise show only once its nodes run.
import ipaddr from 'ipaddr.js';
import type { IpPool } from '../../core/addresses/leases.ts';
import { toNumber } from '../../core/addresses/ranges.ts';
import { readRanges } from '../cluster-api/file-ip-pools.ts';
import type { Report } from '../problems.ts';
import type { GivenNetwork } from './schema.ts';

const overlap = (one: string, other: string): boolean => {
  const [[a, aBits], [b, bBits]] = [ipaddr.IPv4.parseCIDR(one), ipaddr.IPv4.parseCIDR(other)];
  return a.match(b, Math.min(aBits, bBits));
};

/** Each Node takes a /24 of the pods' network. */
const NODE_PREFIX = 24;

/** Undefined for DHCP. `most` is how many VMs it has during a rollout, at the least; `reserved` are the API addresses of all the files. */
export function readNodeAddresses(
  name: string,
  network: GivenNetwork,
  { most, reserved }: { most: number; reserved: string[] },
  report: Report,
): IpPool | undefined {
  const { api, addresses, prefix, gateway } = network;
  checkClusterRanges(network, most, report);
  if (!addresses) {
    for (const field of ['prefix', 'gateway'] as const)
      if (network[field])
        report.at(field).problem('goes only with network.addresses. Add those, or remove it to use DHCP.');
    return undefined;
  }
  if (!prefix) return void report.at('prefix').problem('is required with network.addresses. Add it, such as 24.');
  if (!gateway) return void report.at('gateway').problem('is required with network.addresses. Add it.');
  const pool = readRanges(
    `kubernetes/${name}`,
    { addresses, excludedAddresses: [], prefix, gateway },
    report,
    reserved,
  );
  const [first] = pool?.ranges[0] ?? [];
  if (!pool || !first) return undefined;
  if (first.includes(':')) return void report.at('addresses').problem('must be IPv4 addresses.');
  if (!overlap(`${api}/32`, `${first}/${prefix}`) || api === gateway)
    report
      .at('api')
      .problem(`must be a free address in the nodes' network, as ${first}/${prefix} is. Correct it, or the prefix.`);
  const size = pool.ranges.reduce((sum, [low, high]) => sum + Number(toNumber(high) - toNumber(low)) + 1, 0);
  if (size < most)
    report.at('addresses').problem(`are ${size}, and the nodes need ${most}, with one for a rollout. Add more.`);
  return pool;
}

function checkClusterRanges(network: GivenNetwork, most: number, report: Report): void {
  const { api, prefix = 32, nameServers = [], pods, services } = network;
  const lengthOf = (cidr: string): number => ipaddr.IPv4.parseCIDR(cidr)[1];
  for (const field of ['pods', 'services'] as const) {
    const [range, at] = [network[field], report.at(field)];
    const start = `${ipaddr.IPv4.networkAddressFromCIDR(range).toString()}/${lengthOf(range)}`;
    const clash = [`${api}/${prefix}`, ...nameServers.map((server) => `${server}/32`)].find((used) =>
      overlap(range, used),
    );
    if (start !== range) at.problem(`does not begin at the start of its network. Write ${start}.`);
    if (clash)
      at.problem(`${range} overlaps ${clash}, which the nodes must reach. Set a range that your site does not use.`);
  }
  if (overlap(pods, services))
    report.at('pods').problem(`${pods} overlaps network.services, ${services}. Give each its own.`);
  if (lengthOf(pods) < 8 || 2 ** (NODE_PREFIX - lengthOf(pods)) < Math.max(4, most))
    report
      .at('pods')
      .problem(
        `must have a /${NODE_PREFIX} for each of ${Math.max(4, most)} nodes, and be no larger than a /8. Give one such as a /16.`,
      );
  if (lengthOf(services) < 12 || lengthOf(services) > 27)
    report.at('services').problem('must have a prefix length from 12 to 27.');
}
