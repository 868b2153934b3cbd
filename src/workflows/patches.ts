// Guards the changes to workflows since earlier releases.
import { patched } from '@temporalio/workflow';

/**
 * Call it in a run's first task. Later, `patched` can wrongly answer false: a worker that loads a run for a query may
 * take a signal that has just arrived for a part of the replay. Once it has answered true, that answer stays.
 */
export function markRelease(): void {
  patched('release-0.2.0');
  patchedIn030();
}

/** Whether this run has a change of 0.2.0. Only a run that 0.1.0 began lacks it, for as far as 0.1.0 took that run. */
export const patchedIn020 = (change: string): boolean => patched('release-0.2.0') || patched(change);

/** Whether this run has the changes of 0.3.0. An older run gains them where its recorded history ends. */
export const patchedIn030 = (): boolean => patched('release-0.3.0');
