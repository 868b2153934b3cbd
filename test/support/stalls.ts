// A test that waits in vain fails with no more than a timeout. This prints what Temporal knew at that moment.
import type { Client } from '@temporalio/client';
import { afterEach } from 'vitest';

const QUIET_MS = 60_000;
const [MOST_WORKFLOWS, LAST_EVENTS] = [20, 30];

export function reportStallsOnFailure(temporal: () => { client: Client; output(): string }) {
  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail') return;
    const { client, output } = temporal();
    const stalls = [];
    for await (const { workflowId, startTime } of client.workflow.list({ query: 'ExecutionStatus = "Running"' })) {
      if (Date.now() - startTime > QUIET_MS) stalls.push(await stallOf(client.workflow.getHandle(workflowId)));
    }
    const shown = stalls.sort((a, b) => a.atRest - b.atRest).slice(0, MOST_WORKFLOWS);
    const reports = await Promise.all(shown.map(reportOf));
    console.error([`When "${task.name}" failed, at ${new Date().toISOString()}:`, ...reports, output()].join('\n\n'));
  });
}

/** A machine at rest matters too, since it may have missed a request. */
async function stallOf(handle) {
  const { memo, raw } = await handle.describe();
  const { phase, reason, message, operation, attempt } = memo?.status ?? {};
  const atRest = phase === 'Running' && !reason && !operation && !raw.pendingWorkflowTask;
  const pending = raw.pendingActivities.map(
    ({ activityType, attempt, lastFailure }) => `${activityType.name}, try ${attempt} ${lastFailure?.message ?? ''}`,
  );
  const state = JSON.stringify({ phase, reason, message, operation, attempt, pending });
  return { handle, atRest, state };
}

async function reportOf({ handle, state }) {
  const { events } = await handle.fetchHistory();
  return [`${handle.workflowId} ${state}`, ...events.slice(-LAST_EVENTS).map(lineOf)].join('\n');
}

function lineOf(event) {
  const kind = Object.keys(event).find((key) => key.endsWith('EventAttributes') && event[key]);
  const { signalName, failure } = event[kind];
  const time = new Date(Number(event.eventTime.seconds) * 1000).toISOString().slice(11, 19);
  const detail = signalName ?? failure?.message ?? event.userMetadata?.summary?.data ?? '';
  return `  ${time} ${kind.replace('EventAttributes', '')} ${detail}`;
}
