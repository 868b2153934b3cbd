// The InClusterIPPools in files, read by the rules of Cluster API's in-cluster IPAM provider.
import { isIP } from 'node:net';
import { z } from 'zod';
import type { IpPool } from '../../core/addresses/leases.ts';
import {
  bitsOf,
  normalized,
  subnetOf,
  subtract,
  toAddress,
  toNumber,
  type Range,
} from '../../core/addresses/ranges.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import { getOrAdd } from '../../core/maps.ts';
import { objectOf, type ManifestObject, type ObjectSet } from '../objects.ts';
import { didYouMean, type Report } from '../problems.ts';
import { compact, parseShape } from '../shape.ts';
import { type PoolClaim, type Annotation, readPoolClaims } from './annotations.ts';
import { IP_POOL_KINDS, IPAM_GROUP } from './kinds.ts';

export const ipPoolSchema = objectOf({
  spec: z.strictObject({
    addresses: z.array(z.string()).min(1),
    excludedAddresses: z.array(z.string()).default([]),
    prefix: z.int().min(0).max(128),
    gateway: z.string().optional(),
    allocateReservedIPAddresses: z.boolean().optional(),
    addressReuseGracePeriodSeconds: z
      .literal(0, 'is not supported: an address is free once its VM is gone. Remove it.')
      .optional(),
  }),
});

/** A pool is checked only if something uses it, since the files may also be meant for Kubernetes. */
export class FileIpPools {
  readonly #objects: ObjectSet;
  readonly #staticAddresses: string[];
  readonly #used = new Map<ManifestObject, IpPool | undefined>();

  /** No pool gives out `staticAddresses`, which machines and control planes in the same files have. A name is skipped. */
  constructor(objects: ObjectSet, staticAddresses: string[]) {
    this.#objects = objects;
    this.#staticAddresses = staticAddresses;
  }

  /** The spec, with the pools that its annotations name. */
  addTo(spec: MachineSpec, namespace: string, annotations: Map<string, Annotation>): MachineSpec {
    const claims = readPoolClaims(annotations, spec.vm).flatMap(({ nic, field, poolRef, report }) => {
      const pool = this.#find(poolRef, namespace, report);
      const [first = ''] = pool?.ranges[0] ?? [];
      if (pool && (field === 'ip') !== (bitsOf(first) === 32))
        report.problem(
          `names a pool of IPv${isIP(first)} addresses. Use slipway/${field === 'ip' ? 'ip6' : 'ip'}-pool for it.`,
        );
      return pool ? [{ nic, field, pool }] : [];
    });
    if (claims.length === 0) return spec;
    claims.sort((a, b) => a.nic - b.nic || a.field.length - b.field.length);
    const addressSources = claims.map(({ pool, ...slot }) => ({ ...slot, pool: pool.name }));
    return { ...spec, vm: { ...spec.vm, addressSources }, ipPools: [...new Set(claims.map(({ pool }) => pool))] };
  }

  noteUnused(): void {
    for (const object of IP_POOL_KINDS.flatMap((kind) => this.#objects.all(kind))) {
      if (this.#used.has(object)) continue;
      const { kind, name, report } = object;
      report.note(
        `${kind} "${name}" is skipped: nothing in these files names it in slipway/ip-pool. Apply it with the machines that do.`,
      );
    }
  }

  #find({ apiGroup, kind, name }: PoolClaim['poolRef'], namespace: string, report: Report): IpPool | undefined {
    const known = IP_POOL_KINDS.find((one) => one.kind === kind && apiGroup === IPAM_GROUP);
    if (!known)
      return void report.problem(`needs an IPAM provider, and none runs for files. Write InClusterIPPool/${name}.`);
    const object = this.#objects.find(known, namespace, name);
    if (!object) {
      const near = this.#objects.all(known).filter((one) => known.clusterScoped || one.namespace === namespace);
      const names = near.map((one) => one.name);
      const cure = didYouMean(name, names, 'Add it to them, in the same namespace.');
      return void report.problem(`${kind} "${name}" is not in the files. ${cure}`);
    }
    return getOrAdd(this.#used, object, () => readIpPool(object, this.#staticAddresses));
  }
}

function readIpPool(
  { kind, name, value, report: whole }: ManifestObject,
  staticAddresses: string[],
): IpPool | undefined {
  const spec = parseShape(ipPoolSchema, value, whole)?.spec;
  return spec && readRanges(`${kind}/${name}`, spec, whole.at('spec'), staticAddresses);
}

export function readRanges(
  name: string,
  spec: z.infer<typeof ipPoolSchema>['spec'],
  report: Report,
  staticAddresses: string[],
): IpPool | undefined {
  const { prefix, allocateReservedIPAddresses } = spec;
  const gateway = spec.gateway?.trim() || undefined;
  const bits = bitsOf(spec.addresses[0] ?? '');
  const [listed = [], excluded = []] = (['addresses', 'excludedAddresses'] as const).map((field) =>
    spec[field].flatMap((text, index) => readRange(text, bits, report.at(field, index))),
  );
  if (gateway && !isAddress(gateway, bits))
    return void report.at('gateway').problem(`must be an ${familyOf(bits)} address, with no prefix length.`);
  if (prefix > bits) return void report.at('prefix').problem(`must be at most ${bits}.`);
  const addresses = report.at('addresses');
  const all = subtract(listed, []);
  if (!all[0]) return undefined;

  const [start, end] = subnetOf(all[0][0], prefix, bits);
  if (all.some(([, last]) => last > end))
    return void addresses.problem(
      `do not all lie in ${toAddress(start, bits)}/${prefix}. Correct them, or the prefix.`,
    );
  const reserved = allocateReservedIPAddresses ? [] : bits === 32 ? [start, end] : [start];
  const others = [...(gateway ? [gateway] : []), ...staticAddresses]
    .filter((one) => isAddress(one, bits))
    .map(toNumber);
  const ranges = subtract(all, [...excluded, ...[...reserved, ...others].map((one): Range => [one, one])]);
  if (ranges.length === 0)
    return void addresses.problem(
      "are all excluded, static, a control plane's, the gateway or the subnet's ends. Add others.",
    );
  return compact({
    name,
    ranges: ranges.map(([first, last]): [string, string] => [toAddress(first, bits), toAddress(last, bits)]),
    ...{ prefix, gateway: gateway && normalized(gateway) },
  });
}

const familyOf = (bits: number): string => (bits === 32 ? 'IPv4' : 'IPv6');

const isAddress = (text: string, bits: number): boolean => `IPv${isIP(text)}` === familyOf(bits) && !text.includes('%');

function readRange(text: string, bits: number, report: Report): Range[] {
  const [, first = '', last = first, prefix = String(bits)] =
    /^([^\s/-]+)(?:\s*-\s*(\S+)|\/(\d{1,3}))?$/.exec(text.trim()) ?? [];
  if (!isAddress(first, bits) || !isAddress(last, bits) || Number(prefix) > bits) {
    const example = bits === 32 ? '192.0.2.10-192.0.2.19' : '2001:db8::10-2001:db8::19';
    report.problem(
      `must be an ${familyOf(bits)} address, a CIDR, or a range with both ends in full, such as ${example}.`,
    );
    return [];
  }
  if (toNumber(first) > toNumber(last)) report.problem('ends before it begins. Put the lower address first.');
  return [first === last ? subnetOf(toNumber(first), Number(prefix), bits) : [toNumber(first), toNumber(last)]];
}
