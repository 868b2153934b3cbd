// Holds the cordoned hosts of one site in its memo, for as long as there are any.
import { condition, upsertMemo, workflowInfo } from '@temporalio/workflow';
import { CORDON_SIGNAL, CORDONS_MEMO, cordonsOf, type HostRef } from '../../core/hosts.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import { nothing } from '../../core/schema.ts';
import { onSignal, refuseOtherSignals } from '../entity/messages.ts';
import { checkStart, continueWith, unlessShared } from '../entity/run.ts';
import { showDetails } from '../entity/visibility.ts';
import { recordEvent } from '../events/record.ts';
import { runState } from '../events/run-state.ts';
import { signals } from '../shared-requests.ts';

const CORDONED = { event: 'Cordoned', message: 'It takes no new machine.' };
const UNCORDONED = { event: 'Uncordoned', message: 'It takes machines again.' };

export async function cordons(carried?: string[]): Promise<void> {
  checkStart(carried, nothing, () => unlessShared('cordons'));
  let hosts = carried ?? [];
  onSignal(CORDON_SIGNAL, ({ host, cordoned }) => {
    if (hosts.includes(host) !== cordoned)
      recordEvent({ kind: 'host', name: host }, cordoned ? CORDONED : UNCORDONED, runState().sender);
    hosts = [...hosts.filter((other) => other !== host), ...(cordoned ? [host] : [])].sort();
    upsertMemo({ [CORDONS_MEMO]: hosts });
    show(hosts);
  });
  show(hosts);
  refuseOtherSignals('It takes `cordon`.');
  await condition(() => hosts.length === 0 || workflowInfo().continueAsNewSuggested);
  if (hosts.length > 0) await continueWith(hosts);
}

const show = (hosts: string[]): void =>
  showDetails(
    `**Cordoned:** ${escapeMarkdown(hosts.join(', ') || 'none')}\n\n` +
      '*Only if this workflow is Canceled or Terminated:* They take machines again. `slipway cordon HOST` cordons one anew.',
  );

export const setCordon = ({ site, host }: HostRef, cordoned: boolean): Promise<void> =>
  signals.signalWithStart(cordonsOf(site), CORDON_SIGNAL.name, { host, cordoned });
