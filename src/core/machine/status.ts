// What a machine shows of itself, in its memo and in its reports to an owner.
import { z } from 'zod';
import { leasesSchema } from '../addresses/leases.ts';
import type { ObjectRef } from '../ids.ts';
import { kindOf, reasonSchema } from '../reasons.ts';
import { flag, number, numbers, text, texts } from '../schema.ts';
import { claimSchema, type Claim } from './claim.ts';

export const phaseSchema = z.enum([
  'Pending',
  'Scheduling',
  'Provisioning',
  'Running',
  'Stopped',
  'Unknown',
  'Failed',
  'Deleting',
]);
export type Phase = z.infer<typeof phaseSchema>;

export const operationSchema = z.enum(['change', 'stop', 'start', 'restart', 'migrate', 'replace']);
export type Operation = z.infer<typeof operationSchema>;

export const machineStatusSchema = z.strictObject({
  phase: phaseSchema,
  reason: reasonSchema.nullable(),
  message: text.nullable(),
  cluster: text,
  host: text.nullable(),
  vmid: number.nullable(),
  storage: text.nullable(),
  /** Null until the VM has been seen to exist. Until then `host`, `vmid` and `storage` may still change. */
  providerID: text.nullable(),
  addresses: z.array(z.strictObject({ type: z.enum(['Hostname', 'InternalIP']), address: text })),
  /** Counts attempts of every kind, from 1; 0 before the first. */
  attempt: number,
  warnings: texts,
  /** The pool's name, for a member. */
  pool: text.nullable(),
  /** `digestOf` the spec last accepted, so that an unchanged manifest is recognised without a worker. */
  specDigest: text,
  /** Whether it has ever been `Running`. From then on a new `vm` spec is a change in place. */
  built: flag,
  /** When the phase last changed, in milliseconds since 1970. */
  since: number,
  /** Set if its VM was taken over, and not created for it. */
  adopted: flag.optional(),
  /** Set while one is due or under way. */
  operation: operationSchema.optional(),
  /** Set if one has failed and left the VM as it is. `reason` and `message` then say why. */
  failedOperation: operationSchema.optional(),
  /** The fields whose new values wait for a restart. */
  restartNeeded: texts.optional(),
  /** Set from `stop` until the VM next runs. */
  stoppedOnRequest: flag.optional(),
  /** Set from a maintenance's request to stop, until any other request to stop or start. */
  forMaintenance: flag.optional(),
  /** Set while a member's stop or restart waits until its pool can spare it. */
  awaitsPool: z.enum(['stop', 'restart']).optional(),
  /** Set for a member once its guest's agent has answered, until its VM next stops. */
  guestAnswered: flag.optional(),
  /** For a member, the check of the bootstrap data that it was built with. */
  seedCheck: text.optional(),
  /** Set from a reset until its manifest is applied again. */
  awaitsApply: flag.optional(),
  /** That of the spec. */
  revision: text.optional(),
  /** What it holds of IP pools. */
  leases: leasesSchema.optional(),
});
export type MachineStatus = z.infer<typeof machineStatusSchema>;
export type Address = MachineStatus['addresses'][number];

/** Kept beside the status in a machine's memo: machines with equal values share one Proxmox connection. */
export const CONNECTION_MEMO = 'connection';

/** Also kept there, once the machine knows its cluster's identity. It spares commands a query to each machine. */
export const VM_MEMO = 'vm';

/** Also kept there: its static addresses, and its cluster's virtual one. */
export const RESERVED_MEMO = 'reservedAddresses';

/** What it takes to tell a VM's disks apart, and to know what size its boot disk should have. */
const diskLayout = claimSchema
  .pick({ adopted: true, imageBytes: true, extraDrives: true })
  .extend({ templateSlots: numbers.optional() });
export type DiskLayout = z.infer<typeof diskLayout>;

export const diskLayoutOf = ({ adopted, imageBytes, extraDrives, placement }: Claim): DiskLayout => ({
  ...{ adopted, imageBytes, extraDrives },
  templateSlots: placement.cloneSource?.scsiSlots,
});

export const vmFactsSchema = z.strictObject({
  /** The claim's, which is known before the VM exists. */
  uuid: text.optional(),
  clusterId: text,
  protected: flag,
  /** A tag that someone removes is to be put back. */
  keepsTag: flag,
  /** The machine knows that its tag is missing. */
  isRetagging: flag.optional(),
  disks: diskLayout.optional(),
});
export type VmFacts = z.infer<typeof vmFactsSchema>;

/** A machine as the list of workflows shows it. */
export interface ListedMachine {
  workflowId: string;
  ref: ObjectRef;
  status: MachineStatus;
  /** The `digestOf` its connection. Unset until a worker has seen it. */
  connection?: string;
  vm?: VmFacts;
  reservedAddresses?: string[];
}

export const hasVm = ({ built, phase }: MachineStatus): boolean =>
  built && ['Running', 'Stopped', 'Unknown'].includes(phase);

/** An operation is at work on its VM, and does not only wait for its turn. */
export const isOperated = ({ operation, awaitsPool }: MachineStatus): boolean =>
  !!operation && operation !== awaitsPool;

export const addressesOf = ({ addresses }: MachineStatus): string[] =>
  addresses.filter(({ type }) => type === 'InternalIP').map(({ address }) => address);

/** For whoever waits. `failed` is for what will not change until a person acts. */
export function stateOf(status: MachineStatus, goal: 'running' | 'address' | 'gone'): 'waiting' | 'done' | 'failed' {
  const { phase, reason } = status;
  const needsPerson = reason !== null && kindOf(reason) === 'needsPerson';
  if (phase === 'Deleting') return needsPerson ? 'failed' : 'waiting';
  if (goal === 'gone' || status.operation) return 'waiting';
  if (status.failedOperation) return 'failed';
  if (phase === 'Stopped' && status.stoppedOnRequest) return 'done';
  if (phase === 'Running') return goal === 'running' || addressesOf(status).length > 0 ? 'done' : 'waiting';
  return phase === 'Failed' || phase === 'Stopped' || (phase === 'Unknown' && needsPerson) ? 'failed' : 'waiting';
}
