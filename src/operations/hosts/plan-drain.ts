// What a drain would do, by the same functions that its attempts use. It only reads.
import pLimit from 'p-limit';
import type { Connection } from '../../core/connection.ts';
import type { HostRef } from '../../core/hosts.ts';
import { workflowIdOf } from '../../core/ids.ts';
import { whyItCannotMove } from '../../core/machine/operations.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import { isProtected } from '../../core/machine/spec.ts';
import type { ListedMachine } from '../../core/machine/status.ts';
import { holdersOfLocalData } from '../../core/pool/consent.ts';
import type { PoolRecord } from '../../core/pool/record.ts';
import { explained, type Explained } from '../../core/reasons.ts';
import type { PlacementRequest } from '../../core/scheduler/protocol.ts';
import type { ProxmoxClients } from '../../proxmox/client/index.ts';
import { placeMachines } from '../../proxmox/hosts/place.ts';
import { planMove } from '../../proxmox/vm/migrate.ts';
import { listMachinesOn } from '../../temporal/machines.ts';
import { readCordons } from '../../temporal/records.ts';
import { requireSeedCanMove } from '../../temporal/seeds.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import { readVms, type DoomedVm } from '../doomed.ts';
import { KINDS } from '../kinds/index.ts';
import { look, recordOf } from '../lookup.ts';
import type { Session } from '../session.ts';
import { whySuccessorFails } from '../successor.ts';

export interface DrainPlan {
  host: string;
  cluster: string;
  machines: PlannedMove[];
  /** Other people's, as far as the token sees them. They are left as they are. */
  otherGuests: { vmid: number; name?: string }[];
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
  /** It is replaced if it turns out not to move. */
  replaceable: boolean;
  /** Set for one that is replaceable: what that would destroy. */
  vm?: DoomedVm;
}

interface Wishes {
  replace?: boolean;
  unprotect?: boolean;
  deleteLocalData?: boolean;
}

interface Examined {
  machine: ListedMachine;
  record: MachineRecord;
  request?: PlacementRequest;
  why?: Explained;
}

export async function planDrain(
  session: Session,
  clients: ProxmoxClients,
  { name: cluster, connection }: { name: string; connection: Connection },
  on: HostRef,
  wishes: Wishes,
): Promise<DrainPlan> {
  const [api, temporal] = await Promise.all([clients.connect(connection), session.temporal()]);
  const listed = await listMachinesOn(temporal, on);
  const ours = listed.filter(({ vm, status }) => vm || status.cluster === cluster);
  ours.sort((a, b) => a.ref.name.localeCompare(b.ref.name, 'en', { numeric: true }));

  const examined = await pLimit(CONCURRENCY).map(ours, async (machine): Promise<Examined> => {
    const { ref, workflowId } = machine;
    const known = (await recordOf(session, { kind: 'machine', name: ref.name, workflowId })) as MachineRecord;
    // Another source's credentials are not in this home.
    const record = { ...known, spec: { ...known.spec, cluster: { ...known.spec.cluster, connection } } };
    const why = whyItCannotMove(machine);
    if (why || !record.claim) return { machine, record, why };
    try {
      const plan = await planMove(api, record.claim, { ...record, from: on.host });
      await requireSeedCanMove(temporal, session.seeds, known, plan?.seed);
      return { machine, record, request: plan?.request };
    } catch (error) {
      return { machine, record, why: explained(error) };
    }
  });

  const requests = examined.flatMap(({ request }) => request ?? []);
  const responses = await placeMachines(clients, {}, requests, { cordonsOf: (site) => readCordons(temporal, site) });
  const withLocalData = await findLocalData(session, wishes.replace ? ours : []);
  const machines: PlannedMove[] = [];
  for (const one of examined.filter(({ request, why }) => request || why)) {
    const { machine, record, request } = one;
    const { workflowId, ref, status } = machine;
    const response = request && responses[requests.indexOf(request)];
    const why = response?.kind === 'refused' ? { reason: response.reason, message: response.message } : one.why;
    const to = response?.kind === 'granted' ? response.reservation.placement.host : undefined;
    const helps = !why || why.reason === 'CannotMigrate' || why.reason === 'HostOffline';
    const objection =
      whyNotReplaced(record, withLocalData.has(workflowId), wishes) ??
      (why && helps ? await whySuccessorFails(session, clients, record, record.spec, [on.host]) : undefined);
    const replaceable = helps && objection === undefined;
    const cause = why && helps && objection ? { ...why, message: `${why.message} ${objection}` } : why;
    const action = !why ? 'move' : replaceable ? 'replace' : 'stay';
    const { namespace, name } = ref;
    machines.push({ workflowId, namespace, name, vmid: status.vmid, action, to, why: cause, replaceable });
  }
  const mayGo = ours.filter(({ workflowId }) =>
    machines.some((one) => one.replaceable && one.workflowId === workflowId),
  );
  const { vms } = mayGo.length > 0 ? await readVms(session, mayGo) : {};
  for (const machine of machines) {
    machine.vm = vms?.get(machine.workflowId);
    if (machine.vm && withLocalData.has(machine.workflowId)) machine.vm.hasLocalData = true;
  }
  const isOthers = ({ vmid }: { vmid: number }): boolean => !ours.some(({ status }) => status.vmid === vmid);
  const guests = (await api.guests()).filter(({ node, template }) => node === on.host && !template).filter(isOthers);
  return { host: on.host, cluster, machines, otherGuests: guests.map(({ vmid, name }) => ({ vmid, name })) };
}

/** The workflow ids of the members of these machines' pools whose Nodes hold the only copy of a volume. */
async function findLocalData(session: Session, machines: ListedMachine[]): Promise<Set<string>> {
  const refs = machines.flatMap(({ ref, status: { pool } }) => (pool ? { ...ref, name: pool } : []));
  const pools = new Map(refs.map((ref) => [workflowIdOf('pool', ref), ref]));
  const holders = await pLimit(CONCURRENCY).map(pools.values(), async (ref) => {
    const { life, item } = await look(session, KINDS.pools, ref);
    const names = life === 'running' ? holdersOfLocalData((await recordOf(session, item)) as PoolRecord) : [];
    return names.map((name) => workflowIdOf('machine', { ...ref, name }));
  });
  return new Set(holders.flat());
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
