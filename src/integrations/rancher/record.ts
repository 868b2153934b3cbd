import type { EntityRecord } from '../../core/entity.ts';
import type { ObjectRef } from '../../core/ids.ts';

export const OS_IMAGE_API_VERSIONS = {
  rancheros: 'rancheros.cattle.io/v1',
  elemental: 'elemental.cattle.io/v1beta1',
} as const;

export const isElemental = ({ apiVersion }: { apiVersion: string }): boolean =>
  apiVersion === OS_IMAGE_API_VERSIONS.elemental;

export const REGISTRY_SETTING = {
  apiVersion: 'management.cattle.io/v3',
  kind: 'Setting',
  name: 'system-default-registry',
} as const;

export const BUNDLE = { apiVersion: 'fleet.cattle.io/v1alpha1', kind: 'Bundle' } as const;

/** Every reason that a ManagedOSImage can show, with its phase. docs/gardener-rancher.md has the cures. */
export const OS_IMAGE_PHASES = {
  NoImage: 'Idle',
  WaitingForFleet: 'Pending',
  BundleDeleting: 'Pending',
  NoClusterMatches: 'Pending',
  SettingMissing: 'Pending',
  VersionMissing: 'Pending',
  OverlapsOlderImage: 'Held',
  ConcurrencyZero: 'Paused',
  ClustersNotReady: 'RollingOut',
  Delivered: 'Delivered',
  Deleting: 'Deleting',
  InvalidSpec: 'Failed',
  BundleNotOurs: 'Failed',
  RivalWriter: 'Failed',
  BundleRejected: 'Failed',
  FleetMissing: 'Failed',
  PermissionDenied: 'Failed',
} as const;

export type OSImageReason = keyof typeof OS_IMAGE_PHASES;

export interface OSImageVerdict {
  reason: OSImageReason;
  message: string;
}

/** What `slipway get osimages` shows. */
export interface OSImageSummary extends OSImageVerdict {
  phase: (typeof OS_IMAGE_PHASES)[OSImageReason];
  apiVersion: string;
  /** These four describe the Bundle that exists, which is not always the one that the spec asks for. */
  bundle: string | null;
  plan: string | null;
  image: string | null;
  version: string | null;
  clusters: { ready: number; desired: number } | null;
  notReady: { cluster: string; state: string; message: string }[];
}

/** The answer to the query `record`, and what one run hands to the next. */
export interface OSImageRecord extends EntityRecord {
  /** The spec itself stays in Kubernetes, as `cloudConfig` may be secret. */
  spec: ObjectRef;
  status?: OSImageSummary;
  planNames: PlanNames;
  overwrites?: Overwrites;
}

/** The outcome of one pass over one object. It crosses workflow history, so it holds nothing of `cloudConfig`. */
export interface OSImageReport {
  target: { apiVersion: string; kind: string; namespace: string; name: string; uid: string };
  summary: OSImageSummary;
  status: Record<string, unknown>;
  overwrites?: Overwrites;
}

/** How often a Bundle had to be written over since `since`, though its image asked for the same `wish` throughout. */
export interface Overwrites {
  wish: string;
  count: number;
  since: number;
}

/** The name of the Plan that each object, by UID, last had. Under another name it would upgrade every node again. */
export type PlanNames = Record<string, string>;
