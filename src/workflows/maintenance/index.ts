// Takes hosts one at a time: empties each, has it worked on, and puts its machines back. It destroys nothing.
import { CancellationScope, isCancellation, workflowInfo } from '@temporalio/workflow';
import {
  cancelCommandOf,
  hostsLeft,
  maintenanceIdOf,
  maintenanceSchema,
  type Maintenance,
} from '../../core/maintenance/protocol.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import { someOf } from '../../core/words.ts';
import { checkStart, continueWith, isLongRun } from '../entity/run.ts';
import { showDetails } from '../entity/visibility.ts';
import { explain } from '../failures.ts';
import { awaitSafeToTake, beginTurn, vacate } from './before.ts';
import { awaitHostBack, isDown, noteGuestsLeftOff, putBack, returnDisplaced } from './after.ts';
import { Progress } from './progress.ts';
import { awaitPerson, awaitReboot, reboot, runCommand } from './work.ts';

export async function maintain(record: Maintenance): Promise<void> {
  checkStart(record, maintenanceSchema, () =>
    workflowInfo().workflowId === maintenanceIdOf(record.site) ? undefined : '`slipway maintain` starts this.',
  );
  const progress = new Progress(record);
  try {
    for (const host of hostsLeft(record)) {
      if (isLongRun()) await continueWith(record);
      await maintainHost(progress, host);
    }
    await returnDisplaced(progress);
  } catch (error) {
    if (isCancellation(error)) await CancellationScope.nonCancellable(() => callOff(progress));
    else showDetails(`**Failed.** ${escapeMarkdown(explain(error).message)}`, record.namespace);
    throw error;
  }
  progress.show('Done', { reason: null, message: `Maintained ${someOf(record.done, 10)}.` });
}

async function maintainHost(progress: Progress, host: string): Promise<void> {
  const { record } = progress;
  await awaitSafeToTake(progress, host);
  const turn = await beginTurn(progress, host);
  await vacate(progress, turn);

  if (record.commandQueue) await runCommand(progress, turn, record.commandQueue);
  else if (!record.reboot) await awaitPerson(progress, turn);
  const stoppedGuests = record.reboot ? await reboot(progress, turn) : [];

  await awaitHostBack(progress, turn);
  await noteGuestsLeftOff(progress, turn, stoppedGuests);
  await putBack(progress, turn);
  record.done.push(host);
}

/** The host whose turn it is gets its machines back, unless it is down. */
async function callOff(progress: Progress): Promise<void> {
  const { turn, done, hosts } = progress.record;
  const ending = (message: string): void => progress.show('Cancelled', { reason: null, message });
  if (turn?.reboot) await awaitReboot(progress, turn, turn.reboot);
  if (turn && (await isDown(progress, turn)))
    return ending(
      `${turn.host} is down, so it stays cordoned. Once it is back, \`${cancelCommandOf(progress.record)}\` gives it its machines again.`,
    );
  if (turn) await putBack(progress, turn, { isCalledOff: true });
  ending(`It was called off, with ${done.length} of ${hosts.length} hosts done.`);
}
