import type { ClusterSpec, MachineSpec } from '../../model/machine-spec.ts';
import type { PoolSpec } from '../../model/pool.ts';
import type { ManifestObject } from '../objects.ts';
import type { Entry, Reader } from '../reader.ts';
import { isMapping } from '../shape.ts';
import type { NamedCluster } from './cluster.ts';
import { FileClusters } from './file-clusters.ts';
import { readMachines } from './file-machines.ts';
import { readPools } from './file-pools.ts';
import {
  CLUSTER,
  CONFIG_MAP,
  MACHINE,
  MACHINE_DEPLOYMENT,
  PROXMOX_CLUSTER,
  PROXMOX_MACHINE,
  PROXMOX_MACHINE_TEMPLATE,
} from './kinds.ts';

interface ClusterApiManifests {
  clusters: Entry<ClusterSpec>[];
  clustersToRemember: NamedCluster[];
  machines: Entry<MachineSpec>[];
  pools: Entry<PoolSpec>[];
}

const PAUSABLE = [CLUSTER, MACHINE, MACHINE_DEPLOYMENT, PROXMOX_CLUSTER, PROXMOX_MACHINE];
const PAUSED = 'cluster.x-k8s.io/paused';

export const clusterApi: Reader<ClusterApiManifests> = {
  kinds: [...PAUSABLE, PROXMOX_MACHINE_TEMPLATE, CONFIG_MAP],
  read(context) {
    if (context.purpose === 'apply') PAUSABLE.flatMap((kind) => context.objects.all(kind)).forEach(refusePause);
    const clusters = new FileClusters(context);
    return {
      clusters: clusters.entries(),
      clustersToRemember: clusters.toRemember(),
      machines: readMachines(context, clusters),
      pools: readPools(context, clusters),
    };
  },
};

function refusePause({ value, annotations, report }: ManifestObject): void {
  const message = 'asks for a pause, and a file is acted on at once. Remove it, or leave the object out.';
  if (isMapping(value.spec) && value.spec.paused) report.at('spec', 'paused').problem(message);
  if (PAUSED in annotations) report.at('metadata', 'annotations', PAUSED).problem(message);
}
