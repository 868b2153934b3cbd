// What the Temporal UI's buttons send.
import { defaultPayloadConverter, type Client } from '@temporalio/client';
import { randomUUID } from 'node:crypto';

const SIGNALS = 1;

/** Resets a run, by default the latest, to its first workflow task, or with `at: -1` to its last. */
export async function reset(client: Client, workflowId: string, { at = 0, signals = true, runId = undefined } = {}) {
  const { events } = await client.workflow.getHandle(workflowId, runId).fetchHistory();
  const newRun = await client.workflowService.resetWorkflowExecution({
    ...{ namespace: 'default', reason: 'test', requestId: randomUUID(), workflowExecution: { workflowId, runId } },
    workflowTaskFinishEventId: events.filter((event) => event.workflowTaskCompletedEventAttributes).at(at).eventId,
    resetReapplyExcludeTypes: signals ? [] : [SIGNALS],
  });
  return client.workflow.getHandle(workflowId, newRun.runId);
}

export async function startLikeThisOne(client: Client, workflowId: string, newId: string) {
  const { events } = await client.workflow.getHandle(workflowId).fetchHistory();
  const { workflowType, taskQueue, input } = events[0].workflowExecutionStartedEventAttributes;
  const args = (input?.payloads ?? []).map((payload) => defaultPayloadConverter.fromPayload(payload));
  return client.workflow.start(workflowType.name, { workflowId: newId, taskQueue: taskQueue.name, args });
}

/** The tab User Metadata. */
export const detailsOf = async (handle) => (await handle.query('__temporal_workflow_metadata')).currentDetails;

/** The same without its links, emphasis and escapes. */
export const pageOf = async (handle) =>
  (await detailsOf(handle)).replace(/\]\(\/namespaces[^)]*\)|(?<!\\)[[*]|\\(?=\W)/g, '');

/** The type and message of the failure that a workflow ends with. */
export const failureOf = (handle) =>
  handle.result().then(
    () => 'it completed',
    ({ cause }) => ({ type: cause.type, message: cause.message }),
  );
