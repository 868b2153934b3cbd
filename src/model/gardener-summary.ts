// What a Gardener Worker of any type was planned as, for its status and for `describe`.

/** An entry of `status.providerStatus.machineImages`. Each type has its own further fields. */
export interface WorkerImage {
  name: string;
  version: string;
  [field: string]: unknown;
}

/** An entry of `status.machineDeployments`. */
export interface DeploymentBounds {
  name: string;
  minimum: number;
  maximum: number;
  priority?: number;
}

/** A MachineDeployment, or one of our own pools. */
export interface DeploymentSummary extends DeploymentBounds {
  pool: string;
  zones: string[];
  /** A new one replaces every node. */
  revision: string;
}

/** What a Worker was last planned as. */
export interface PlanSummary {
  images: WorkerImage[];
  deployments: DeploymentSummary[];
  notes: string[];
}
