import type { ActivityDependencies } from '../activities/dependencies.ts';
import type { KubeClient } from '../clients/kubernetes/index.ts';
import type { Controller } from '../controllers/controller.ts';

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
  // One line each, such as: name: { controller: nameController, activities: createNameActivities },
};
