import { z } from 'zod';
import { MAX_REPLICAS } from '../../core/pool/spec.ts';
import { cloudInitSchema } from '../cluster-api/schemas/cloud-init.ts';
import { proxmoxName, text, texts } from '../cluster-api/schemas/fields.ts';
import { imageSchema } from '../cluster-api/schemas/image.ts';
import { proxmoxMachineSpecSchema } from '../cluster-api/schemas/machine.ts';
import type { ResourceKind } from '../objects.ts';
import { either } from '../shape.ts';

export const KUBERNETES_CLUSTER: ResourceKind = { group: 'slipway', kind: 'KubernetesCluster', versions: ['v1alpha1'] };

const NAME = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const NAME_RULE = 'at most 63 letters and digits, with "-", "_" and "." only between them';
export const LABEL_KEY = new RegExp(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${NAME}$`);
export const NO_KEY = `is no key in Kubernetes. After an optional domain and "/", use ${NAME_RULE}.`;

const labelValue = z.string().regex(new RegExp(`^(${NAME})?$`), `is no value in Kubernetes. Use ${NAME_RULE}.`);

const taint = z.strictObject({
  key: z.string().regex(LABEL_KEY, NO_KEY),
  value: labelValue.optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
});

const budget = either(z.int().min(0), z.string().regex(/^\d{1,3}%$/, 'must be a count, or a share such as "25%".'));

const nodes = z.strictObject({
  replicas: z
    .int()
    .min(0)
    .max(MAX_REPLICAS)
    .optional()
    .describe('Default: 3 servers, and 1 worker in a pool. A pool that exists keeps its count.'),
  machine: proxmoxMachineSpecSchema
    .extend({ image: imageSchema.optional() })
    .prefault({})
    .describe("A ProxmoxMachine's spec."),
  labels: z.record(z.string(), labelValue).default({}).describe('Labels of its Nodes.'),
  taints: z.array(taint).default([]).describe('Taints of its Nodes.'),
  zones: z
    .record(z.string(), z.array(proxmoxName.min(1)).min(1))
    .optional()
    .describe("Each zone's hosts. Nodes are spread evenly over the zones."),
  healAfter: z.string().default('10m').describe('For how long a node is unhealthy before it is replaced, or never.'),
  maxSurge: budget.default(1).describe('How many nodes a rollout may add.'),
  maxUnavailable: budget.default(0).describe('How many nodes a rollout may take away.'),
  drainTimeout: text('For how long a drain may take. Default: without end.'),
});
export type GivenNodes = z.infer<typeof nodes>;

const autoscaling = z
  .strictObject({
    min: z.int().min(0).max(MAX_REPLICAS).describe('With max, in place of replicas: the pool is autoscaled.'),
    max: z.int().min(1).max(MAX_REPLICAS).describe('The most nodes that the autoscaler asks for.'),
  })
  .partial();
export type GivenAutoscaling = z.infer<typeof autoscaling>;

const ipv4 = z.ipv4('must be an IPv4 address with no prefix length, such as 192.0.2.9.');
const cidr = z.cidrv4('must be an IPv4 network with its prefix length, such as 10.244.0.0/16.');

const network = z
  .strictObject({
    api: ipv4.describe("A free address on the servers' network. It follows a healthy server."),
    addresses: z.array(z.string()).min(1).optional().describe("Ranges for the nodes' addresses. Default: DHCP."),
    prefix: z.int().min(1).max(32).optional().describe('The prefix length of those addresses.'),
    gateway: ipv4.optional().describe('The gateway for those addresses.'),
    nameServers: z.array(ipv4).optional().describe('Default: the gateway, or what DHCP gives.'),
    pods: cidr.default('10.244.0.0/16').describe("The pods' network."),
    services: cidr.default('10.96.0.0/12').describe("The Services' network."),
    plugin: z.enum(['flannel', 'none']).default('flannel').describe('The pod network. With none, you install one.'),
  })
  .describe("The cluster's addresses.");
export type GivenNetwork = z.infer<typeof network>;

export const kubernetesClusterSpecSchema = z
  .strictObject({
    version: z.string().describe('The version of Kubernetes, such as v1.34.3.'),
    cluster: text('The ProxmoxCluster. Default: the only one.'),
    network,
    image: imageSchema.optional().describe("A stock cloud image of Debian or Ubuntu. Default: Debian 13's."),
    controlPlane: nodes.prefault({}).describe('The servers.'),
    pools: z
      .array(nodes.extend({ name: z.string(), ...autoscaling.shape }))
      .default([])
      .describe('The workers. With none, the servers take pods.'),
    scaleDownAfter: text('For how long an autoscaled node is unneeded before it goes. Default: 10m.'),
    sshKeys: texts('Public keys for logging in. New ones reach only new nodes.'),
    cloudInit: cloudInitSchema.optional(),
    mirror: z
      .strictObject({
        packages: text("A mirror of the image's apt archive."),
        programs: text('A mirror of dl.k8s.io.'),
        images: text('A registry that serves every container image.'),
        ca: text("The PEM certificate of the mirrors' authority."),
      })
      .optional()
      .describe('Where downloads come from, for a site with no internet.'),
    addons: texts('Files of manifests, which are applied to the cluster whenever they change.'),
    backups: z
      .strictObject({
        every: z.string().default('24h').describe('The time between two backups, or never.'),
        keep: z.int().min(1).max(1000).default(7).describe('How many stay.'),
      })
      .prefault({})
      .describe("The snapshots of etcd that are fetched into Slipway's home."),
  })
  .describe('A Kubernetes cluster on Proxmox, by kubeadm.');
export type GivenCluster = z.infer<typeof kubernetesClusterSpecSchema>;
