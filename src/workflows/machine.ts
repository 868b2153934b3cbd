// Lives as long as the machine. It holds the record and runs one attempt at a time; the attempts know Proxmox.
import { condition, makeContinueAsNewFunc, workflowInfo } from '@temporalio/workflow';
import type { MachineInput, MachineRecord } from '../model/machine.ts';
import { runChild } from './machine/attempts.ts';
import { ejectSeed, readAddresses } from './machine/guest.ts';
import { listen } from './machine/signals.ts';
import { MachineState } from './machine/state.ts';

export async function machine(input: MachineInput | MachineRecord): Promise<void> {
  const state = new MachineState(input);
  listen(state);

  while (!state.gone) {
    state.considerOffer();
    const work = state.nextWork;
    if (work !== 'delete' && work !== 'provision') state.show();
    if (work === 'forget') state.gone = true;
    else if (work === 'delete' || work === 'provision') await runChild(state, work);
    else if (work === 'ejectSeed') await ejectSeed(state);
    else if (work === 'readAddresses') await readAddresses(state);
    else if (!workflowInfo().continueAsNewSuggested) await idle(state);
    else if (state.reports.idle)
      return makeContinueAsNewFunc<typeof machine>({ memo: workflowInfo().memo })(state.record);
    else await state.reports.flush();
  }
  state.show();
  await state.reports.flush();
}

async function idle(state: MachineState): Promise<void> {
  const { wakeAt, revision } = state;
  const stirred = (): boolean => state.revision !== revision || workflowInfo().continueAsNewSuggested;
  await (wakeAt === undefined ? condition(stirred) : condition(stirred, Math.max(wakeAt - Date.now(), 1)));
}
