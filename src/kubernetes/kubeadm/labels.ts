// Keeps a pool's labels and taints on a Node, with those that say where its VM is. Whatever else it has stays.
import { z } from 'zod';
import { canonicalJson } from '../../core/digest.ts';
import type { Taint } from '../../core/kubernetes/node.ts';
import type { NodeRequest, OwnNodes } from '../../core/pool/nodes.ts';
import { parseJson } from '../../core/schema.ts';
import type { KubeClient } from '../client.ts';
import { ignoringKube } from '../errors.ts';
import type { Node } from '../node.ts';
import { refOf } from '../objects.ts';

/** Lists what Slipway has set, so that it can take that off again. */
const MANAGED = 'slipway/managed';
const managedSchema = z
  .object({ labels: z.array(z.string()), taints: z.array(z.string()) })
  .catch({ labels: [], taints: [] });

const taintsSchema = z.object({ taints: z.array(z.looseObject({ key: z.string(), effect: z.string() })).default([]) });

const idOf = ({ key, effect }: Pick<Taint, 'key'> & { effect: string }): string => `${key}:${effect}`;

/** False if the Node changed meanwhile, so that it has yet to get them. */
export async function keepLabels(
  kube: KubeClient,
  { object }: Node,
  own: OwnNodes,
  { place }: NodeRequest,
): Promise<boolean> {
  if (!place) return true;
  const { labels: had = {}, annotations: noted = {}, resourceVersion } = object.metadata;
  const labels = {
    'slipway/pool': own.pool,
    'topology.kubernetes.io/region': own.region,
    'topology.kubernetes.io/zone': place.zone ?? place.host,
    // proxmox-csi-plugin prefers these two, and needs the host even where a zone has several.
    'topology.proxmox.sinextra.dev/region': own.region,
    'topology.proxmox.sinextra.dev/node': place.host,
    ...own.labels,
  };
  const annotations = {
    'proxmox.sinextra.dev/instance-id': String(place.vmid),
    [MANAGED]: JSON.stringify({ labels: Object.keys(own.labels).sort(), taints: own.taints.map(idOf) }),
  };
  const managed = managedSchema.parse(parseJson(noted[MANAGED] ?? ''));
  const { taints: present } = taintsSchema.parse(object.spec);
  const ours = [...managed.taints, ...own.taints.map(idOf)];
  const taints = [...present.filter((taint) => !ours.includes(idOf(taint))), ...own.taints];

  const isIn = (all: Record<string, string>, some: object): boolean =>
    Object.entries(some).every(([key, value]) => all[key] === value);
  const hasTaint = (taint: Taint): boolean =>
    present.some(({ key, value, effect }) => canonicalJson({ key, value, effect }) === canonicalJson(taint));
  if (isIn(had, labels) && isIn(noted, annotations) && own.taints.every(hasTaint)) return true;
  const dropped = Object.fromEntries(managed.labels.map((key) => [key, null]));
  const patch = { metadata: { resourceVersion, labels: { ...dropped, ...labels }, annotations }, spec: { taints } };
  return !!(await kube.mergePatch(refOf(object), patch).catch(ignoringKube('Conflict', 'NotFound')));
}
