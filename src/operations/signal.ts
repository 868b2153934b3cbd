import { WorkflowNotFoundError } from '@temporalio/client';
import type { Session } from './session.ts';

/** False if the workflow has ended since it was looked at. */
export async function signal(
  session: Session,
  { workflowId }: { workflowId: string },
  name: 'apply' | 'retry' | 'delete' | 'scale' | 'connection',
  ...args: unknown[]
): Promise<boolean> {
  const client = await session.temporal();
  try {
    await client.workflow.getHandle(workflowId).signal(name, ...args);
    return true;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    throw error;
  }
}
