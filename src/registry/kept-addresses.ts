import type { Client } from '@temporalio/client';
import { parseWorkflowId, type ObjectRef } from '../model/ids.ts';
import { holds } from '../model/schemas/check.ts';
import { poolStatus } from '../model/schemas/state.ts';
import { STATUS_MEMO } from '../model/search-attributes.ts';

/** The addresses that ordinal pools keep, each with the member that it is for. */
export async function listKeptAddresses(temporal: Client): Promise<{ ref: ObjectRef; address: string }[]> {
  const kept: { ref: ObjectRef; address: string }[] = [];
  const query = "WorkflowType = 'pool' AND ExecutionStatus = 'Running'";
  for await (const { workflowId, memo } of temporal.workflow.list({ query, pageSize: 1000 })) {
    const [pool, status] = [parseWorkflowId(workflowId), memo?.[STATUS_MEMO]];
    if (!pool || !holds(poolStatus, status)) continue;
    for (const [name, addresses] of Object.entries(status.keptAddresses ?? {})) {
      kept.push(...addresses.map((address) => ({ ref: { ...pool, name }, address })));
    }
  }
  return kept;
}
