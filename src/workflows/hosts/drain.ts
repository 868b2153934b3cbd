// Cordons a host, and empties it of Slipway's machines.
import { uuid4, workflowInfo } from '@temporalio/workflow';
import { drainIdOf, drainInputSchema, type DrainInput, type DrainOutcome } from '../../core/hosts.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { inNamespace } from '../../core/markdown.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { checkStart } from '../entity/run.ts';
import { recordEnd, recordEvent } from '../events/record.ts';
import { runState } from '../events/run-state.ts';
import { setCordon } from './cordons.ts';
import { showingMoves, type Titles } from './details.ts';
import { emptyHost, endIfReset, failIfAnyStay, step, type Outcomes } from './moves.ts';

export async function drain(input: DrainInput): Promise<DrainOutcome[]> {
  checkStart(input, drainInputSchema, () =>
    workflowInfo().workflowId === drainIdOf(input) ? undefined : '`slipway drain` starts a drain.',
  );
  refuseOtherSignals('To call it off, cancel it, or uncordon the host.');
  endIfReset();

  const subject = { kind: 'host', name: input.host } as const;
  if (!input.hasCordoned) recordEvent(subject, { event: 'Asked', message: 'To drain it.' }, runState().starter);
  return recordEnd(subject, 'Drain', () =>
    showingMoves(titlesOf(input), (outcomes) => cordonAndEmpty(input, outcomes)),
  );
}

function titlesOf({ host, cluster }: DrainInput): Titles {
  const target = cluster ? `${host} --cluster ${cluster.name}` : host;
  const ifEnded = `No further migration begins, and ${host} stays cordoned. Run \`slipway drain ${target}\` to go on, or \`slipway uncordon ${target}\`.`;
  return {
    running: `Draining ${host}`,
    done: `Drained ${host}`,
    ifEnded: inNamespace(ifEnded, cluster?.namespace ?? 'default'),
  };
}

async function cordonAndEmpty(input: DrainInput, outcomes: Outcomes): Promise<void> {
  if (!input.hasCordoned) await setCordon(input, true);
  await emptyHost(input, outcomes);
  await Promise.all(
    outcomes.all.filter((one) => mayReplace(one, input)).map((one) => replace(input, one.ref, outcomes)),
  );
  failIfAnyStay(outcomes.all, `on ${input.host}`);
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
