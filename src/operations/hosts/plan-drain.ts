// What a drain would do. It only reads.
import type { HostAccess, OtherGuest } from '../../core/hosts.ts';
import { workflowIdOf } from '../../core/ids.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import { isProtected } from '../../core/machine/spec.ts';
import type { ListedMachine } from '../../core/machine/status.ts';
import { holdersOfLocalData } from '../../core/pool/consent.ts';
import type { Explained } from '../../core/reasons.ts';
import type { ProxmoxClients } from '../../proxmox/client/index.ts';
import { readPoolsOf } from '../../temporal/pools.ts';
import { readVms, type DoomedVm } from '../doomed.ts';
import type { Session } from '../session.ts';
import { whySuccessorFails } from '../successor.ts';
import { forecastMoves } from './forecast.ts';

export interface DrainPlan {
  host: string;
  cluster: string;
  machines: PlannedMove[];
  /** Other people's, as far as the token sees them. They are left as they are. */
  otherGuests: OtherGuest[];
  /** The VMs that keep volumes which no machine has. They are left too. */
  holders: OtherGuest[];
}

export interface PlannedMove {
  workflowId: string;
  namespace: string;
  name: string;
  vmid: number | null;
  action: 'move' | 'replace' | 'stay';
  /** A forecast, since each is placed again when its turn comes. */
  to?: string;
  /** Why it cannot move. */
  why?: Explained;
  /** Its VM does not run, so it may stay while the host is worked on. */
  isDown: boolean;
  /** It is replaced, unless it turns out to move after all. */
  replaceable: boolean;
  /** Set for one that is replaceable: what that would destroy. */
  vm?: DoomedVm;
}

interface Wishes {
  replace?: boolean;
  unprotect?: boolean;
  deleteLocalData?: boolean;
}

export async function planDrain(
  session: Session,
  clients: ProxmoxClients,
  cluster: string,
  on: Required<HostAccess>,
  wishes: Wishes,
): Promise<DrainPlan> {
  const { forecasts, ...others } = await forecastMoves(session, clients, on, { cluster });
  // Another reason would meet its successor too, or may pass.
  const tied = forecasts.filter(({ why }) => why?.reason === 'CannotMigrate' || why?.reason === 'HostOffline');
  const withLocalData = await findLocalData(session, wishes.replace ? tied.map(({ machine }) => machine) : []);
  const machines: PlannedMove[] = [];
  for (const forecast of forecasts) {
    const { machine, record, to, why, isDown } = forecast;
    const { workflowId, ref, status } = machine;
    const objection = tied.includes(forecast)
      ? (whyNotReplaced(record, withLocalData.has(workflowId), wishes) ??
        (await whySuccessorFails(session, clients, record, record.spec, [on.host])))
      : '';
    const replaceable = objection === undefined;
    const cause = why && objection ? { ...why, message: `${why.message} ${objection}` } : why;
    const action = !why ? 'move' : replaceable ? 'replace' : 'stay';
    const { namespace, name } = ref;
    machines.push({ workflowId, namespace, name, vmid: status.vmid, action, to, why: cause, isDown, replaceable });
  }
  const mayGo = forecasts.filter((_, index) => machines[index]?.replaceable).map(({ machine }) => machine);
  const { vms } = mayGo.length > 0 ? await readVms(session, mayGo) : {};
  for (const machine of machines) {
    machine.vm = vms?.get(machine.workflowId);
    if (machine.vm && withLocalData.has(machine.workflowId)) machine.vm.hasLocalData = true;
  }
  return { host: on.host, cluster, machines, ...others };
}

/** The workflow ids of the members of these machines' pools whose Nodes hold the only copy of a volume. */
async function findLocalData(session: Session, machines: ListedMachine[]): Promise<Set<string>> {
  const pools = await readPoolsOf(await session.temporal(), machines);
  return new Set(
    pools.flatMap(({ pool }) => holdersOfLocalData(pool).map((name) => workflowIdOf('machine', { ...pool.ref, name }))),
  );
}

/** Empty if there is nothing to say. */
function whyNotReplaced(
  { owner, spec, status }: MachineRecord,
  hasLocalData: boolean,
  { replace, unprotect, deleteLocalData }: Wishes,
): string | undefined {
  if (!owner?.pool || !status.built || status.phase === 'Deleting') return '';
  if (!replace) return 'With --replace, its pool would build another elsewhere.';
  if (status.stoppedOnRequest) return 'It was stopped on request, so it is not replaced.';
  if (hasLocalData && !deleteLocalData)
    return 'Its Node holds the only copy of a PersistentVolume, so it is not replaced without --delete-local-data.';
  return isProtected(spec) && !unprotect ? 'It is protected, so it is not replaced without --unprotect.' : undefined;
}
