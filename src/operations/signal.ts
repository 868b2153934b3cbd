import { WorkflowNotFoundError } from '@temporalio/client';
import type { MachineSignals } from '../model/machine.ts';
import type { PoolSignals } from '../model/pool.ts';
import type { Session } from './session.ts';

/** False if the workflow has ended since it was looked at. */
export async function signal(
  session: Session,
  { workflowId }: { workflowId: string },
  name: keyof MachineSignals | keyof PoolSignals | 'connection' | 'origin',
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
