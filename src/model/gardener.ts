import type { ObjectRef } from './ids.ts';
import type { PoolSpec } from './pool.ts';

const EXTENSIONS_API = 'extensions.gardener.cloud/v1alpha1';

export const GARDENER_WORKER = { apiVersion: EXTENSIONS_API, kind: 'Worker' };
export const GARDENER_CLUSTER = { apiVersion: EXTENSIONS_API, kind: 'Cluster' };
export const WORKER_TYPES = ['openstack', 'kubevirt', 'proxmox'] as const;

export const FINALIZER = 'extensions.gardener.cloud/worker';
export const OPERATION_ANNOTATION = 'gardener.cloud/operation';
/** `accepted` once the Worker's deployments are ours to change: set by us if that changes no node, else by a person. */
export const TAKEOVER_ANNOTATION = 'slipway/takeover';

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

  constructor(message: string, ...codes: ErrorCode[]) {
    super(message);
    this.codes = codes;
  }
}

/** An entry of `status.providerStatus.machineImages`. Each type has its own further fields. */
export interface WorkerImage {
  name: string;
  version: string;
  [field: string]: unknown;
}

export interface ServerGroupRecord {
  poolName: string;
  id: string;
  name: string;
}

/** An entry of `status.machineDeployments`. */
export interface DeploymentBounds {
  name: string;
  minimum: number;
  maximum: number;
  priority?: number;
}

/** What a Worker of type `proxmox` comes to. It refers to secrets and holds none. */
export interface PoolPlan {
  images: WorkerImage[];
  pools: { name: string; priority?: number; spec: PoolSpec }[];
}

export interface WorkerInput {
  ref: ObjectRef;
}
