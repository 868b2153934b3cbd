// Carries out the migrations that restore the spread of a site's machines.
import { workflowInfo } from '@temporalio/workflow';
import { rebalanceIdOf, rebalanceInputSchema, type DrainOutcome, type RebalanceInput } from '../../core/hosts.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { checkStart } from '../entity/run.ts';
import { showDetails } from '../entity/visibility.ts';
import { recordEnd } from '../events/record.ts';
import { failIfAnyStay, inTurns, keepOutcomes, moveTo, Outcomes } from './moves.ts';

export async function rebalance(input: RebalanceInput): Promise<DrainOutcome[]> {
  checkStart(input, rebalanceInputSchema, () =>
    workflowInfo().workflowId === rebalanceIdOf(input.site) ? undefined : '`slipway rebalance` starts this.',
  );
  refuseOtherSignals('To call it off, cancel it.');
  const outcomes = new Outcomes((all) => {
    keepOutcomes(all);
    showDetails(`${all.length} of ${input.moves.length} migrations have ended.`);
  });

  return recordEnd({ kind: 'rebalance', name: input.site }, 'Rebalance', async () => {
    await inTurns(input.moves, async (move) => outcomes.note(await moveTo(move)));
    failIfAnyStay(outcomes.all, 'where they are');
    return outcomes.all;
  });
}
