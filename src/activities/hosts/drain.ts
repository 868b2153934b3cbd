// What a drain does to machines and pools, and its looks at the host.
import type { Client } from '@temporalio/client';
import type { DrainInput, DrainOutcome, HostAccess, HostRef, Occupants } from '../../core/hosts.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import type { MachineStatus } from '../../core/machine/status.ts';
import { ordinalOf } from '../../core/pool/names.ts';
import type { PoolStatus } from '../../core/pool/record.ts';
import { POOL_SIGNALS, type ReplaceMembers } from '../../core/pool/spec.ts';
import type { Explained } from '../../core/reasons.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../proxmox/client/index.ts';
import { findMigrating, readOccupants } from '../../proxmox/hosts/occupants.ts';
import { requireCluster } from '../../proxmox/vm/locate.ts';
import { listMachines, listMachinesAround, listMachinesOn, lookAtMachine } from '../../temporal/machines.ts';
import { signalIfRunning } from '../../temporal/workflows.ts';
import { withReasons } from '../edge.ts';
import { CALLED_OFF, isAtRest, isCordoned, moveMachine, readVerdict, until } from './requests.ts';

export type DrainActivities = ReturnType<typeof createDrainActivities>;

const NAME_IS_HELD: Explained = {
  reason: 'HostOffline',
  message:
    'It can be replaced only once its VM can be deleted. Bring the host back, or remove it from the Proxmox cluster.',
};

/** After that it is taken to have been lifted. */
const CORDON_WITHIN_MS = 10_000;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The type is derived from this table.
export const createDrainActivities = (temporal: Client, clients: ProxmoxClients) =>
  withReasons({
    lookAtHost: lookAtHost.bind(null, temporal, clients),
    moveMachine: moveMachine.bind(null, temporal),
    askToReplace: askToReplace.bind(null, temporal),
    awaitReplaced: awaitReplaced.bind(null, temporal),
  });

/** With `settled`, the migrations that are under way end first, since any of them may lead here. */
async function lookAtHost(
  temporal: Client,
  clients: ProxmoxClients,
  on: HostAccess,
  { settled }: { settled: boolean },
): Promise<Occupants> {
  await until(() => isCordoned(temporal, on), Boolean, CORDON_WITHIN_MS);
  if (!on.connection) {
    const machines = await listMachinesOn(temporal, on);
    const listed = machines.map(({ ref }) => ({ machine: ref, isDown: false, takesRequests: true }));
    return { machines: listed, otherGuests: [], holders: [] };
  }
  const api = await clients.connect(on.connection);
  await requireCluster(api, on);
  if (settled) await awaitMigrations(temporal, api, on);
  const { machines, ...others } = await readOccupants(api, on, await listMachinesAround(temporal, on.host));
  return { machines: machines.map((one) => ({ ...one, machine: one.machine.ref })), ...others };
}

async function awaitMigrations(temporal: Client, api: ProxmoxApi, { clusterId }: HostRef): Promise<void> {
  const machines = (await listMachines(temporal)).filter(({ vm }) => vm?.clusterId === clusterId);
  for (const { workflowId, status } of machines.filter(({ status }) => status.operation === 'migrate')) {
    const isOver = (now?: MachineStatus): boolean => !now || isAtRest(now) || now.attempt > status.attempt + 1;
    await until(async () => (await lookAtMachine(temporal, workflowId))?.status, isOver);
  }
  const vmids = new Set(await findMigrating(api, new Set(machines.map(({ status }) => status.vmid))));
  if (vmids.size > 0) await until(() => findMigrating(api, vmids), isEmpty);
}

const isEmpty = (list: unknown[]): boolean => list.length === 0;

const statusOf = async (temporal: Client, ref: ObjectRef): Promise<MachineStatus | undefined> =>
  (await lookAtMachine(temporal, workflowIdOf('machine', ref)))?.status;

async function askToReplace(
  temporal: Client,
  input: DrainInput,
  ref: ObjectRef,
  requestId: string,
): Promise<DrainOutcome> {
  const { pool, host, reason } = (await statusOf(temporal, ref)) ?? {};
  if (!pool || !host) return { ref, action: 'gone' };
  if (host !== input.host) return { ref, action: 'moved', to: host };
  if (!(await isCordoned(temporal, input))) return { ref, action: 'stays', ...CALLED_OFF };
  if (reason === 'HostOffline' && ordinalOf(pool, ref.name)) return { ref, action: 'stays', ...NAME_IS_HELD };
  const id = workflowIdOf('pool', { ...ref, name: pool });
  const request: ReplaceMembers = {
    members: [ref.name],
    unprotect: input.unprotect,
    deleteLocalData: input.deleteLocalData,
    withLocalData: input.withLocalData?.flatMap((id) => (id === workflowIdOf('machine', ref) ? ref.name : [])),
  };
  await signalIfRunning(temporal, id, POOL_SIGNALS.replace.name, request, { requestId });
  const { verdict } = await until(
    () => readVerdict(temporal, id, requestId),
    ({ status, verdict }) => !status || (!!verdict && verdict.state !== 'received'),
  );
  return verdict?.why ? notReplaced(ref, pool, verdict.why.message) : { ref, action: 'replacing', pool };
}

async function awaitReplaced(temporal: Client, { host }: HostRef, ref: ObjectRef, pool: string): Promise<DrainOutcome> {
  const look = async (): Promise<DrainOutcome | undefined> => {
    const poolId = workflowIdOf('pool', { ...ref, name: pool });
    const [{ status }, member] = await Promise.all([
      readVerdict<PoolStatus>(temporal, poolId),
      statusOf(temporal, ref),
    ]);
    // On an offline host its deletion cannot end. An ordinal member's successor has its name, and waits for that.
    const isStranded = member?.phase === 'Deleting' && member.reason === 'HostOffline';
    if (isStranded && ordinalOf(pool, ref.name)) return { ref, action: 'stays', ...NAME_IS_HELD };
    if (member?.host !== host || isStranded) return { ref, action: 'replaced', pool };
    return status && status.phase !== 'Halted'
      ? undefined
      : notReplaced(ref, pool, status?.message ?? 'Its workflow has ended.');
  };
  return (await until(look, Boolean)) as DrainOutcome;
}

const notReplaced = (ref: ObjectRef, pool: string, why: string): DrainOutcome => ({
  ...{ ref, action: 'stays', reason: 'CannotMigrate' },
  message: `It cannot move, and pool ${pool} does not go on to replace it. ${why}`,
});
