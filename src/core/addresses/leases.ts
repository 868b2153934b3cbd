// Addresses that Slipway gives out from the IP pools of files. docs/manifests.md has the rules.
import { z } from 'zod';
import { connectionSchema } from '../connection.ts';
import { objectRefSchema } from '../ids.ts';
import type { Explained } from '../reasons.ts';
import { flag, text } from '../schema.ts';

const address = z.union([z.ipv4(), z.ipv6()]);

export const ipPoolSchema = z.strictObject({
  /** With its kind, such as `InClusterIPPool/nodes`. */
  name: text,
  /** The first and the last address of each run that may be given out, lowest first. */
  ranges: z.array(z.tuple([address, address])),
  prefix: z.int().min(0).max(128),
  gateway: address.optional(),
});
export type IpPool = z.infer<typeof ipPoolSchema>;

/** One address of one network device. `nic` 0 is `hardware.networkDevice`; the extra devices count from 1. */
const slot = z.strictObject({ nic: z.int().min(0), field: z.enum(['ip', 'ip6']) });
export type AddressSlot = z.infer<typeof slot>;

export const inSlotOf =
  (wanted: AddressSlot) =>
  ({ nic, field }: AddressSlot): boolean =>
    nic === wanted.nic && field === wanted.field;

export const addressSourcesSchema = z.array(slot.extend({ pool: text }));

export const leasesSchema = z.array(slot.extend({ cidr: z.union([z.cidrv4(), z.cidrv6()]), gateway: text.optional() }));
export type AddressLease = z.infer<typeof leasesSchema>[number];

/** What a VM's tag says of a lease, or of a static address. */
export interface TaggedAddress extends AddressSlot {
  address: string;
}

/** Asks for the addresses of machines of one spec, which are served in order. */
export const addressRequestSchema = z.strictObject({
  connection: connectionSchema,
  cluster: text,
  /** The cluster's virtual address, which no pool gives out. */
  controlPlaneHost: text.optional(),
  sources: addressSourcesSchema,
  pools: z.array(ipPoolSchema),
  /** Each keeps what it `holds`, as far as its pools still have that. */
  machines: z.array(z.strictObject({ ref: objectRefSchema, holds: leasesSchema.optional() })),
  /** A pool asks ahead for members that it has yet to start. */
  ahead: flag.optional(),
});
export type AddressRequest = z.infer<typeof addressRequestSchema>;

/** For each machine, all its leases, or why it has none. */
export type AddressAnswer = ({ leases: AddressLease[] } | { refusal: Explained })[];

/** An address that was given out, and that the lists of machines and VMs may not show yet. */
export interface Grant {
  address: string;
  /** The machine's workflow id. */
  machine: string;
  /** Until then it holds even while that workflow does not run. */
  until?: number;
}
