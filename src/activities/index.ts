import type { Client } from '@temporalio/client';
import type { SharedWorkflow } from '../core/signals.ts';
import { newVmUuid } from '../proxmox/vm/uuids.ts';
import { signalIfRunning, signalWithStart } from '../temporal/workflows.ts';
import { createChildActivities } from './children.ts';
import type { ActivityDependencies } from './dependencies.ts';
import { createDrainActivities } from './hosts/drain.ts';
import { createMaintenanceActivities } from './hosts/maintain.ts';
import { createSpreadActivities } from './hosts/spread.ts';
import { createProxmoxActivities } from './machine/proxmox.ts';
import { createPoolActivities } from './pool.ts';

/** The activities that every worker serves, whatever its source. */
export function createActivities(dependencies: ActivityDependencies): object {
  const { clients } = dependencies;
  return {
    ...createProxmoxActivities(dependencies),
    ...createPoolActivities(dependencies),
    ...createChildActivities(dependencies.temporal),
    ...createDrainActivities(dependencies.temporal, clients),
    ...createMaintenanceActivities(dependencies.temporal, clients),
    ...createSpreadActivities(dependencies, clients),
    ...createSignalActivities(dependencies.temporal, dependencies.source),
    ...identityActivities,
  };
}

export interface IdentityActivities {
  drawUuids: (count: number) => Promise<string[]>;
}

const identityActivities: IdentityActivities = {
  drawUuids: (count) => Promise.resolve(Array.from({ length: count }, newVmUuid)),
};

export interface SignalActivities {
  /** Workflows cannot do this themselves. */
  signalWithStart(workflow: SharedWorkflow, signal: string, argument: unknown): Promise<void>;
  /** False if it is not. As a local activity it costs the server half of what a workflow's own signal does. */
  signalIfRunning(workflowId: string, signal: string, argument: unknown): Promise<boolean>;
}

const createSignalActivities = (temporal: Client, source: string): SignalActivities => ({
  signalWithStart: signalWithStart.bind(null, temporal, source),
  signalIfRunning: signalIfRunning.bind(null, temporal),
});
