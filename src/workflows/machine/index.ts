// Lives as long as the machine. It holds the record and runs one attempt at a time; the attempts know Proxmox.
import { askerOf, CAUSES } from '../../core/events/requests.ts';
import { FILE_SOURCE } from '../../core/ids.ts';
import { failOvertaken } from '../../core/machine/operations.ts';
import { considerPendingSpec } from '../../core/machine/pending-spec.ts';
import {
  machineInputSchema,
  newMachineRecord,
  type MachineInput,
  type MachineRecord,
} from '../../core/machine/record.ts';
import { machineAfterReset } from '../../core/machine/reset.ts';
import { runEntity, type EntityDefinition, type Next } from '../entity/entity.ts';
import { unlessChildOf, wasStartedByHand } from '../entity/run.ts';
import { changing } from '../operations/change.ts';
import { deletion } from '../operations/delete.ts';
import { migrating } from '../operations/migrate.ts';
import { powering } from '../operations/power.ts';
import { provisioning } from '../operations/provision.ts';
import { replacing } from '../operations/replace.ts';
import { runChild } from './attempts.ts';
import { catchUp } from './catch-up.ts';
import { readAddresses, retag, ejectSeed } from './guest.ts';
import { listen } from './signals.ts';
import { MachineState } from './state.ts';

/** The most urgent first. */
const ATTEMPT_KINDS = [deletion, replacing, provisioning, changing, powering, migrating];

const MACHINE: EntityDefinition<MachineInput, MachineRecord> = {
  kind: 'machine',
  input: machineInputSchema,
  // An owner may have deleted it since, and takes it back by itself otherwise.
  checkStarter: ({ owner }) => owner && unlessChildOf(owner.workflowId),
  newRecord(input) {
    const record = newMachineRecord(input, Date.now());
    if (input.ref.source === FILE_SOURCE && wasStartedByHand()) record.status.awaitsApply = true;
    return record;
  },
  afterReset: (record) => machineAfterReset(record, Date.now()),
  begin(entity) {
    const state = new MachineState(entity, ATTEMPT_KINDS);
    listen(state);
    return () => round(state);
  },
};

export const machine = (input: MachineInput | MachineRecord): Promise<void> => runEntity(MACHINE, input);

async function round(state: MachineState): Promise<Next> {
  if (state.record.pendingSpec?.adopt) await catchUp(state);
  state.recordEvents(askerOf(state.record, ['apply']));
  considerPendingSpec(state.record);
  failOvertaken(state.record);
  state.entity.acknowledge();
  const work = state.nextWork;
  const asker = typeof work === 'object' ? askerOf(state.record, CAUSES[work.name]) : undefined;
  if (typeof work === 'object') await runChild(state, work);
  else if (work === 'forget') state.gone = true;
  else state.show();
  state.recordEvents(asker);

  if (state.gone) {
    state.show();
    return 'gone';
  }
  if (work === 'retag') await retag(state);
  else if (work === 'ejectSeed') await ejectSeed(state);
  else if (work === 'readAddresses') await readAddresses(state);
  return work ? 'again' : { restMs: state.wakeAt === undefined ? undefined : state.wakeAt - Date.now() };
}
