import { WorkflowFailedError, type Client } from '@temporalio/client';
import { randomUUID } from 'node:crypto';
import { FILE_SOURCE, taskQueueOf } from '../core/ids.ts';
import type { MachineRecord } from '../core/machine/record.ts';
import type { MovePlan } from '../core/machine/vm-plans.ts';
import { VERSION_MEMO } from '../core/memo.ts';
import { ReasonError, type Explained } from '../core/reasons.ts';
import type { SeedMove } from '../core/seed/move.ts';
import type { KeptSeeds } from '../core/seed/remake.ts';

const ANSWER_MS = 60_000;

/** For a plan. Throws what the migration would, if the VM must stay with its seed. */
export async function requireSeedCanMove(
  temporal: Client,
  kept: KeptSeeds | undefined,
  { ref: { source }, spec, claim }: MachineRecord,
  seed: MovePlan['seed'],
): Promise<void> {
  if (!seed || !claim || (source === FILE_SOURCE && kept?.has(claim))) return;
  const why = await temporal.workflow
    .execute<(move: SeedMove) => Promise<Explained | undefined>>('checkSeed', {
      workflowId: `seed-check/${source}/${randomUUID()}`,
      taskQueue: taskQueueOf(source),
      args: [{ spec, claim, drive: seed.drive }],
      memo: VERSION_MEMO,
      workflowExecutionTimeout: ANSWER_MS,
      staticSummary: `Asks whether the seed of VM ${claim.placement.vmid} can be made on another host`,
    })
    .catch((error: unknown): Explained => {
      if (!(error instanceof WorkflowFailedError)) throw error;
      const message = `No worker of the source ${source} has said whether its seed can move. Check that one runs, and try again.`;
      return { reason: 'OutcomeUnknown', message };
    });
  if (why) throw new ReasonError(why.reason, why.message);
}
