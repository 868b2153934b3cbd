// What a KubernetesCluster asks of its pools at each stage of its life.
import { resolve } from '../image.ts';
import type { MachineSpec } from '../machine/spec.ts';
import { ordinalName } from '../pool/names.ts';
import type { WantedPool } from '../pool/owner.ts';
import type { PoolSpec } from '../pool/spec.ts';
import { recipeOf } from './node.ts';
import type { KubernetesRecord, Template } from './record.ts';
import { poolsOf, takesPods, withServerTaint, type KubernetesSpec, type NamedPool } from './spec.ts';

/** A pool that is held keeps what it has, and is not started. */
export type Held = 'none' | 'servers' | 'workers' | 'all';

export function wantedPools(cluster: KubernetesRecord, held: Held): WantedPool[] {
  const { spec, life, firstNumbers } = cluster;
  const isHeld = (which: Held): boolean => held === which || held === 'all';
  const numbered = ({ name, spec }: NamedPool): PoolSpec => ({ ...spec, firstNumber: firstNumbers[name] });
  const hasWorkers = spec.workers.some((pool) => takesPods(pool.spec, countsOf(cluster, [pool]).replicas));
  const servers = withServerTaint(numbered(spec.servers), hasWorkers);
  return [
    {
      name: spec.servers.name,
      spec: isHeld('servers') ? undefined : life?.is === 'founding' ? alone(servers) : servers,
    },
    ...spec.workers.map((pool) => ({ name: pool.name, spec: isHeld('workers') ? undefined : numbered(pool) })),
  ];
}

/** There is no API to ask yet, and a founder's successor is built only once the founder is gone. */
const alone = (spec: PoolSpec): PoolSpec => ({
  ...{ ...spec, replicas: 1, maxSurge: 0, maxUnavailable: 1 },
  ...{ kubeconfig: undefined, requireKubeconfig: undefined, role: undefined, healAfterSeconds: undefined },
});

/** Every server so far is given up, and the next one is the founder. */
export function beginFounding(cluster: KubernetesRecord, backup?: string): void {
  const { name } = cluster.spec.servers;
  const first = (cluster.lastNumbers[name] ?? 0) + 1;
  cluster.firstNumbers[name] = first;
  Object.assign(cluster, {
    running: undefined,
    addons: undefined,
    autoscaler: undefined,
    cleared: cluster.spec.version,
  });
  cluster.undertaking = backup ? 'Restoring' : 'Creating';
  cluster.life = { is: 'founding', founder: ordinalName(name, first), backup };
}

/** Takes in what the pools have reported. A pool that is started again counts on from where it ended. */
export function learnFromPools(cluster: KubernetesRecord): void {
  const { pools, lastNumbers, firstNumbers, life, spec } = cluster;
  for (const [name, { status }] of Object.entries(pools))
    lastNumbers[name] = Math.max(lastNumbers[name] ?? 0, status?.lastNumber ?? 0);
  for (const { name } of spec.workers)
    if (!pools[name] && lastNumbers[name]) firstNumbers[name] = lastNumbers[name] + 1;
  const { name } = spec.servers;
  const { lastNumber = 0, counted } = pools[name]?.status ?? {};
  if (life?.is === 'founding' && counted === 1 && lastNumber >= (firstNumbers[name] ?? 0))
    life.founder = ordinalName(name, lastNumber);
}

/** A pool that has been scaled says so itself. */
export function countsOf(
  { pools, life }: KubernetesRecord,
  named: NamedPool[],
): { replicas: number; available: number } {
  const counts = { replicas: 0, available: 0 };
  for (const { name, spec } of named) {
    const { status, spec: applied } = pools[name] ?? {};
    counts.replicas += status && applied?.replicas === spec.replicas ? status.replicas : spec.replicas;
    counts.available += life?.is === 'founded' ? (status?.available ?? 0) : 0;
  }
  return counts;
}

export function templateOf(spec: MachineSpec): Template | undefined {
  const image = resolve(spec);
  return image && 'url' in image && spec.vm.kubeadm ? { image, recipe: recipeOf(spec.vm.kubeadm) } : undefined;
}

export const templatesOf = (spec: KubernetesSpec): Template[] =>
  poolsOf(spec).flatMap((pool) => templateOf(pool.spec.template) ?? []);
