// Carries out the migrations that restore the spread of a site's machines.
import { workflowInfo } from '@temporalio/workflow';
import { rebalanceIdOf, rebalanceInputSchema, type DrainOutcome, type RebalanceInput } from '../../core/hosts.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { checkStart } from '../entity/run.ts';
import { recordEnd } from '../events/record.ts';
import { showingMoves, type Titles } from './details.ts';
import { failIfAnyStay, moveTo } from './moves.ts';

const TITLES: Titles = {
  running: 'Rebalancing',
  done: 'Rebalanced',
  ifEnded: 'No further migration begins. To go on, run `slipway rebalance` again.',
};

export async function rebalance(input: RebalanceInput): Promise<DrainOutcome[]> {
  checkStart(input, rebalanceInputSchema, () =>
    workflowInfo().workflowId === rebalanceIdOf(input.site) ? undefined : '`slipway rebalance` starts this.',
  );
  refuseOtherSignals('To call it off, cancel it.');

  return recordEnd({ kind: 'rebalance', name: input.site }, 'Rebalance', () =>
    showingMoves(TITLES, async (outcomes) => {
      await outcomes.moveAll(input.moves, moveTo);
      failIfAnyStay(outcomes.all, 'where they are');
    }),
  );
}
