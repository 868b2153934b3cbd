import type { Client } from '@temporalio/client';
import { msToTs, optionalTsToMs } from '@temporalio/common';

const RETENTION_MS = 30 * 24 * 60 * 60_000;

/** The dev server keeps a closed workflow for one day. A longer time that the owner has set stays. */
export async function keepClosedWorkflows({ workflowService, options: { namespace } }: Client): Promise<void> {
  const { config } = await workflowService.describeNamespace({ namespace });
  if ((optionalTsToMs(config?.workflowExecutionRetentionTtl) ?? 0) >= RETENTION_MS) return;
  await workflowService.updateNamespace({ namespace, config: { workflowExecutionRetentionTtl: msToTs(RETENTION_MS) } });
}
