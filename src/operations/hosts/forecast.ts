// What would become of the machines on a host that is emptied, by the same functions that their attempts use.
import pLimit from 'p-limit';
import type { Connection } from '../../core/connection.ts';
import type { HostAccess, Occupants } from '../../core/hosts.ts';
import { whyItCannotMove } from '../../core/machine/operations.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import type { ListedMachine } from '../../core/machine/status.ts';
import { explained, type Explained } from '../../core/reasons.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../proxmox/client/index.ts';
import { readOccupants } from '../../proxmox/hosts/occupants.ts';
import { placeMachines } from '../../proxmox/hosts/place.ts';
import type { Departure } from '../../proxmox/hosts/spread.ts';
import { planMove } from '../../proxmox/vm/migrate.ts';
import { listMachinesAround } from '../../temporal/machines.ts';
import { readCordons } from '../../temporal/records.ts';
import { requireSeedCanMove } from '../../temporal/seeds.ts';
import { CONCURRENCY } from '../../temporal/workflows.ts';
import { recordOf } from '../lookup.ts';
import type { Session } from '../session.ts';

/** It has either `to` or `why`. */
export interface Forecast {
  machine: ListedMachine;
  record: MachineRecord;
  isDown: boolean;
  to?: string;
  why?: Explained;
}

interface Circumstances {
  /** The name by which machines know the host's cluster until they have seen its identity. */
  cluster: string;
  /** A host whose cordon will have been lifted by then. */
  reopened?: string;
}

/** It only reads. */
export async function forecastMoves(
  session: Session,
  clients: ProxmoxClients,
  on: Required<HostAccess>,
  { cluster, reopened }: Circumstances,
): Promise<{ forecasts: Forecast[] } & Omit<Occupants, 'machines'>> {
  const [api, temporal] = await Promise.all([clients.connect(on.connection), session.temporal()]);
  const listed = (await listMachinesAround(temporal, on.host)).filter(
    ({ vm, status }) => vm || status.cluster === cluster,
  );
  const { machines, ...others } = await readOccupants(api, on, listed);
  const examined = await pLimit(CONCURRENCY).map(machines, async (one) => ({
    ...one,
    ...(await examine(session, api, one.machine, on)),
  }));

  const requests = examined.flatMap(({ request }) => request ?? []);
  const cordons = (await readCordons(temporal, on.site)).filter((host) => host !== reopened);
  const responses = await placeMachines(clients, {}, requests, { cordonsOf: () => Promise.resolve(cordons) });
  const forecasts = examined.map(({ request, ...one }): Forecast => {
    const response = request && responses[requests.indexOf(request)];
    if (response?.kind === 'refused') return { ...one, why: { reason: response.reason, message: response.message } };
    return response?.kind === 'granted' ? { ...one, to: response.reservation.placement.host } : one;
  });
  return { forecasts: forecasts.filter(({ to, why }) => to ?? why), ...others };
}

/** What the machine would ask of the scheduler to leave `from`, or why it cannot leave. */
export async function examine(
  session: Session,
  api: ProxmoxApi,
  machine: ListedMachine,
  { host: from, connection }: { host: string; connection: Connection },
): Promise<Departure & { record: MachineRecord }> {
  const { ref, workflowId } = machine;
  const own = (await recordOf(session, { kind: 'machine', name: ref.name, workflowId })) as MachineRecord;
  // Another source's credentials are not in this home.
  const record = { ...own, spec: { ...own.spec, cluster: { ...own.spec.cluster, connection } } };
  const why = whyItCannotMove(machine);
  if (why || !record.claim) return { record, why };
  try {
    const plan = await planMove(api, record.claim, { ...record, from });
    await requireSeedCanMove(await session.temporal(), session.seeds, own, plan?.seed);
    return { record, request: plan?.request };
  } catch (error) {
    return { record, why: explained(error) };
  }
}
