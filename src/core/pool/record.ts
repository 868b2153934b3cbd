// What a pool knows, and what it shows of that.
import { z } from 'zod';
import type { AddressLease } from '../addresses/leases.ts';
import { digestOf } from '../digest.ts';
import type { EntityRecord, EntityStart } from '../entity.ts';
import { workflowIdOf } from '../ids.ts';
import type { ResolvedImage } from '../image.ts';
import type { VmSpec } from '../machine/spec.ts';
import type { Explained } from '../reasons.ts';
import { flag, number, text, texts } from '../schema.ts';
import type { Member } from './member.ts';
import type { PoolInput } from './spec.ts';

/** The answer to its `record` query, and what one run hands to the next. */
export interface PoolRecord extends PoolInput, EntityRecord {
  members: Member[];
  /** The highest number that a member has had. */
  lastNumber: number;
  /** From `scale` or the autoscaler; it stands in for `spec.replicas`. */
  scaledTo?: number;
  /** What catalogue images resolved to, by the `digestOf` their spec. */
  images: Record<string, ResolvedImage>;
  /** By revision, the VMs of earlier templates that members still have. */
  earlierVms: Record<string, VmSpec>;
  /** By name, what ordinal members hold of IP pools, and hand on to their successors. */
  leases?: Record<string, AddressLease[]>;
  /** The most that its members' disks have come to, and at most what its spec asks for. */
  diskBytes?: number;
  /** Its first ordinal member has run, so a successor of that one joins the others. */
  founded?: boolean;
  /** Why nothing was healed at the last look. */
  whyHealingWaits?: string;
  /** Whether Temporal and Proxmox have been searched for earlier members. Until then none is created or replaced. */
  searched: boolean;
  /** What blocks that search. */
  obstacle?: Explained;
  /** What Proxmox has that the record does not explain. */
  outdated?: Findings;
  /** `adopt` has just been given. It covers what is found now, and not what a later restore forgets. */
  mayCatchUp?: boolean;
  /** When Temporal is next asked which members it has. */
  resyncAt: number;
  workload: Workload;
  proof?: Proof;
  deleting?: { forget: boolean; unprotect?: boolean };
  /** No member is replaced, changed or healed. */
  paused?: boolean;
  /** The pool of this cluster's servers whose rollout comes first. */
  awaitsServers?: string;
  /** From the first outdated member until the pool is `Ready` again. */
  isRolling?: boolean;
  /** Why the next member that is to go may not. */
  hold?: Hold & { member: string };
  /** Why Proxmox could not be asked whether the members work. */
  unconfirmed?: Explained;
  /** The last look at how the members are spread. `layout` is where they were then. */
  spread?: { layout: string; at: number; fault?: string };
  /** In an autoscaled pool, a member's GPUs by their resource in Kubernetes. `of` is the `digestOf` its PCI devices. */
  gpus?: { of: string; counts: Record<string, number> };
  /** The check of the bootstrap data that a new member would get. */
  seedCheck?: string;
  /** It was reset or started by hand, so its spec may be an old one. It changes nothing until it is given one. */
  awaitsApply?: boolean;
  warnings: string[];
}

/** What is known of the workload cluster. With `none` there is no kubeconfig. */
export type Workload =
  | { access: 'none'; lookalikes?: string[] }
  /** `otherServers` is set if any member is a server, and counts the cluster's servers that are not members. */
  | { access: 'read'; otherServers?: { voters: number; serving: number } }
  | { access: 'failed'; since: number; problem: string };

/** Why a member may not go down yet. The reasons are those of docs/pools.md. */
export interface Hold {
  reason: string;
  message: string;
  /** `itself`: it ends as work goes on. `others`: the other members must be mended. `person`: someone must decide. */
  endsBy: 'itself' | 'others' | 'person';
}

/** Whether successors can be built for the members that are next to go. */
export type Proof =
  | { state: 'running'; message: string }
  | { state: 'proven'; members: string[] }
  | { state: 'failed'; why: Explained; at: number; isRepeated?: boolean };

export interface Findings {
  /** VMs that were built for the pool, and that no member has. */
  newer: { name: string; host: string }[];
  /** The members whose VMs were replaced or destroyed. */
  gone: string[];
}

const WARNINGS_KEPT = 5;

export function warnOfPool(pool: PoolRecord, warning: string): void {
  pool.warnings = [...pool.warnings, warning].slice(-WARNINGS_KEPT);
}

/** The summary in a pool's memo, and in its reports to an owner. */
export const poolStatusSchema = z.strictObject({
  phase: z.enum(['Pending', 'Scaling', 'Rolling', 'Ready', 'Halted', 'Deleting']),
  reason: text.nullable(),
  message: text.nullable(),
  cluster: text,
  /** Wanted. */
  replicas: number,
  /** Set if it is autoscaled. */
  min: number.optional(),
  max: number.optional(),
  current: number,
  updated: number,
  available: number,
  /** Members that were built with earlier bootstrap data. They do not count as `updated`. */
  oldData: number.optional(),
  /** Set if there is no kubeconfig, so that `available` rests on the guests alone. */
  nodesUnchecked: flag.optional(),
  /** Set if its members hold etcd. */
  role: z.literal('server').optional(),
  /** Set from the first outdated member until the pool is `Ready` again. */
  rolling: flag.optional(),
  paused: flag.optional(),
  /** Members with a known IP address. */
  addressed: number,
  /** `digestOf` the spec that this status describes. */
  specDigest: text,
  /** Counts the requests that have been acted on. */
  attempt: number,
  /** The owner's workflow id. */
  owner: text.nullable(),
  warnings: texts,
  /** By the name of an ordinal member, the addresses that nobody else is given, even while it has no VM. */
  keptAddresses: z.record(text, texts).optional(),
  /** With serial names: the highest number so far, and how many members have `firstNumber` or a later one. */
  lastNumber: number.optional(),
  counted: number.optional(),
});
export type PoolStatus = z.infer<typeof poolStatusSchema>;

export function startOfPool(input: PoolInput): EntityStart<PoolStatus> {
  const { ref, spec, owner } = input;
  const [phase, reason, cluster] = ['Pending', 'WaitingForWorker', spec.template.cluster.name] as const;
  const status: PoolStatus = {
    ...{ phase, reason },
    message: 'No worker has picked this pool up yet. If that lasts, start one with `slipway worker`.',
    ...{ cluster, replicas: spec.replicas, current: 0, updated: 0, available: 0, addressed: 0 },
    ...{ specDigest: digestOf(spec), attempt: 0, owner: owner?.workflowId ?? null, warnings: [] },
  };
  return {
    ...{ workflowType: 'pool', workflowId: workflowIdOf('pool', ref), input, status },
    search: { phase, reason, cluster, namespace: ref.namespace },
    summary: `Pool ${ref.name} of cluster ${cluster}`,
  };
}
