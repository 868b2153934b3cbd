import type { ActivityDependencies } from './dependencies.ts';
import { createDrainActivities } from './drain.ts';
import { createPoolActivities } from './pool/index.ts';
import { createProxmoxActivities } from './proxmox.ts';
import { createSignalActivities } from './signals.ts';

/** The activities that every worker serves, whatever its source. */
export function createActivities(dependencies: ActivityDependencies): object {
  return {
    ...createProxmoxActivities(dependencies),
    ...createPoolActivities(dependencies),
    ...createDrainActivities(dependencies.temporal, dependencies.source),
    ...createSignalActivities(dependencies.temporal, dependencies.source),
  };
}
