// What a KubernetesCluster is asked to be, and the signals that change that.
import { z } from 'zod';
import { objectRefSchema } from '../ids.ts';
import { consentSchema, poolSpecSchema, type PoolSpec } from '../pool/spec.ts';
import { flag, number, text, texts } from '../schema.ts';
import { APPLY_HELP, applyFields, noData, signal } from '../signals.ts';
import { SERVER_ROLE, taintSchema, VERSION } from './node.ts';

/** A cluster is founded with these, and keeps them. */
export const networkSchema = z.strictObject({
  api: z.ipv4(),
  pods: z.cidrv4(),
  services: z.cidrv4(),
  plugin: z.enum(['flannel', 'none']),
});
export type ClusterNetwork = z.infer<typeof networkSchema>;

const namedPool = z.strictObject({ name: text, spec: poolSpecSchema });
export type NamedPool = z.infer<typeof namedPool>;

const kubernetesSpecSchema = z.strictObject({
  version: text.regex(VERSION),
  network: networkSchema,
  servers: namedPool,
  workers: z.array(namedPool),
  scaleDownAfterSeconds: number.optional(),
  sshKeys: texts,
  /** `check` changes with the file's content, which may be secret. */
  addons: z.array(z.strictObject({ file: text, check: text })),
  /** Zero seconds: only before an upgrade, and on request. */
  backups: z.strictObject({ everySeconds: number, keep: number }),
});
export type KubernetesSpec = z.infer<typeof kubernetesSpecSchema>;

export const kubernetesInputSchema = z.strictObject({
  ref: objectRefSchema,
  spec: kubernetesSpecSchema,
  adopt: flag.optional(),
  consent: consentSchema.optional(),
});
export type KubernetesInput = z.infer<typeof kubernetesInputSchema>;

/** The input of the workflow `provisionKubernetes`. An activity reads `spec` as a manifest's. */
export const kubernetesRequestSchema = z.strictObject({
  name: text,
  spec: z.looseObject({}),
  namespace: text.nullish(),
});
export type KubernetesRequest = z.infer<typeof kubernetesRequestSchema>;

/** What the home keeps of a spec for its seeds. */
export const settingsSchema = z.strictObject({
  network: networkSchema,
  sshKeys: texts,
  /** By pool, those that a Node registers with. */
  taints: z.record(text, z.array(taintSchema)),
});
export type Settings = z.infer<typeof settingsSchema>;

export const poolsOf = ({ servers, workers }: KubernetesSpec): NamedPool[] => [servers, ...workers];

export const serversPoolOf = (cluster: string): string => `${cluster}-cp`;

export const isAutoscaled = ({ workers }: KubernetesSpec): boolean => workers.some(({ spec }) => spec.autoscaling);

/** An autoscaled pool counts even while it is empty, or pods would never wait for it. One with taints is not for every pod. */
export const takesPods = ({ autoscaling, nodes }: PoolSpec, replicas: number): boolean =>
  autoscaling ? !nodes?.taints.some(({ effect }) => effect !== 'PreferNoSchedule') : replicas > 0;

/** Servers keep pods away for as long as there is a worker to take them. */
export function withServerTaint(spec: PoolSpec, hasWorkers: boolean): PoolSpec {
  if (!hasWorkers || !spec.nodes || spec.nodes.taints.some(({ key }) => key === SERVER_ROLE)) return spec;
  return {
    ...spec,
    nodes: { ...spec.nodes, taints: [...spec.nodes.taints, { key: SERVER_ROLE, effect: 'NoSchedule' }] },
  };
}

/** Beside `retry`, `delete` and `connection`. */
export const KUBERNETES_SIGNALS = {
  apply: signal(
    'apply',
    z.strictObject({ spec: kubernetesSpecSchema, ...applyFields, consent: consentSchema.optional() }),
    APPLY_HELP,
  ),
  pause: signal('pause', flag, 'true holds upgrades, rollouts, healing and autoscaling; false lets them go on.'),
  backup: signal('backup', noData, 'Takes a backup now. It takes no data.'),
  restore: signal(
    'restore',
    z.strictObject({ backup: text, consent: consentSchema.optional() }),
    'Destroys the servers, and builds new ones from {"backup": "NAME"}. `slipway get backups` lists the names.',
  ),
};

export const rangesOf = ({ servers }: KubernetesSpec): [first: string, last: string][] =>
  (servers.spec.template.ipPools ?? [])
    .filter(({ name }) => name.startsWith('kubernetes/'))
    .flatMap(({ ranges }) => ranges);
