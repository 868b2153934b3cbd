import type { KubeObject, KubeType } from '../clients/kubernetes/index.ts';

/** A description of what to watch and whom to tell. A controller decides nothing: its workflows read for themselves. */
export interface Controller {
  name: string;
  watches: Watch[];
  /** Running workflows of these types are nudged at start, as their objects may have gone while nobody watched. */
  workflowTypes: string[];
}

export interface Watch extends KubeType {
  /** Watched in place of `apiVersion` if that is not served. Where both are, the older needs a conversion webhook. */
  olderApiVersions?: string[];
  labelSelector?: string;
  fieldSelector?: string;
  /** Keeps only `metadata`, as befits Secrets. Every new resource version then counts as a change. */
  metadataOnly?: boolean;
  /** The cluster may lack this kind. The controller is ready without it, and starts to watch when it appears. */
  optional?: boolean;
  /** `--watch-filter` applies to this kind. */
  filtered?: boolean;
  /** The parts of `status` that matter. By default none do, so that a workflow's own reports do not wake it. */
  status?: (status: Record<string, unknown>) => unknown;
  /** Whom a change concerns. Called with the object before and after, on deletion too. */
  nudges: (object: KubeObject, context: WatchContext) => Nudge[];
}

export interface WatchContext {
  source: string;
  /** What this controller's watches hold of a kind, in any version, to find the objects that refer to a changed one. */
  cached: (kind: string) => KubeObject[];
}

export interface Nudge {
  workflowId: string;
  /** How to start the workflow if it is not running. Without this, only a running one is told. */
  start?: { workflowType: string; args: unknown[] };
}
