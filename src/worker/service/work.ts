// Whether the embedded service has anything to do, or to watch.
import type { Client } from '@temporalio/client';
import { HEALS_MEMO, SEARCH_ATTRIBUTES } from '../../core/memo.ts';

/** Phases in which a machine, pool, worker, OS image or maintenance has work ahead of it that needs no person. */
const BUSY_PHASES = [
  'Pending',
  'Scheduling',
  'Provisioning',
  'Scaling',
  'Rolling',
  'Processing',
  'Deleting',
  'Maintaining',
];

/** A Kubernetes cluster always has: its backups, and its healing. */
const BUSY_TYPES = ['kubernetesCluster', 'rebalance', 'webhook'];

const listOf = (words: string[]): string => words.map((word) => `'${word}'`).join(', ');

/** With a webhook, someone expects to be told if any machine fails. */
export async function hasWork(client: Client, hasWebhook: boolean): Promise<boolean> {
  const busy =
    "ExecutionStatus = 'Running' AND (WorkflowId STARTS_WITH 'attempt/' OR WorkflowId STARTS_WITH 'sweep/' OR " +
    `WorkflowType IN (${listOf([...BUSY_TYPES, ...(hasWebhook ? ['machine'] : [])])}) OR ` +
    `${SEARCH_ATTRIBUTES.phase} IN (${listOf(BUSY_PHASES)}))`;
  if ((await client.workflow.count(busy)).count > 0) return true;
  for await (const { memo } of client.workflow.list({ query: "ExecutionStatus = 'Running' AND WorkflowType = 'pool'" }))
    if (memo?.[HEALS_MEMO]) return true;
  return false;
}
