// What makes a VM a node of a KubernetesCluster, and what its pool keeps on its Node.
import { z } from 'zod';
import type { SecretRef } from '../connection.ts';
import { flag, text } from '../schema.ts';

export const VERSION = /^v1\.(\d{1,3})\.(\d{1,3})$/;

const mirror = z.strictObject({ packages: text, programs: text, images: text, ca: text }).partial();
export type Mirror = z.infer<typeof mirror>;

/** All that decides what is installed on a stock image. Clusters with the same share their templates. */
const recipeSchema = z.strictObject({ version: text.regex(VERSION), mirror: mirror.optional() });
export type Recipe = z.infer<typeof recipeSchema>;

export const kubeadmSchema = recipeSchema.extend({
  /** Unset for the VM that is baked. */
  joins: z.strictObject({ namespace: text, name: text, role: z.enum(['server', 'worker']) }).optional(),
});
export type Kubeadm = z.infer<typeof kubeadmSchema>;

export const recipeOf = ({ version, mirror }: Kubeadm): Recipe => ({ version, mirror });

export const taintSchema = z.strictObject({
  key: text,
  value: text.optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
});
export type Taint = z.infer<typeof taintSchema>;

/** These change on the live Nodes. */
export const nodeSettingsSchema = z.strictObject({
  labels: z.record(text, text),
  taints: z.array(taintSchema),
  /** The user installs the pod network. Until one Node has it, a Node counts once it has registered. */
  awaitsPlugin: flag.optional(),
});
export type NodeSettings = z.infer<typeof nodeSettingsSchema>;

export const SERVER_ROLE = 'node-role.kubernetes.io/control-plane';

/** The autoscaler waits for a Node with this label to offer its GPUs, and builds no other meanwhile. */
export const GPU_LABEL = 'slipway/gpu';

/** An autoscaled Node registers with this, and loses it as it gets its labels. Until then the autoscaler waits for it. */
export const STARTUP_TAINT: Taint = {
  key: 'startup-taint.cluster-autoscaler.kubernetes.io/slipway',
  effect: 'NoSchedule',
};

/** A server writes this on its Node once kubeadm has finished. */
export const COREDNS_ANNOTATION = 'slipway/coredns-image';

export const SERVER_COUNTS = [1, 3, 5, 7];

export const API_PORT = 6443;

/** What a guest's own script says, through its agent. */
export interface GuestReport {
  hasFailed: boolean;
  message: string;
}

export interface ClusterName {
  namespace: string;
  name: string;
}

// A cluster's Secrets in the home. The "_" keeps their names apart from those of users' Secrets.

export const KEYS_SUFFIX = '_keys';

export const keysOf = ({ namespace, name }: ClusterName): SecretRef => ({ namespace, name: name + KEYS_SUFFIX });

/** What was applied. Seeds are made from this and not from a workflow's input, which anyone who reaches Temporal can choose. */
export const settingsOf = ({ namespace, name }: ClusterName): SecretRef => ({ namespace, name: `${name}_settings` });
