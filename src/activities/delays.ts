import { activityInfo } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { DELAY_SIGNAL, type Delay } from '../core/delay.ts';
import { signalIfRunning } from '../temporal/workflows.ts';

/** What passes sooner is not worth a place in the workflow's history. */
const LASTS_MS = 2_000;

/** For an activity that polls. The function that it returns tells the activity's workflow of each new reason to wait. */
export function delayReporter(temporal: Client): (delay: Delay | undefined) => Promise<void> {
  const { workflowExecution, attempt } = activityInfo();
  let seen: { reason?: string; since: number } = { since: Date.now() };
  let told = attempt > 1 ? 'whatever the last attempt told' : undefined;
  return async (delay) => {
    if (delay?.reason !== seen.reason) seen = { reason: delay?.reason, since: Date.now() };
    if (seen.reason === told || Date.now() - seen.since < LASTS_MS) return;
    await signalIfRunning(temporal, workflowExecution?.workflowId ?? '', DELAY_SIGNAL.name, delay ?? null);
    told = seen.reason;
  };
}
