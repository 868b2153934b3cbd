// A KubernetesCluster's `controlPlane` and `pools`, as the pools that it owns.
import type { IpPool } from '../../core/addresses/leases.ts';
import { resolve } from '../../core/image.ts';
import { keysOf, SERVER_COUNTS, type Kubeadm } from '../../core/kubernetes/node.ts';
import { missingFromCatalogue } from '../../core/machine/spec-change.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import type { PoolSpec, Zone } from '../../core/pool/spec.ts';
import { GiB, parseSize } from '../../core/sizes.ts';
import { readDuration } from '../cluster-api/annotations.ts';
import { readCloudConfig, storeCloudConfig } from '../cluster-api/cloud-config.ts';
import type { Cluster } from '../cluster-api/cluster.ts';
import { usableZones } from '../cluster-api/file-pools.ts';
import { readImage } from '../cluster-api/image.ts';
import { assembleMachine, readDeclaredMachine, refuseVolumes, USE_PERSISTENT_VOLUMES } from '../cluster-api/machine.ts';
import { refusePinsInPool } from '../cluster-api/pins.ts';
import type { ReadContext } from '../index.ts';
import type { ManifestObject } from '../objects.ts';
import type { Report } from '../problems.ts';
import { compact } from '../shape.ts';
import { LABEL_KEY, NO_KEY, type GivenAutoscaling, type GivenCluster, type GivenNodes } from './schema.ts';

const DEBIAN = { url: 'https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2' };

/** What all the pools of one cluster have in common. */
export interface Common {
  object: ManifestObject;
  given: GivenCluster;
  cluster: Cluster;
  recipe: Omit<Kubeadm, 'joins'>;
  addresses?: IpPool;
  context: ReadContext;
}

export interface GivenPool {
  name: string;
  role: 'server' | 'worker';
  replicas: number;
  nodes: GivenNodes & GivenAutoscaling;
  report: Report;
}

export function readPool(pool: GivenPool, common: Common): PoolSpec | undefined {
  const { nodes, role, replicas, report } = pool;
  const { labels, taints, maxSurge, maxUnavailable, drainTimeout } = nodes;
  const { object, given, cluster, addresses } = common;
  const template = readMachine(pool, common);
  for (const key of Object.keys(labels)) if (!LABEL_KEY.test(key)) report.at('labels', key).problem(NO_KEY);
  taints.forEach(({ key, effect }, index) => {
    if (taints.findIndex((other) => other.key === key && other.effect === effect) < index)
      report.at('taints', index).problem('has the key and the effect of an earlier one. Remove one.');
  });
  if (parseInt(String(maxSurge)) === 0 && parseInt(String(maxUnavailable)) === 0)
    report.at('maxSurge').problem('allows no rollout, with maxUnavailable also 0. Raise one.');
  if (role === 'server' && !SERVER_COUNTS.includes(replicas))
    report.at('replicas').problem('must be 1, 3, 5 or 7, since an even number survives no more losses than one fewer.');
  if (role === 'server' && (maxSurge === 0 ? replicas === 1 : maxSurge !== 1))
    report.at('maxSurge').problem('must be 1, since servers join one at a time. With three or more, it may be 0.');
  const healAfterSeconds = readInterval(nodes.healAfter, report.at('healAfter'));
  const drainTimeoutSeconds = drainTimeout
    ? readDuration(drainTimeout, report.at('drainTimeout'))
    : cluster.annotations.drainTimeoutSeconds;
  const autoscaling = readAutoscaling(pool);
  const zones = readZones(pool) ?? cluster.annotations.zones ?? [];
  return (
    template &&
    compact({
      ...{
        replicas,
        template,
        maxSurge,
        maxUnavailable,
        minReadySeconds: 0,
        drainTimeoutSeconds: drainTimeoutSeconds ?? 0,
      },
      // A node keeps the gateway that it was built with.
      revision: addresses && `/${addresses.prefix} via ${addresses.gateway}`,
      zones: usableZones(zones, template, report.at('machine')),
      ...{ kubeconfig: { ...keysOf(object), key: 'kubeconfig' }, requireKubeconfig: true, naming: 'serial' as const },
      healAfterSeconds: healAfterSeconds || undefined,
      role: role === 'server' ? role : undefined,
      autoscaling,
      nodes: compact({
        labels,
        taints: taints.map(compact),
        awaitsPlugin: given.network.plugin === 'none' || undefined,
      }),
    })
  );
}

function readAutoscaling({ nodes, report }: GivenPool): PoolSpec['autoscaling'] {
  const { replicas, min, max } = nodes;
  if (min === undefined && max === undefined) return undefined;
  if (replicas !== undefined) report.at('replicas').problem('does not go with min and max. Remove it, or them.');
  if (min === undefined) return void report.at('min').problem('is required with max. Add it, such as 0.');
  if (max === undefined) return void report.at('max').problem('is required with min. Add it.');
  if (max < min) report.at('max').problem(`is less than min. Give ${min} or more.`);
  return { min, max };
}

/** In seconds, and zero for `never`. */
export function readInterval(text: string, report: Report): number {
  const seconds = text === 'never' ? 0 : readDuration(text, report);
  if (seconds === 0 && text !== 'never') report.problem('must be more than zero. Give a time such as 10m, or never.');
  return seconds ?? 0;
}

function readZones({ nodes, report }: GivenPool): Zone[] | undefined {
  const zones = nodes.zones && Object.entries(nodes.zones).map(([name, hosts]) => ({ name, hosts }));
  const hosts = zones?.flatMap((zone) => zone.hosts) ?? [];
  if (new Set(hosts).size < hosts.length) report.at('zones').problem('names a host twice. Give each host to one zone.');
  for (const { name } of zones ?? [])
    if (!LABEL_KEY.test(name) || name.includes('/')) report.at('zones', name).problem(NO_KEY);
  return zones;
}

function readMachine(pool: GivenPool, common: Common): MachineSpec | undefined {
  const { object, given, cluster, recipe, addresses, context } = common;
  const { namespace, name } = object;
  const [{ image: ownImage, ...machine }, report] = [pool.nodes.machine, pool.report.at('machine')];
  const imageAt = ownImage ? report.at('image') : object.report.at('spec', 'image');
  const { image, fileUrl } = readImage(
    ownImage ?? given.image ?? DEBIAN,
    { report: imageAt, building: imageAt },
    context.localFiles,
  );
  const declared = readDeclaredMachine({ ...machine, image: DEBIAN }, report);
  if (!declared || !image) return undefined;
  refusePinsInPool(declared, pool.name);
  refuseVolumes(declared, "a KubernetesCluster's nodes", USE_PERSISTENT_VOLUMES);
  checkHardware(declared.vm.hardware, pool.role, report.at('hardware'));
  if (Object.keys(declared.vm.network.ipConfig).some((field) => field !== 'routes'))
    report.at('network', 'ipConfig').problem("may hold only routes. The nodes' addresses come from spec.network.");

  const nameServers = given.network.nameServers ?? (addresses?.gateway ? [addresses.gateway] : []);
  const cloudConfig = readAdditions(pool, common);
  const spec = assembleMachine(
    { ...declared, imageFileUrl: fileUrl, vm: { ...declared.vm, image } },
    {
      namespace,
      cluster,
      annotations: {},
      group: pool.name,
      cloudInit: cloudConfig ? storeCloudConfig(cloudConfig, { namespace, name: pool.name }, context) : undefined,
    },
  );
  const missing = missingFromCatalogue(spec);
  // A template is known by its image's URL, so an entry of the catalogue is looked up now.
  const stock = 'name' in image ? resolve(spec) : image;
  if (!stock || 'template' in stock || 'volume' in stock)
    return void imageAt.problem(
      missing ??
        'must be a stock image that Kubernetes can be installed on. Give a url, a file, or a name and version.',
    );
  return compact({
    ...spec,
    cluster: { ...spec.cluster, controlPlaneHost: given.network.api },
    ipPools: addresses && [addresses],
    vm: compact({
      ...spec.vm,
      image: compact({ ...stock, cache: 'template' as const }),
      network: compact({ nameServer: nameServers.join(' '), ...spec.vm.network }),
      // After a power cut, a cluster must come back by itself.
      options: { onBoot: true, ...spec.vm.options },
      addressSources: addresses && [{ nic: 0, field: 'ip' as const, pool: addresses.name }],
      kubeadm: { ...recipe, joins: { namespace, name, role: pool.role } },
    }),
  });
}

/** The cluster's and the pool's together. Lists are joined, and otherwise the pool's wins. */
function readAdditions({ nodes, report }: GivenPool, { given, object }: Common): string | undefined {
  const [shared = {}, own = {}] = [given.cloudInit?.user, nodes.machine.cloudInit?.user] as (
    Record<string, unknown> | undefined
  )[];
  const at = object.report.at('spec', 'cloudInit');
  const ofCluster = readCloudConfig(given.cloudInit, at);
  if (!nodes.machine.cloudInit) return ofCluster;
  const joined = Object.entries(own).map(([key, value]) => [
    key,
    Array.isArray(value) && Array.isArray(shared[key]) ? [shared[key], value].flat() : value,
  ]);
  return readCloudConfig(
    { user: { ...shared, ...(Object.fromEntries(joined) as object) } },
    report.at('machine', 'cloudInit'),
  );
}

/** kubeadm refuses a smaller server, and the images alone fill a smaller disk. */
function checkHardware(
  { cpu, sockets, memory, disk }: MachineSpec['vm']['hardware'],
  role: GivenPool['role'],
  report: Report,
): void {
  const least = role === 'server' ? { cpus: 2, memory: 2048 } : { cpus: 1, memory: 1024 };
  const size = parseSize(disk);
  if (cpu * sockets < least.cpus) report.at('cpu').problem(`is too few for a ${role}. Give it ${least.cpus}.`);
  if (memory < least.memory)
    report.at('memory').problem(`is too little for a ${role}. Give it ${least.memory} MiB or more.`);
  if (size && (size.grow || size.bytes < 10 * GiB))
    report.at('disk').problem('must be a size of 10G or more, with no "+".');
}
