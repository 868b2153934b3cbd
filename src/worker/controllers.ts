import { createClusterApiActivities } from '../activities/cluster-api/index.ts';
import type { ActivityDependencies } from '../activities/dependencies.ts';
import { createGardenerActivities } from '../activities/gardener/index.ts';
import { createManagedOSActivities } from '../activities/managed-os.ts';
import type { KubeClient } from '../clients/kubernetes/index.ts';
import { ProxmoxClients } from '../clients/proxmox/index.ts';
import { clusterApiController } from '../controllers/cluster-api.ts';
import type { Controller } from '../controllers/controller.ts';
import { gardenerController } from '../controllers/gardener.ts';
import { managedOSController } from '../controllers/managed-os.ts';

/** What a management cluster's activities get besides the usual. */
export interface ClusterDependencies extends ActivityDependencies {
  kube: KubeClient;
  /** From `--namespace`. */
  namespace?: string;
  /** From `--watch-filter`. */
  watchFilter?: string;
}

export interface ControllerEntry {
  controller: Controller;
  /** Served beside `createActivities`. */
  activities: (dependencies: ClusterDependencies) => object;
}

/** What `--controllers` may name. Only a worker with that flag loads this file. */
export const CONTROLLERS: Record<string, ControllerEntry> = {
  'cluster-api': {
    controller: clusterApiController,
    activities: ({ kube, secrets, watchFilter }) =>
      createClusterApiActivities({
        ...{ kube, watchFilter, proxmox: new ProxmoxClients(secrets) },
        sharedSecretNamespaces: process.env.SLIPWAY_SHARED_SECRET_NAMESPACES?.match(/[^\s,]+/g) ?? [],
      }),
  },
  gardener: { controller: gardenerController, activities: createGardenerActivities },
  'managed-os': {
    controller: managedOSController,
    activities: ({ kube }) =>
      createManagedOSActivities({ kube, elementalRegistry: process.env.SLIPWAY_ELEMENTAL_REGISTRY }),
  },
};
