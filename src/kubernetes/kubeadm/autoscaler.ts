// Installs a cluster's autoscaler, and tells whether it is at work.
import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { z } from 'zod';
import {
  AUTOSCALER,
  AUTOSCALER_OBJECTS,
  AUTOSCALER_STATUS,
  autoscalerObjects,
  NEEDS_SERVER,
  type Door,
  type WantedAutoscaler,
} from '../../core/kubernetes/autoscaler.ts';
import { textIn, type ClusterHome } from '../../core/kubernetes/home.ts';
import type { ClusterName } from '../../core/kubernetes/node.ts';
import { serversPoolOf } from '../../core/kubernetes/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { KubeClient } from '../client.ts';
import { refOf, type Manifest } from '../objects.ts';
import { applyAll } from './addons.ts';

const STATUS = { apiVersion: 'v1', kind: 'ConfigMap', ...AUTOSCALER_STATUS };

/** Whom an autoscaler's certificate names. A later cluster of the same name has other keys, and so another `group`. */
export function autoscalerOf(home: ClusterHome, cluster: ClusterName): { name: string; group: string } {
  const { fingerprint256 } = new X509Certificate(textIn(home.keysOf(cluster), 'ca.crt'));
  return { name: `${cluster.namespace}/${cluster.name}`, group: fingerprint256.replaceAll(':', '') };
}

/** Why a cluster whose API has this address could not call the server. */
export function whyUnreachable(door: Door | undefined, api: string): string | undefined {
  if (!door) return NEEDS_SERVER;
  const host = new URL(door.url).hostname.replace(/^\[|\]$/g, '');
  const isLoopback = (name: string): boolean => /^(localhost$|127\.|::1$)/.test(name);
  if (isLoopback(host) && !isLoopback(api))
    return `The autoscaler in the cluster cannot reach ${door.url}. Give \`slipway server\` a --url that the nodes reach.`;
  const certificate = new X509Certificate(door.certificate);
  return (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: 'never' }))
    ? undefined
    : `The server's certificate is not for ${host}, so the autoscaler would refuse it. Give \`slipway server\` another --url or --tls-cert.`;
}

export async function installAutoscaler(
  kube: KubeClient,
  home: ClusterHome,
  cluster: ClusterName,
  wanted: WantedAutoscaler,
): Promise<void> {
  const door = home.door();
  if (!door) throw new ReasonError('AddonRefused', NEEDS_SERVER);
  const { issue } = await import('./keys.ts');
  const credentials = await issue(door.authority, autoscalerOf(home, cluster));
  const serverTaints = home.settingsOf(cluster).taints[serversPoolOf(cluster.name)] ?? [];
  await applyAll(kube, autoscalerObjects({ ...wanted, serverTaints, door, credentials }) as Manifest[]);
}

/** Its account goes last, so that a removal which was cut short is noticed. */
export async function removeAutoscaler(kube: KubeClient): Promise<void> {
  if (!(await kube.get(refOf(AUTOSCALER_OBJECTS.account)))) return;
  for (const ref of [STATUS, ...Object.values(AUTOSCALER_OBJECTS).reverse().map(refOf)]) await kube.delete(ref);
}

/** Time to pull its image and start, or to miss some of its rounds. */
const SILENT_FOR_MS = 5 * 60_000;

const statusSchema = z.object({
  metadata: z.object({ managedFields: z.array(z.object({ time: z.string() })).default([]) }),
  data: z.object({ status: z.string() }),
});

const conditionsSchema = z.array(z.object({ type: z.string(), lastUpdateTime: z.string() })).catch([]);

/** It writes its status at the end of each round in which the server has answered, and deletes that as it stops. */
export async function autoscalerFault(kube: KubeClient, door: Door): Promise<string | undefined> {
  const [deployment, status] = await Promise.all([kube.get(refOf(AUTOSCALER_OBJECTS.deployment)), kube.get(STATUS)]);
  const { metadata, data } = statusSchema.safeParse(status).data ?? {};
  const rounds = data?.status.includes('autoscalerStatus: Running') ? (metadata?.managedFields ?? []) : [];
  const rollout = conditionsSchema.parse(deployment?.status?.conditions).find(({ type }) => type === 'Progressing');
  const times = [rollout?.lastUpdateTime ?? deployment?.metadata.creationTimestamp, ...rounds.map(({ time }) => time)];
  if (!deployment || times.some((time) => Date.now() < Date.parse(time ?? '') + SILENT_FOR_MS)) return undefined;
  return `The autoscaler is not at work. Its pod must get its image, and reach ${door.url}. Look at deployment/${AUTOSCALER.name} in ${AUTOSCALER.namespace}.`;
}
