// What a Node says of itself, and our marks on it.
import { z } from 'zod';
import { uuidOfProviderId } from '../core/ids.ts';
import { KubeClient } from './client.ts';
import type { KubeObject } from './objects.ts';

export const NODE = { apiVersion: 'v1', kind: 'Node' };

/** They tell our cordon from an administrator's, so that a pool that starts anew finishes or undoes it. */
export const MARKS = { leaving: 'slipway/leaving', stopping: 'slipway/stopping' } as const;
export type Mark = keyof typeof MARKS;

const nodeSchema = z.object({
  spec: z.object({ providerID: z.string().optional(), unschedulable: z.boolean().optional() }),
  status: z.object({
    conditions: z.array(z.object({ type: z.string(), status: z.string(), message: z.string().optional() })).default([]),
    addresses: z.array(z.object({ type: z.string(), address: z.string() })).default([]),
    nodeInfo: z
      .object({
        systemUUID: z.string(),
        bootID: z.string().optional(),
        osImage: z.string().optional(),
        kubeletVersion: z.string().optional(),
      })
      .optional(),
    volumesAttached: z.array(z.object({ name: z.string() })).default([]),
  }),
});

export interface Node {
  object: KubeObject;
  name: string;
  /** The VM's UUID, as far as the kubelet or a cloud controller has said. */
  uuids: string[];
  /** By type, whether each that it has is true. */
  conditions: Record<string, boolean>;
  isCordoned: boolean;
  mark?: Mark;
  bootId?: string;
  osImage: string;
  version?: string;
  address?: string;
  /** Its kubelet runs, and lacks only a pod network. */
  awaitsNetwork: boolean;
  volumesAttached: string[];
}

export function readNode(object: KubeObject): Node {
  const { spec, status } = nodeSchema.parse(object);
  const { name, annotations = {} } = object.metadata;
  const fromProvider = spec.providerID?.startsWith('proxmox://') ? uuidOfProviderId(spec.providerID) : '';
  const uuids = [fromProvider, status.nodeInfo?.systemUUID.toLowerCase() ?? ''];
  return {
    object,
    name,
    uuids: [...new Set(uuids.filter((id) => z.guid().safeParse(id).success))],
    conditions: Object.fromEntries(status.conditions.map(({ type, status }) => [type, status === 'True'])),
    isCordoned: spec.unschedulable === true,
    mark: (['leaving', 'stopping'] as const).find((mark) => MARKS[mark] in annotations),
    bootId: status.nodeInfo?.bootID || undefined,
    osImage: status.nodeInfo?.osImage ?? '',
    version: status.nodeInfo?.kubeletVersion || undefined,
    address: status.addresses.find(({ type }) => type === 'InternalIP')?.address,
    awaitsNetwork: status.conditions.some(
      ({ type, message }) => type === 'Ready' && message?.includes('NetworkPluginNotReady'),
    ),
    volumesAttached: status.volumesAttached.map(({ name }) => name),
  };
}

const podSchema = z.object({
  spec: z.object({
    tolerations: z.array(z.object({ key: z.string(), operator: z.string(), effect: z.string() }).partial()).default([]),
    volumes: z
      .array(
        z.object({
          name: z.string(),
          persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
          ephemeral: z.unknown().optional(),
        }),
      )
      .default([]),
  }),
  status: z
    .object({ phase: z.string(), conditions: z.array(z.object({ type: z.string(), status: z.string() })) })
    .partial()
    .default({}),
});
export type Pod = Pick<KubeObject, 'metadata'> & z.infer<typeof podSchema>;

export async function podsOn(kube: KubeClient, { name }: Node, namespace?: string): Promise<Pod[]> {
  const pods = await kube.list(
    { apiVersion: 'v1', kind: 'Pod' },
    { namespace, fieldSelector: `spec.nodeName=${name}` },
  );
  return pods.map((pod) => ({ metadata: pod.metadata, ...podSchema.parse(pod) }));
}
