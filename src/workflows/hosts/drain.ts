// Cordons a host, and empties it of Slipway's machines.
import { uuid4, workflowInfo } from '@temporalio/workflow';
import { drainIdOf, drainInputSchema, type DrainInput, type DrainOutcome } from '../../core/hosts.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { checkStart } from '../entity/run.ts';
import { escapeMarkdown, showDetails } from '../entity/visibility.ts';
import { recordEnd, recordEvent } from '../events/record.ts';
import { runState } from '../events/run-state.ts';
import { setCordon } from './cordons.ts';
import { emptyHost, endIfReset, failIfAnyStay, keepOutcomes, Outcomes, step } from './moves.ts';

export async function drain(input: DrainInput): Promise<DrainOutcome[]> {
  checkStart(input, drainInputSchema, () =>
    workflowInfo().workflowId === drainIdOf(input) ? undefined : '`slipway drain` starts a drain.',
  );
  refuseOtherSignals('To call it off, cancel it, or uncordon the host.');
  const outcomes = new Outcomes((all) => show(input.host, all));
  endIfReset();

  const subject = { kind: 'host', name: input.host } as const;
  if (!input.hasCordoned) recordEvent(subject, { event: 'Asked', message: 'To drain it.' }, runState().starter);
  return recordEnd(subject, 'Drain', () => cordonAndEmpty(input, outcomes));
}

async function cordonAndEmpty(input: DrainInput, outcomes: Outcomes): Promise<DrainOutcome[]> {
  if (!input.hasCordoned) await setCordon(input, true);
  await emptyHost(input, outcomes);
  await Promise.all(
    outcomes.all.filter((one) => mayReplace(one, input)).map((one) => replace(input, one.ref, outcomes)),
  );
  failIfAnyStay(outcomes.all, `on ${input.host}`);
  return outcomes.all;
}

/** Not for a lack of room, which its successor would meet too, nor for what may pass. */
const mayReplace = (outcome: DrainOutcome, { replace = [] }: DrainInput): boolean =>
  outcome.action === 'stays' &&
  ['CannotMigrate', 'HostOffline'].includes(outcome.reason) &&
  replace.includes(workflowIdOf('machine', outcome.ref));

async function replace(input: DrainInput, ref: ObjectRef, outcomes: Outcomes): Promise<void> {
  const asked = await step(`Have ${ref.name} replaced`).askToReplace(input, ref, uuid4());
  outcomes.note(asked);
  if (asked.action === 'replacing')
    outcomes.note(await step(`Wait until ${ref.name} is gone`).awaitReplaced(input, ref, asked.pool));
}

function show(host: string, outcomes: DrainOutcome[]): void {
  keepOutcomes(outcomes);
  const left = outcomes.filter(({ action }) => action === 'stays').length;
  showDetails(escapeMarkdown(`${outcomes.length - left} have left ${host} or are leaving, and ${left} stay.`));
}
