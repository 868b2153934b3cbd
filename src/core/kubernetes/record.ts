// What a KubernetesCluster knows, and what it shows of that.
import { z } from 'zod';
import { digestOf } from '../digest.ts';
import { blankRecord, type EntityStart } from '../entity.ts';
import { workflowIdOf } from '../ids.ts';
import type { UrlImage } from '../image.ts';
import type { PoolOwnerRecord } from '../pool/owner.ts';
import type { Consent } from '../pool/spec.ts';
import { flag, number, text, texts } from '../schema.ts';
import type { Recipe } from './node.ts';
import { poolsOf, rangesOf, type KubernetesInput } from './spec.ts';
import type { RunningVersions } from './versions.ts';

export interface KubernetesRecord extends KubernetesInput, PoolOwnerRecord {
  /** Unset until Proxmox and the home have been searched for an earlier life of this cluster. */
  life?: Life;
  /** By pool, the highest number that a member has had. It outlasts the pool. */
  lastNumbers: Record<string, number>;
  /** By pool, the number that it counts from. */
  firstNumbers: Record<string, number>;
  /** As last seen. */
  running?: RunningVersions;
  /** The version that servers may be built with: it runs, or its skew was checked and a backup taken. */
  cleared?: string;
  /** The `digestOf` the templates that are ready for the spec, and of the add-ons that are applied. */
  baked?: string;
  addons?: string;
  /** The `digestOf` what its autoscaler was last given. */
  autoscaler?: string;
  /** Those that it has used, and has not removed yet. */
  templates: Template[];
  /** What has been asked for, and has not begun. */
  wantsBackup?: boolean;
  restore?: { backup: string; consent?: Consent };
  /** Its phase until it is next Ready. */
  undertaking?: 'Creating' | 'Upgrading' | 'Restoring';
  paused?: boolean;
  /** It was reset or started by hand, so its spec may be an old one. */
  awaitsApply?: boolean;
}

export type Life =
  /** One server, and no other VM, may start a cluster. With `backup`, it starts from that. */
  | { is: 'founding'; founder: string; backup?: string }
  /** From here on every server joins. `restored` is set until the workers have been brought back. */
  | { is: 'founded'; restored?: boolean }
  /** It has existed, and has no server left. */
  | { is: 'lost' };

export interface Template {
  image: UrlImage;
  recipe: Recipe;
}

/** The summary in its memo. */
export const kubernetesStatusSchema = z.strictObject({
  phase: z.enum(['Pending', 'Creating', 'Updating', 'Upgrading', 'Restoring', 'Ready', 'Halted', 'Deleting']),
  reason: text.nullable(),
  message: text.nullable(),
  /** The ProxmoxCluster. */
  cluster: text,
  /** Wanted. */
  version: text,
  running: z.strictObject({ servers: texts, workers: texts }).optional(),
  api: text,
  /** The first and the last address of each range for its nodes. */
  ranges: z.array(z.tuple([text, text])).optional(),
  servers: z.strictObject({ replicas: number, available: number }),
  workers: z.strictObject({ replicas: number, available: number }),
  /** The one machine whose seed starts a cluster, while there is one. */
  founder: z.strictObject({ name: text, backup: text.optional() }).optional(),
  lastBackup: text.optional(),
  paused: flag.optional(),
  /** All that it has had. */
  pools: texts,
  /** The `digestOf` each template that it has used. */
  templates: texts,
  /** Set at its end, if no VM of it is left. */
  isDestroyed: flag.optional(),
  specDigest: text,
  warnings: texts,
});
export type KubernetesStatus = z.infer<typeof kubernetesStatusSchema>;

export const newKubernetesRecord = (input: KubernetesInput): KubernetesRecord => ({
  ...{ ...blankRecord(), ...input },
  ...{ pools: {}, forPools: [], lastNumbers: {}, firstNumbers: {}, templates: [] },
});

/** It founds and restores nothing on what it knew, and looks for its VMs again once it is given a spec. */
export function kubernetesAfterReset(record: KubernetesRecord): KubernetesRecord {
  const { ref, spec, generation, requests, paused, templates, lastNumbers } = record;
  return {
    ...newKubernetesRecord({ ref, spec }),
    generation,
    requests,
    paused,
    templates,
    lastNumbers,
    awaitsApply: true,
  };
}

export function startOfKubernetes(input: KubernetesInput): EntityStart<KubernetesStatus> {
  const { ref, spec } = input;
  const [phase, reason, cluster] = ['Pending', 'WaitingForWorker', spec.servers.spec.template.cluster.name] as const;
  const [servers = 0, ...workers] = poolsOf(spec).map((pool) => pool.spec.replicas);
  const status: KubernetesStatus = {
    ...{ phase, reason, cluster, version: spec.version, api: spec.network.api, ranges: rangesOf(spec) },
    message: 'No worker has picked this cluster up yet. If that lasts, start one with `slipway worker`.',
    servers: { replicas: servers, available: 0 },
    workers: { replicas: workers.reduce((sum, count) => sum + count, 0), available: 0 },
    ...{ templates: [], pools: [], specDigest: digestOf(spec), warnings: [] },
  };
  return {
    ...{ workflowType: 'kubernetesCluster', workflowId: workflowIdOf('kubernetes', ref), input, status },
    search: { phase, reason, cluster, namespace: ref.namespace },
    summary: `Kubernetes cluster ${ref.name}`,
  };
}
