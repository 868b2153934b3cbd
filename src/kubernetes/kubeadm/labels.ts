// Keeps a pool's labels and taints on a Node, with those that say where its VM is. Whatever else it has stays.
import { z } from 'zod';
import { canonicalJson } from '../../core/digest.ts';
import { STARTUP_TAINT, type Taint } from '../../core/kubernetes/node.ts';
import { labelsOf, type NodeRequest, type OwnNodes } from '../../core/pool/nodes.ts';
import { parseJson } from '../../core/schema.ts';
import type { KubeClient } from '../client.ts';
import { ignoringKube } from '../errors.ts';
import type { Node } from '../node.ts';
import { refOf } from '../objects.ts';

/** Lists what Slipway has set, so that it can take that off again. */
const MANAGED = 'slipway/managed';
const managedSchema = z
  .object({ labels: z.array(z.string()), taints: z.array(z.string()), pins: z.boolean().optional() })
  .catch({ labels: [], taints: [] });

/** The autoscaler does not even drain a Node that has this. */
const PIN = 'cluster-autoscaler.kubernetes.io/scale-down-disabled';

const taintsSchema = z.object({ taints: z.array(z.looseObject({ key: z.string(), effect: z.string() })).default([]) });

const idOf = ({ key, effect }: Pick<Taint, 'key'> & { effect: string }): string => `${key}:${effect}`;

/** False if the Node changed meanwhile, so that it has yet to get them. */
export async function keepLabels(
  kube: KubeClient,
  { object }: Node,
  own: OwnNodes,
  { place }: NodeRequest,
  hasLocalData: boolean,
): Promise<boolean> {
  if (!place) return true;
  const { labels: had = {}, annotations: noted = {}, resourceVersion } = object.metadata;
  const labels = labelsOf(own, place);
  const managed = managedSchema.parse(parseJson(noted[MANAGED] ?? ''));
  // A person's own pin is left alone.
  const pins = (own.isAutoscaled && hasLocalData && (managed.pins || noted[PIN] !== 'true')) || undefined;
  const annotations = {
    'proxmox.sinextra.dev/instance-id': String(place.vmid),
    [MANAGED]: JSON.stringify({ labels: Object.keys(own.labels).sort(), taints: own.taints.map(idOf), pins }),
    ...(pins && { [PIN]: 'true' }),
  };
  const { taints: present } = taintsSchema.parse(object.spec);
  const ours = [...managed.taints, ...[...own.taints, STARTUP_TAINT].map(idOf)];
  const taints = [...present.filter((taint) => !ours.includes(idOf(taint))), ...own.taints];

  const isIn = (all: Record<string, string>, some: object): boolean =>
    Object.entries(some).every(([key, value]) => all[key] === value);
  const hasTaint = (taint: Taint): boolean =>
    present.some(({ key, value, effect }) => canonicalJson({ key, value, effect }) === canonicalJson(taint));
  if (isIn(had, labels) && isIn(noted, annotations) && own.taints.every(hasTaint) && !hasTaint(STARTUP_TAINT))
    return true;
  const dropped = Object.fromEntries(managed.labels.map((key) => [key, null]));
  const metadata = {
    resourceVersion,
    labels: { ...dropped, ...labels },
    annotations: { ...(managed.pins && { [PIN]: null }), ...annotations },
  };
  const patch = { metadata, spec: { taints } };
  return !!(await kube.mergePatch(refOf(object), patch).catch(ignoringKube('Conflict', 'NotFound')));
}
