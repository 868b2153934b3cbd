// What a pool is asked to be, and the signals that change that.
import { z } from 'zod';
import { secretKeyRefSchema } from '../connection.ts';
import { objectRefSchema } from '../ids.ts';
import { nodeSettingsSchema } from '../kubernetes/node.ts';
import { machineSpecSchema } from '../machine/spec.ts';
import { flag, number, text, texts } from '../schema.ts';
import { APPLY_HELP, applyFields, signal, type DataOf } from '../signals.ts';

export const MAX_REPLICAS = 5000;

export const replicasSchema = z.int().min(0).max(MAX_REPLICAS);

/**
 * With either, members are `<pool>-1` and so on. An `ordinal` successor has the name and the addresses of the one that it
 * follows, and a `serial` number is never used again.
 */
export const namingSchema = z.enum(['ordinal', 'serial']);

export const zonesSchema = z.array(z.strictObject({ name: text, hosts: texts }));
export type Zone = z.infer<typeof zonesSchema>[number];

/** A count, or a share of `replicas` such as `25%`. It is counted over the whole pool. */
const budget = z.union([number.min(0), text.regex(/^\d+(\.\d+)?%?$/)]);

export const poolSpecSchema = z.strictObject({
  replicas: replicasSchema,
  /** Each member's spec. It pins no VMID, MAC or address. `revisionOf` says which changes roll the pool. */
  template: machineSpecSchema,
  /** Anything else whose change must roll the pool, such as a Kubernetes version or Gardener's pool hash. */
  revision: text.optional(),
  /** Members are spread evenly over these. Empty: over all hosts. */
  zones: zonesSchema,
  maxSurge: budget,
  maxUnavailable: budget,
  minReadySeconds: number,
  /** Zero waits without end. */
  drainTimeoutSeconds: number,
  /** The workload cluster's kubeconfig. Where that Secret does not exist, Nodes are neither awaited nor drained. */
  kubeconfig: secretKeyRefSchema.optional(),
  /** Members also take the changes that need a restart. Without it, they take only those that a running VM can. */
  update: z.literal('in-place').optional(),
  /** For how long a member is unhealthy before it is started or replaced. Unset, none is. */
  healAfterSeconds: number.positive().optional(),
  naming: namingSchema.optional(),
  /** Members are numbered from this on, and any with a lower number goes. */
  firstNumber: number.optional(),
  /** Set for the pools of a KubernetesCluster. */
  nodes: nodeSettingsSchema.optional(),
  /** No member is replaced or restarted while the kubeconfig is missing. */
  requireKubeconfig: flag.optional(),
  /** Its members hold etcd, whatever their Nodes show. */
  role: z.literal('server').optional(),
  /** For how long a guest with no agent and no Node to ask is taken to boot. */
  bootSeconds: number.optional(),
  /** For how long a drained Node's volumes may take to detach. Unset or zero waits without end. */
  detachTimeoutSeconds: number.optional(),
  /** cluster-autoscaler keeps the count within these. `replicas` is then only where it begins. */
  autoscaling: z.strictObject({ min: replicasSchema, max: replicasSchema }).optional(),
});
export type PoolSpec = z.infer<typeof poolSpecSchema>;

export const isOrdinal = ({ naming }: PoolSpec): boolean => naming === 'ordinal';

/** What the person who asked for one change has agreed to. A request without one may destroy whatever is unprotected. */
export const consentSchema = z.strictObject({
  /** The members that may be destroyed. Unset: any. */
  members: texts.optional(),
  /** The pools that a Worker may delete. Unset: any. */
  pools: texts.optional(),
  unprotect: flag.optional(),
  /** Also those whose Nodes hold the only copy of a PersistentVolume. */
  deleteLocalData: flag.optional(),
  /** The members that were shown to hold such a copy. No other loses one. Unset: any may. */
  withLocalData: texts.optional(),
});
export type Consent = z.infer<typeof consentSchema>;

export const poolInputSchema = z.strictObject({
  ref: objectRefSchema,
  spec: poolSpecSchema,
  /** Take over VMs that were this pool's members, and that no workflow claims. */
  adopt: flag.optional(),
  /** That of the latest `apply` or `scale`. */
  consent: consentSchema.optional(),
  owner: z.strictObject({ workflowId: text }).optional(),
});
export type PoolInput = z.infer<typeof poolInputSchema>;

/** Beside `retry`, `delete` and `connection`. */
export const POOL_SIGNALS = {
  apply: signal(
    'apply',
    z.strictObject({ spec: poolSpecSchema, ...applyFields, consent: consentSchema.optional() }),
    APPLY_HELP,
  ),
  /** It holds until an applied spec changes `replicas`. */
  scale: signal(
    'scale',
    z.union([replicasSchema, z.strictObject({ replicas: replicasSchema, consent: consentSchema })]),
    'Sets the replicas. Its data is a whole number.',
  ),
  autoscale: signal(
    'autoscale',
    z.union([z.strictObject({ by: z.int() }), z.strictObject({ remove: texts })]),
    'For cluster-autoscaler. {"by": 2} changes the count, and {"remove": ["NAME"]} takes those members away.',
  ),
  replace: signal(
    'replace',
    consentSchema.omit({ pools: true }).nullish(),
    'Replaces all members within the budget, or those of {"members": ["NAME"]}. Protected ones need "unprotect": true.',
  ),
  cancelReplace: signal(
    'cancelReplace',
    consentSchema.pick({ members: true }).nullish(),
    'Calls off the replacements that still wait, or those of {"members": ["NAME"]}.',
  ),
  pause: signal('pause', flag, 'true holds rollouts, healing and autoscaling; false lets them go on.'),
};

export type AutoscaleRequest = DataOf<typeof POOL_SIGNALS.autoscale>;
export type ReplaceMembers = NonNullable<DataOf<typeof POOL_SIGNALS.replace>>;
