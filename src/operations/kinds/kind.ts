import type { z } from 'zod';
import type { SecretKeyRef, SecretRef } from '../../core/connection.ts';
import type { EntityStart } from '../../core/entity.ts';
import type { EntityKind, ObjectRef } from '../../core/ids.ts';
import type { Difference, FieldChange } from '../../core/machine/field-changes.ts';
import type { ClusterSpec } from '../../core/machine/spec.ts';
import type { PoolVm } from '../../core/pool/membership.ts';
import type { Change } from '../../core/pool/preview.ts';
import type { Findings, PoolRecord } from '../../core/pool/record.ts';
import type { Consent, PoolInput } from '../../core/pool/spec.ts';
import type { Signal } from '../../core/signals.ts';
import type { PlanSummary } from '../../integrations/gardener/plan.ts';
import type { Manifests } from '../../integrations/manifests.ts';
import type { Entry } from '../../manifests/index.ts';
import type { Problem } from '../../manifests/problems.ts';

/** The workflows that `get` lists. The others only serve a Kubernetes object. */
export type ListedKind = Extract<EntityKind, 'machine' | 'pool' | 'kubernetes' | 'worker' | 'osimage'>;

/** What every kind keeps in its memo. */
export interface Status {
  phase: string;
  reason: string | null;
  message: string | null;
  specDigest?: string;
  warnings?: string[];
  /** In the last status of one whose Secrets go only if all its VMs have. */
  isDestroyed?: boolean;
}

/** One machine, pool or the like, as `get` lists it. */
export type Item<S extends Status = Status> = ObjectRef &
  S & { kind: ListedKind; workflowId: string; runId: string; createdAt: string };

/** The least that a kind's `record` query answers. */
export interface Recorded<Spec = unknown> {
  version: number;
  spec: Spec;
}

export interface PlanContext<S extends Status, R> {
  /** The running workflow, if there is one. `record` needs a worker, so ask only when the memo is not enough. */
  existing?: { item: Item<S>; record(): Promise<R> };
  /** All of a kind that came from files. */
  others<Other extends Status>(kind: Kind<unknown, Other>): Promise<Item<Other>[]>;
  /** Undefined for a pool that does not exist. */
  poolRecord(ref: ObjectRef): Promise<PoolRecord | undefined>;
  /** Whether this apply changes a stored Secret, or one key of it. */
  changes(secret: SecretRef & { key?: string }): boolean;
  /** Whether it overwrites what a key holds, rather than store one that this home lacks. */
  overwrites(secret: SecretKeyRef): boolean;
  adopt: boolean;
  /** Proxmox has just shown that its record is older than its VM. */
  isOutdated?: boolean;
  /** Compares a pool's record with its VMs. */
  surveyPool?: (pool: PoolRecord) => Promise<Findings | undefined>;
  /** Given for a dry run, which also lists the machines of what is new or unchanged. It finds a pool's VMs by their tags. */
  findPoolVms?: (pool: PoolInput) => Promise<PoolVm[]>;
}

/** What applying one object would do. */
export interface KindPlan {
  /** Any of these refuses the whole apply. */
  problems: Problem[];
  notes: Problem[];
  /** The spec that was applied before, where the workflow was asked for it. */
  applied?: unknown;
  /** What differs from what was applied, and what each difference costs. */
  fields: FieldChange[];
  /** `old` is the count that a person has scaled a pool to, and `new` the one that was applied. */
  scaled?: Difference[];
  /** The machines that would be built, changed and removed, in order. Only one that would be built at once has a `spec`. */
  machines: Change[];
  /** The pools that a Worker would delete. */
  droppedPools?: string[];
  summary?: PlanSummary;
  /** Set if an existing workflow needs the signal `apply`. */
  request?: { secretsChanged: boolean };
  /** That signal makes it try again. */
  retries?: boolean;
  /** That signal could make it destroy VMs, so it carries a consent. */
  mayDestroy?: boolean;
  /** That signal makes a built machine change its VM. */
  changesVm?: boolean;
  /** That signal makes a machine forget the VM on its record, and take over the one that is there. */
  startsOver?: boolean;
}

export const NOTHING: KindPlan = { problems: [], notes: [], fields: [], machines: [] };

export interface StartOptions {
  adopt: boolean;
  consent?: Consent;
}

export type Goal = 'running' | 'address';

/** `failed` is for what will not change until a person acts. */
export type State = 'waiting' | 'done' | 'failed';

/**
 * All that the operations need to know about a long-lived workflow. Each keeps a `Status` in its memo, answers the
 * query `record` and takes the signal `retry`. Those from files also take `apply` and `delete`.
 */
export interface Kind<Spec = unknown, S extends Status = Status> {
  /** Also the first part of its workflow ids. */
  name: ListedKind;
  plural: string;
  workflowType: string;
  /** For a kind that is shown by more than the fields of `Status`: its memo's shape, and what stands in for a bad one. */
  statusSchema?: z.ZodType<S>;
  blank?: Partial<S>;
  /** The object that makes and removes this one, such as `pool/workers`. */
  ownerOf(status: S): string | undefined;
  stateOf(status: S, goal: Goal | 'gone'): State;
  hasSomethingToRetry(status: S): boolean;
  secretsOf(spec: Spec): SecretRef[];
  /** Stored secrets that nothing else can use, and that go when it does. */
  ownSecrets(item: ObjectRef & S): SecretRef[];
}

/** A kind that files can make. The others come only from Kubernetes clusters. */
export interface FileKind<
  Spec = unknown,
  S extends Status = Status,
  R extends Recorded<Spec> = Recorded<Spec>,
> extends Kind<Spec, S> {
  entriesIn(manifests: Manifests): Entry<Spec>[];
  clusterOf(spec: Spec): ClusterSpec | undefined;
  isProtected(spec: Spec): boolean;
  applySignal: Signal<object>;
  /** It changes nothing. */
  plan(entry: Entry<Spec>, context: PlanContext<S, R>): Promise<KindPlan>;
  start(entry: Entry<Spec>, options: StartOptions): EntityStart<S>;
}
