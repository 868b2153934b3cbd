import type { ActivityDependencies } from './dependencies.ts';
import { createProxmoxActivities } from './proxmox/index.ts';
import { createSignalActivities } from './signals.ts';

/** The activities that every worker serves, whatever its source. */
export function createActivities(dependencies: ActivityDependencies): object {
  return {
    ...createProxmoxActivities(dependencies),
    ...createSignalActivities(dependencies.temporal, dependencies.source),
  };
}
