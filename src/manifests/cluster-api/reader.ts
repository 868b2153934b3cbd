import type { ClusterSpec, MachineSpec } from '../../core/machine/spec.ts';
import type { PoolSpec } from '../../core/pool/spec.ts';
import type { Entry, Reader } from '../index.ts';
import { parseKubernetes, readKubernetes, type KubernetesEntry } from '../kubernetes/reader.ts';
import { KUBERNETES_CLUSTER } from '../kubernetes/schema.ts';
import type { ManifestObject } from '../objects.ts';
import { isMapping } from '../shape.ts';
import type { NamedCluster } from './cluster.ts';
import { FileClusters } from './file-clusters.ts';
import { FileIpPools } from './file-ip-pools.ts';
import { readMachines } from './file-machines.ts';
import { checkMetadata } from './file-metadata.ts';
import { readPools } from './file-pools.ts';
import {
  CLUSTER,
  CONFIG_MAP,
  IP_POOL_KINDS,
  MACHINE,
  MACHINE_DEPLOYMENT,
  PROXMOX_CLUSTER,
  PROXMOX_MACHINE,
  PROXMOX_MACHINE_TEMPLATE,
} from './kinds.ts';
import { readProxmoxMachine } from './machine.ts';
import { staticAddressesOf } from './pins.ts';

interface ClusterApiManifests {
  clusters: Entry<ClusterSpec>[];
  clustersToRemember: NamedCluster[];
  machines: Entry<MachineSpec>[];
  pools: Entry<PoolSpec>[];
  kubernetes: KubernetesEntry[];
}

const PAUSABLE = [CLUSTER, MACHINE, MACHINE_DEPLOYMENT, PROXMOX_CLUSTER, PROXMOX_MACHINE];
const PAUSED = 'cluster.x-k8s.io/paused';

export const clusterApi: Reader<ClusterApiManifests> = {
  kinds: [...PAUSABLE, PROXMOX_MACHINE_TEMPLATE, CONFIG_MAP, ...IP_POOL_KINDS, KUBERNETES_CLUSTER],
  read(context) {
    if (context.purpose === 'apply') PAUSABLE.flatMap((kind) => context.objects.all(kind)).forEach(refusePause);
    const clusters = new FileClusters(context);
    const declared = new Map(
      context.objects.all(PROXMOX_MACHINE).map((one) => [one, readProxmoxMachine(one, context.localFiles)]),
    );
    const given = parseKubernetes(context);
    const reserved = [
      ...[...declared.values()].flatMap((one) => (one ? staticAddressesOf(one) : [])),
      ...clusters.entries().flatMap(({ spec }) => spec.controlPlaneHost ?? []),
      ...given.map((one) => one.given.network.api),
    ];
    const ipPools = new FileIpPools(context.objects, reserved);
    const kubernetes = readKubernetes(given, context, clusters, reserved);
    const machines = readMachines(declared, context, clusters, ipPools);
    const pools = readPools(context, clusters, ipPools);
    ipPools.noteUnused();
    checkMetadata(context, clusters);
    return { clusters: clusters.entries(), clustersToRemember: clusters.toRemember(), machines, pools, kubernetes };
  },
};

function refusePause({ kind, name, value, annotations, report }: ManifestObject): void {
  const cure = kind === MACHINE_DEPLOYMENT.kind ? `and run \`slipway pause pool/${name}\`` : 'or leave the object out';
  const message = `asks for a pause, and a file is acted on at once. Remove it, ${cure}.`;
  if (isMapping(value.spec) && value.spec.paused) report.at('spec', 'paused').problem(message);
  if (PAUSED in annotations) report.at('metadata', 'annotations', PAUSED).problem(message);
}
