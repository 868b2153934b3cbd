import { z } from 'zod';
import { blankRecord } from '../../core/entity.ts';
import { objectRefSchema, type ObjectRef } from '../../core/ids.ts';
import { runningLink } from '../../core/link.ts';
import type { PoolOwnerRecord } from '../../core/pool/owner.ts';
import { consentSchema } from '../../core/pool/spec.ts';
import { flag } from '../../core/schema.ts';
import { APPLY_HELP, applyFields, signal } from '../../core/signals.ts';
import { imagesIn, poolPlanSchema, resolveImages, type PlanSummary, type PoolPlan } from './plan.ts';

const EXTENSIONS_API = 'extensions.gardener.cloud/v1alpha1';

export const GARDENER_WORKER = { apiVersion: EXTENSIONS_API, kind: 'Worker' };
export const GARDENER_CLUSTER = { apiVersion: EXTENSIONS_API, kind: 'Cluster' };
export const WORKER_TYPES = ['openstack', 'kubevirt', 'proxmox'] as const;

export const FINALIZER = 'extensions.gardener.cloud/worker';
export const OPERATION_ANNOTATION = 'gardener.cloud/operation';
/** `accepted` once the Worker's deployments are ours to change: set by us if that changes no node, else by a person. */
export const TAKEOVER_ANNOTATION = 'slipway/takeover';
export const GO_AHEAD = `To go ahead, annotate the Worker with ${TAKEOVER_ANNOTATION}=accepted`;

export type WorkerType = (typeof WORKER_TYPES)[number];
export type OperationType = 'Create' | 'Reconcile' | 'Delete' | 'Migrate' | 'Restore';

/** Workers of other types and classes belong to other extensions. */
export function isOurs(spec: unknown): boolean {
  const { type, class: extensionClass = 'shoot' } = (spec ?? {}) as { type?: WorkerType; class?: string };
  return type !== undefined && WORKER_TYPES.includes(type) && extensionClass === 'shoot';
}

export type ErrorCode =
  | 'ERR_CONFIGURATION_PROBLEM'
  | 'ERR_INFRA_DEPENDENCIES'
  | 'ERR_INFRA_QUOTA_EXCEEDED'
  | 'ERR_INFRA_RATE_LIMITS_EXCEEDED'
  | 'ERR_INFRA_RESOURCES_DEPLETED'
  | 'ERR_INFRA_UNAUTHENTICATED'
  | 'ERR_INFRA_UNAUTHORIZED'
  | 'ERR_RETRYABLE_CONFIGURATION_PROBLEM'
  | 'ERR_RETRYABLE_INFRA_DEPENDENCIES';

/** A failure that is understood. Its codes tell Gardener whether to keep trying. */
export class WorkerError extends Error {
  readonly codes: ErrorCode[];

  constructor(message: string, codes: ErrorCode[] = []) {
    super(message);
    this.codes = codes;
  }
}

export interface ServerGroupRecord {
  poolName: string;
  id: string;
  name: string;
}

/** One run of the extension protocol, for a Worker as it stood when the run began. */
export interface Operation {
  ref: ObjectRef;
  uid: string;
  generation: number;
  workerType: WorkerType;
  type: OperationType;
  /** Asked for by annotation, rather than the repetition of a run that failed. */
  asked: boolean;
  /** A deletion that is to leave the VMs. */
  force: boolean;
  /** Orders status writes, so that one from an earlier run cannot land late. */
  sequence: number;
}

export interface OperationFailure {
  message: string;
  codes: ErrorCode[];
}

/** Why a Worker asks for no operation. */
export type Skip = 'Done' | 'NotOurs' | 'Migrated' | 'WaitingForState' | 'ShootFailed';

/** The type of the failure that ends a run because the Worker has changed, or asks for another. */
export const SUPERSEDED = 'Superseded';

/** What `slipway get workers` shows. */
export interface WorkerStatus {
  phase: 'Processing' | 'Succeeded' | 'Error' | 'Waiting' | 'Deleting';
  reason: string | null;
  message: string | null;
  type: WorkerType | null;
  operation: OperationType | null;
  /** Whether it is in trouble that waiting will not end. */
  failed: boolean;
  /** Grows with each run, and with each retry. */
  attempt: number;
  /** Of the plan, for a Worker from a file; else empty. */
  specDigest: string;
  warnings: string[];
}

export const workerInputSchema = z.strictObject({
  ref: objectRefSchema,
  /** Only from a file. In Kubernetes the workflow reads the Worker for itself. */
  spec: poolPlanSchema.optional(),
  adopt: flag.optional(),
  /** That of the latest `apply`, for all its pools. */
  consent: consentSchema.optional(),
});
export type WorkerInput = z.infer<typeof workerInputSchema>;

/** The answer to its `record` query, and what one run hands to the next. */
export interface WorkerRecord extends WorkerInput, PoolOwnerRecord {
  /** It was reset or started by hand, so its spec may be an old one. It changes nothing until it is given one. */
  awaitsApply?: boolean;
  summary?: PlanSummary;
}

export const newWorkerRecord = (input: WorkerInput): WorkerRecord => ({
  ...blankRecord(),
  ...input,
  pools: {},
  forPools: [],
});

/** One in Kubernetes then reads its object anew, and one from a file waits to be applied again. */
export function workerAfterReset({ ref, spec, pools, summary, generation, requests }: WorkerRecord): WorkerRecord {
  const known = Object.entries(pools).map(([name, pool]) => [name, { spec: pool.spec, link: runningLink() }]);
  const kept = { pools: Object.fromEntries(known) as WorkerRecord['pools'], summary, generation, requests };
  return { ...newWorkerRecord({ ref, spec }), ...kept, awaitsApply: spec !== undefined };
}

/** An image that the cloud profile has dropped goes on resolving for a Worker that uses it. */
export const withKnownImages = (plan: PoolPlan, record: WorkerRecord | undefined): PoolPlan =>
  resolveImages(plan, imagesIn(Object.values(record?.pools ?? {}).flatMap(({ spec }) => spec ?? [])));

/** For a Worker from a file. */
export const WORKER_APPLY_SIGNAL = signal(
  'apply',
  z.strictObject({ spec: poolPlanSchema, ...applyFields, consent: consentSchema.optional() }),
  APPLY_HELP,
);

export const initialWorkerStatus = (): WorkerStatus => ({
  ...{ phase: 'Processing', reason: 'WaitingForWorker', message: null, type: null, operation: null },
  ...{ failed: false, attempt: 0, specDigest: '', warnings: [] },
});
