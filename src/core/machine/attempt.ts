// What passes between a machine and the child workflows that are its attempts.
import { z } from 'zod';
import { leasesSchema, type AddressLease } from '../addresses/leases.ts';
import { connectionSchema, type Connection } from '../connection.ts';
import { objectRefSchema, type ObjectRef } from '../ids.ts';
import { resolvedImageSchema } from '../image.ts';
import { explainedSchema, ReasonError } from '../reasons.ts';
import { hostVerdictSchema } from '../scheduler/placement.ts';
import { flag, number, text, texts } from '../schema.ts';
import { signal } from '../signals.ts';
import { claimSchema, nameVms, without, type Claim, type FileRef, type ObservedVm } from './claim.ts';
import { machineInputSchema, membershipSchema, type Membership } from './record.ts';
import { dueOperationsSchema } from './signals.ts';
import type { MachineSpec, VmSpec } from './spec.ts';
import { phaseSchema } from './status.ts';

export const attemptInputSchema = machineInputSchema
  .pick({ ref: true, spec: true, adopt: true, image: true, leases: true })
  .extend({
    /** The `uuid` that the machine was started with. It tells apart two lives of one name. */
    machineUuid: text,
    claim: claimSchema.optional(),
    /** An earlier run may have built a VM that the claim does not show. */
    mayHaveVm: flag.optional(),
    /** Its spec may be an old one. */
    awaitsApply: flag.optional(),
    unprotect: flag.optional(),
    /** Set for an operation on a built machine. */
    operation: dueOperationsSchema
      .extend({ phase: phaseSchema, stoppedOnRequest: flag.optional(), restartNeeded: texts.optional() })
      .optional(),
    member: membershipSchema.optional(),
  });
export type AttemptInput = z.infer<typeof attemptInputSchema>;
export type OperationInput = NonNullable<AttemptInput['operation']>;

/** An attempt's whole state, so that the latest signal is all that the machine needs. */
const attemptStatus = explainedSchema.extend({
  machineUuid: text,
  /** Set in signals, which may arrive twice and late. */
  sequence: number.optional(),
  phase: phaseSchema,
  claim: claimSchema.optional(),
  image: resolvedImageSchema.optional(),
  verdicts: z.array(hostVerdictSchema).optional(),
  warnings: texts,
  /** Set once an operation has read the VM at its end. */
  restartNeeded: texts.optional(),
  /** What a change has written, in a few words for each field. */
  changed: texts.optional(),
  /** What a replacement has drawn for the next VM. */
  nextUuid: text.optional(),
  leases: leasesSchema.optional(),
});
export type AttemptStatus = z.infer<typeof attemptStatus>;

export const ATTEMPT_SIGNALS = {
  /** To the machine. */
  progress: signal('progress', attemptStatus),
  /** To the machine, with the id of the attempt's first run. */
  wasReset: signal('attemptWasReset', text),
  /** To the attempt, just before its machine cancels it. */
  cancelReason: signal('cancelReason', text),
};

/** What a VM is made from: the spec without the cluster's settings. */
export interface DesiredVm {
  ref: ObjectRef;
  cluster: string;
  vm: VmSpec;
  spread?: MachineSpec['scheduling']['spread'];
  leases?: AddressLease[];
  member?: Membership;
  kubernetesVersion?: string;
  /** What opens the seed of a KubernetesCluster's node. It is a secret, so only an activity sets it. */
  seedKey?: string;
}

export function desiredVmOf(input: Pick<AttemptInput, 'ref' | 'spec' | 'leases' | 'member'>): DesiredVm {
  const { ref, spec, leases, member } = input;
  const { cluster, vm, scheduling, kubernetesVersion } = spec;
  return { ref, cluster: cluster.name, vm, spread: scheduling.spread, leases, member, kubernetesVersion };
}

export interface NewVm {
  /** It still carries the mark that stands in for its UUID or tags. */
  unfinished: boolean;
  warnings: string[];
}

/** An image's volume to import, or else the placement's template to clone. */
export type DiskSource = { volid: string } | { linked: boolean };

/** One VM, or the place where it may be. */
export interface VmRef {
  connection: Connection;
  claim: Claim;
}

export interface GuestProgress {
  isUp: boolean;
  /** Seconds since the VM was last started. */
  uptime: number;
}

/** How long a guest runs before it can count as up with no word from an agent. */
export const SILENT_BOOT_SECONDS = 300;

export const indistinguishable = (vms: ObservedVm[]): ReasonError =>
  new ReasonError(
    'AlreadyExists',
    `${nameVms(vms)} have this machine's UUID, and no record says which is the copy. Remove the copy, or give it ` +
      'another UUID with `qm set VMID --smbios1 uuid=…` and take its tags off; then retry.',
  );

/** Files to remove. A seed stays if a copy of the machine's VM has it in its drive. */
export interface FileRemoval extends Pick<Claim, 'seeds' | 'disks' | 'clusterId'> {
  /** `vmid` is that of its own VM, while it has one. */
  machine?: { ref: ObjectRef; cluster: string; uuid: string; vmid?: number };
  /** The machine's other seeds, which are not to be removed. */
  otherSeeds?: FileRef[];
}

export function removalOf(
  { ref, spec }: Pick<AttemptInput, 'ref' | 'spec'>,
  { uuid, clusterId, stage, placement, seeds: all }: Claim,
  { seeds, disks }: Pick<Claim, 'seeds' | 'disks'>,
): FileRemoval {
  const vmid = stage === 'void' ? undefined : placement.vmid;
  const otherSeeds = without(all, seeds);
  return { seeds, disks, otherSeeds, clusterId, machine: { ref, cluster: spec.cluster.name, uuid, vmid } };
}

/** What a removal has left, for the sake of copies. */
export interface Kept {
  seeds: FileRef[];
  warnings: string[];
}

/** A claim that was given up while a create for it might still run, and how long to watch for that. */
export const sweepSchema = z.strictObject({
  ref: objectRefSchema,
  connection: connectionSchema,
  claim: claimSchema,
  until: number,
});
export type Sweep = z.infer<typeof sweepSchema>;
