// What a machine is started with, and all that it knows from then on.
import { z } from 'zod';
import { leasesSchema } from '../addresses/leases.ts';
import { digestOf } from '../digest.ts';
import { blankRecord, type EntityRecord, type EntityStart } from '../entity.ts';
import { objectRefSchema, workflowIdOf } from '../ids.ts';
import { resolvedImageSchema } from '../image.ts';
import type { Reason } from '../reasons.ts';
import type { HostVerdict } from '../scheduler/placement.ts';
import { flag, number, text } from '../schema.ts';
import type { Claim } from './claim.ts';
import type { DueOperations, PendingSpec } from './signals.ts';
import { machineSpecSchema } from './spec.ts';
import type { MachineStatus } from './status.ts';

/** What the seed tells a member of its pool. */
export const membershipSchema = z.strictObject({
  pool: text.optional(),
  /** The number in an ordinal name. */
  index: number.optional(),
  /** It is the first member of a pool that has had none, so it starts what the others join. */
  founder: flag.optional(),
});
export type Membership = z.infer<typeof membershipSchema>;

export const machineInputSchema = z.strictObject({
  ref: objectRefSchema,
  /** Random, and chosen by the starter, so that resetting the workflow keeps it. */
  uuid: z.guid(),
  spec: machineSpecSchema,
  /** Take over an unclaimed VM that carries this machine's tag. */
  adopt: flag.optional(),
  /** What `spec.vm.image` last resolved to. It stands in if the catalogue has dropped that version. */
  image: resolvedImageSchema.optional(),
  owner: membershipSchema.extend({ workflowId: text }).optional(),
  /** The addresses that its pool has kept for it. */
  leases: leasesSchema.optional(),
});
export type MachineInput = z.infer<typeof machineInputSchema>;

/** The answer to its `record` query, and what one run hands to the next. */
export interface MachineRecord extends MachineInput, Omit<EntityRecord, 'owner'> {
  status: MachineStatus;
  claim?: Claim;
  /** Why each host was chosen or not, when it was last placed. */
  verdicts: HostVerdict[];
  /** The latest few. */
  attempts: AttemptSummary[];
  /** The latest few. */
  events: MachineEvent[];
  /** A spec that waits for the running attempt to end. */
  pendingSpec?: PendingSpec;
  /** What was asked for and is not done yet. */
  due: Due;
  /** Someone has reset the workflow, so it may have forgotten a VM. */
  wasReset?: boolean;
  /** The size of the disks that it had, or was granted, when its last VM went. */
  formerDiskBytes?: number;
}

export interface Due extends DueOperations {
  provision?: boolean;
  /** After a reset it `awaitsRetry`: it goes on only once someone asks again. */
  deletion?: { forget: boolean; at: number; failures: number; unprotect?: boolean; awaitsRetry?: boolean };
  paused?: boolean;
  /** Ask the guest agent for addresses. */
  addresses?: boolean;
  /** When to eject the seed. */
  ejectAt?: number;
  /** The guest was up at the last look, so the seed goes if it still is at `ejectAt`. */
  guestWasUp?: boolean;
  /** When to put the machine's tag back on its VM. */
  retagAt?: number;
}

export interface AttemptSummary {
  number: number;
  kind: 'provision' | 'delete' | 'change' | 'power' | 'migrate' | 'replace';
  startedAt: number;
  endedAt?: number;
  /** Unset while it runs. */
  outcome?: 'Succeeded' | 'Cancelled' | 'Failed';
  reason?: Reason;
  message?: string;
  runId?: string;
}

export interface MachineEvent {
  /** In milliseconds since 1970. */
  at: number;
  event:
    'Built' | 'Adopted' | 'Changed' | 'Moved' | 'Stopped' | 'Started' | 'Restarted' | 'Replaced' | 'Failed' | 'Lost';
  message: string;
}

export function newMachineRecord(input: MachineInput, now: number): MachineRecord {
  const blank = { verdicts: [], attempts: [], events: [], due: { provision: true } };
  return { ...blankRecord(), ...input, ...blank, status: initialStatus(input, now) };
}

export function startOfMachine(input: MachineInput, now: number): EntityStart<MachineStatus> {
  const { ref } = input;
  const status = initialStatus(input, now);
  const { phase, reason, cluster, pool } = status;
  return {
    ...{ workflowType: 'machine', workflowId: workflowIdOf('machine', ref), input, status },
    search: { phase, reason, cluster, pool, namespace: ref.namespace },
    summary: `Machine ${ref.name} of ${pool ? `pool ${pool}` : `cluster ${cluster}`}`,
  };
}

const initialStatus = ({ spec, owner, leases }: MachineInput, now: number): MachineStatus => ({
  phase: 'Pending',
  reason: 'WaitingForWorker',
  message: 'No worker has picked this machine up yet. If that lasts, start one with `slipway worker`.',
  ...{ cluster: spec.cluster.name, host: null, vmid: null, storage: null, providerID: spec.providerID ?? null },
  ...{ addresses: [], attempt: 0, warnings: [], pool: owner?.pool ?? null, specDigest: digestOf(spec) },
  ...{ built: false, since: now, revision: spec.revision, leases },
});
