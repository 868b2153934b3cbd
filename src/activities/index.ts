import type { ActivityDependencies } from './dependencies.ts';

/** The activities that every worker serves, whatever its source. */
export function createActivities(_dependencies: ActivityDependencies): object {
  return {};
}
