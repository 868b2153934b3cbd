// A cluster's templates. They are baked on all its storages at once, beside its rounds, and before any node needs one.
import { digestOf } from '../../core/digest.ts';
import { templateOf, templatesOf } from '../../core/kubernetes/pools.ts';
import type { Template } from '../../core/kubernetes/record.ts';
import { poolsOf } from '../../core/kubernetes/spec.ts';
import { underWay, type Shortfall } from '../../core/pool/owner.ts';
import { storageIdOf } from '../../core/scheduler/placement.ts';
import { explain, failedFor } from '../failures.ts';
import { LINKING_TYPES } from '../images/resolve.ts';
import { askForTemplate } from '../images/template.ts';
import { KUBERNETES_RECHECK } from '../retries.ts';
import { shortfallOf, step, type KubernetesState } from './state.ts';

const distinct = (templates: Template[]): Template[] => [
  ...new Map(templates.map((one) => [digestOf(one), one])).values(),
];

/** Undefined once they are there. What needs a person is tried again only on `retry` or a new spec. */
export function bakeTemplates(cluster: KubernetesState): Shortfall | undefined {
  const { entity, record } = cluster;
  const wanted = distinct(templatesOf(record.spec));
  // Pods wait for an autoscaled node, so its template is baked wherever the pool may grow.
  const reach = record.spec.workers.flatMap(({ spec: { autoscaling, zones, template } }) =>
    autoscaling ? [[autoscaling.max, zones, template.scheduling]] : [],
  );
  const digest = digestOf([wanted, reach]);
  record.templates = distinct([...record.templates, ...wanted]);
  // A cluster that is taken over has its nodes already.
  if (record.life?.is === 'founded' && !cluster.hasOldServers) record.baked ??= digest;
  if (record.baked === digest) return undefined;

  const { bake } = cluster;
  const isDue =
    bake?.failedAt && !bake.shortfall.stuck && Date.now() >= bake.failedAt + KUBERNETES_RECHECK.afterFailure;
  if (bake && !isDue && (bake.digest === digest || !bake.failedAt)) return bake.shortfall;
  const mine: KubernetesState['bake'] = {
    digest,
    shortfall: underWay('Baking', `Looking for templates of Kubernetes ${record.spec.version}.`),
  };
  cluster.bake = mine;
  void bakeEverywhere(cluster)
    .then(
      () => {
        record.baked = digest;
        cluster.bake = undefined;
      },
      (error: unknown) => Object.assign(mine, { shortfall: shortfallOf(error), failedAt: Date.now() }),
    )
    .then(() => entity.wake());
  return mine.shortfall;
}

async function bakeEverywhere({ record: { ref, spec }, inbox }: KubernetesState): Promise<void> {
  const pools = poolsOf(spec).map((pool) => pool.spec);
  const { site, places } = await step('See which storages its nodes will use').placeMembers(ref, pools);
  const requests = pools.flatMap(({ template: node }, index) => {
    const template = templateOf(node);
    const linking = (places[index] ?? []).filter(({ storageType }) => LINKING_TYPES.includes(storageType));
    const request = template && {
      source: ref.source,
      site,
      connection: node.cluster.connection,
      image: template.image,
      node: { ref, spec: node },
    };
    return request
      ? linking.map((placement) => [digestOf([template, storageIdOf(placement)]), { ...request, placement }] as const)
      : [];
  });
  const outcomes = await Promise.allSettled(
    [...new Map(requests).values()].map((request) => askForTemplate(inbox, request)),
  );
  // Without a template, a node installs Kubernetes itself, and says so.
  for (const outcome of outcomes)
    if (outcome.status === 'rejected' && !failedFor(outcome.reason, 'PermissionDenied', 'HostOffline'))
      throw outcome.reason;
}

/** Call it when every node has the spec's, or when there is no node left. */
export async function removeOldTemplates({ record }: KubernetesState): Promise<void> {
  const { ref, spec, deletion } = record;
  const kept = deletion ? [] : distinct(templatesOf(spec));
  const old = record.templates.filter((one) => !kept.map(digestOf).includes(digestOf(one)));
  if (old.length === 0) return;
  const left = await step('Remove the templates that nothing uses')
    .removeTemplates(ref, spec.servers.spec.template.cluster.connection, old)
    .catch((error: unknown) => void explain(error));
  record.templates = [...kept, ...(left ?? old)];
}
