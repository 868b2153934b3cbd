import { workflowInfo } from '@temporalio/workflow';
import { patchedIn020 } from './patches.ts';

/**
 * A signal that arrives during a continue-as-new makes the worker replay the whole run. At the length that the server
 * suggests, a busy worker cannot do that within a workflow task's 10 s, and tries again while every machine waits.
 */
const MOST_EVENTS = 1000;

/** Whether a workflow that many others signal is to continue as new. */
export function isLongRun(): boolean {
  const { continueAsNewSuggested, historyLength } = workflowInfo();
  return continueAsNewSuggested || (historyLength > MOST_EVENTS && patchedIn020('short-runs'));
}
