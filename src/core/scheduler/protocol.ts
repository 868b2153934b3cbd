// How a machine gets a place. One `placement` workflow for each site keeps a ledger, and all talk is by signal.
//
// 1. The machine sends `question` with its request. The ledger answers waiting machines in batches, from one inventory:
//    with a place, with the VMs that carry the machine's tag already, or with the reason why no host fits.
// 2. A place is a lease. Its holder sends `hold` with its whole state now and then, so a lease outlives a terminated
//    ledger, and a terminated holder's lease runs out.
// 3. When the machine is ready to copy a disk, its `hold` says `wantsSlot`. The ledger answers once the storage has one
//    of its build slots free.
// 4. After the create, a last `hold` says `built`. That frees the slot, and keeps the room counted until the inventory
//    shows the VM. A machine that built nothing sends `release`.
//
// A VM that is to grow or move asks in the same way, and needs no slot. While a growth waits for a restart, its `hold`
// says `pending`, and lasts until the machine says otherwise.
//
// `quarantine` keeps a VMID from being given out while a request for it may still run. The ledger is only an aid: what
// stops two machines from sharing a VMID is that Proxmox refuses the second create.
import { z } from 'zod';
import { connectionSchema } from '../connection.ts';
import { objectRefSchema } from '../ids.ts';
import { urlImageSchema } from '../image.ts';
import type { ObservedVm } from '../machine/claim.ts';
import { namingSchema } from '../pool/spec.ts';
import type { Explained } from '../reasons.ts';
import { flag, number, numbers, text } from '../schema.ts';
import { question, signal, type Question, type SharedWorkflow } from '../signals.ts';
import {
  quarantineSchema,
  reservationSchema,
  schedulingRequestSchema,
  type HostVerdict,
  type Quarantine,
  type Reservation,
} from './placement.ts';

/** A physical Proxmox cluster, as the workers of one source know it. */
export interface Site {
  source: string;
  site: string;
}

export const ledgerOf = ({ source, site }: Site): SharedWorkflow => ({
  type: 'placement',
  id: `placement/${source}/${site}`,
  summary: `Places machines on ${site}`,
});

export const slotIdOf = (leaseId: string): string => `${leaseId}/slot`;

/** By these the VMs of a pool's members are recognised. */
const poolIdentity = z.strictObject({ ref: objectRefSchema, cluster: text, naming: namingSchema.optional() });
export type PoolIdentity = z.infer<typeof poolIdentity>;

const placementRequest = schedulingRequestSchema.extend({
  connection: connectionSchema,
  /** Of the cluster that the machine has been placed on before. */
  clusterId: text.optional(),
  /** By these an existing VM is recognised. */
  identity: z.strictObject({ uuid: text, name: text, tag: text }),
  pool: text.optional(),
  /** The template to clone. */
  template: z.union([number, text]).optional(),
  /** The volume to import, if it is not Slipway's to stage. */
  volume: text.optional(),
  /** The image to import, if it is. */
  image: urlImageSchema.optional(),
  /** The machine's named disks, which may exist already. */
  volumes: z
    .strictObject({
      owner: z.strictObject({ tag: text, machine: text }),
      disks: z.array(z.strictObject({ name: text, bytes: number, storage: text.optional() })),
    })
    .optional(),
  /** VMIDs under construction that may be this machine's; unset until the first look. */
  suspects: numbers.optional(),
  /** A VM is expected, so it is worth reading those that have lost both name and tag. */
  adopt: flag.optional(),
  memberOf: poolIdentity.optional(),
});
export type PlacementRequest = z.infer<typeof placementRequest>;

export interface Granted {
  kind: 'granted';
  clusterId: string;
  reservation: Reservation;
  buildsPerStorage: number;
  verdicts: HostVerdict[];
  warnings: string[];
  /** The volume of the request's image, if the place has it already. */
  staged?: string;
  /** So many are ahead of it on its storage that it will have to wait for a build slot. */
  isQueued?: boolean;
}

export type PlacementResponse =
  | Granted
  /** Nothing is granted, since these VMs carry the machine's tag or mark. */
  | { kind: 'found'; vms: ObservedVm[] }
  | ({ kind: 'refused'; verdicts?: HostVerdict[]; suspects?: number[] } & Explained);

/** A holder's whole state. It renews the lease, and restores one that the ledger has lost. */
const hold = z.strictObject({
  /** The `id` of the request that was granted. */
  id: text,
  replyTo: text,
  reservation: reservationSchema,
  buildsPerStorage: number,
  state: z.enum(['reserved', 'wantsSlot', 'hasSlot', 'built', 'pending']),
});
export type Hold = z.infer<typeof hold>;

export interface Lease extends Hold {
  expires: number;
}

/** The answer to the query `ledger`, and what one run hands to the next. */
export interface LedgerState {
  leases: Lease[];
  questions: Question<PlacementRequest>[];
  quarantined: Quarantine[];
}

export const LEDGER_SIGNALS = {
  question: question(placementRequest),
  hold: signal('hold', hold),
  /** Its data is the machine's workflow id. */
  release: signal('release', text),
  quarantine: signal('quarantine', quarantineSchema),
};
