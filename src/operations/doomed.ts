// What a person is shown before anything is destroyed: each VM, with its disks as Proxmox has them now.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Connection } from '../core/connection.ts';
import { uuidOfProviderId, workflowIdOf } from '../core/ids.ts';
import { isTakenOver } from '../core/installation.ts';
import type { FieldChange } from '../core/machine/field-changes.ts';
import type { VmSpec } from '../core/machine/spec.ts';
import type { ListedMachine, MachineStatus } from '../core/machine/status.ts';
import { volumeNameOf } from '../core/machine/volumes.ts';
import { getOrAdd } from '../core/maps.ts';
import type { PoolStatus } from '../core/pool/record.ts';
import { explained, type Explained } from '../core/reasons.ts';
import type { Secret } from '../manifests/secrets.ts';
import type { ProxmoxClients } from '../proxmox/client/index.ts';
import type { OwnDisk } from '../proxmox/vm/destroy.ts';
import { listMachines, lookAtMachine, specOf } from '../temporal/machines.ts';
import { readInstallation } from '../temporal/records.ts';
import { CONCURRENCY } from '../temporal/workflows.ts';
import { InputError } from './errors.ts';
import { KINDS } from './kinds/index.ts';
import type { Item } from './kinds/kind.ts';
import { list } from './lookup.ts';
import type { Session } from './session.ts';

/** A machine, a pool or a Worker whose VMs would be destroyed. */
export type DoomedObject = Item & {
  cluster?: string;
  /** Set for a member that a rollout or a scale-down takes. */
  why?: string;
  /** The changes of its pool's template that it does not take in place. */
  changes?: FieldChange[];
};

export type Doomed = DoomedObject & {
  vms: DoomedVm[];
  /** Set if another installation has taken a VM of it, which then stays and is not among `vms`. */
  takenOver?: string;
};

export interface DoomedVm {
  /** The machine's. */
  name: string;
  host: string;
  vmid: number;
  /** Those that are destroyed with it. */
  disks: OwnDisk[];
  /** The names of its volumes, which are kept. Unset if it has none. */
  volumes?: string[];
  /** Its Node holds the only copy of a PersistentVolume. */
  hasLocalData?: boolean;
  /** Why Proxmox could not be asked. The disks are then those of the manifest. */
  unread?: string;
}

export type Confirm = (items: Doomed[]) => Promise<boolean>;

/** How long the question waits for Proxmox, in milliseconds. */
const PATIENCE = { least: 15_000, perVm: 20 };

/** `secrets` win over the stored ones. */
export async function withVms(session: Session, objects: DoomedObject[], secrets: Secret[] = []): Promise<Doomed[]> {
  const machines = await machinesOf(session, objects);
  const { vms, taken } = await readVms(session, machines.flat(), secrets);
  return objects.map((object, index) => {
    const ids = (machines[index] ?? []).map(({ workflowId }) => workflowId);
    const takenOver = ids.map((id) => taken.get(id)).find(Boolean);
    return { ...object, vms: ids.flatMap((id) => vms.get(id) ?? []), ...(takenOver && { takenOver }) };
  });
}

/** For a request that replaces or thins out VMs. Their machines notice a takeover only some seconds later. */
export function requireOwnVms(doomed: Doomed[]): void {
  const taken = doomed.find(({ takenOver }) => takenOver);
  if (taken) throw new InputError(`Nothing was changed. ${taken.takenOver}`);
}

async function machinesOf(session: Session, objects: DoomedObject[]): Promise<ListedMachine[][]> {
  const temporal = await session.temporal();
  const all = objects.some(({ kind }) => kind !== 'machine') ? await listMachines(temporal) : [];
  all.sort((a, b) => a.ref.name.localeCompare(b.ref.name, 'en', { numeric: true }));
  return pLimit(CONCURRENCY).map(objects, async (object) => {
    if (object.kind === 'machine') {
      // The VM that the question is about, which a pool can know before the member's own memo does.
      const { host, vmid, providerID } = object as Item<MachineStatus>;
      const machine = await lookAtMachine(temporal, object.workflowId);
      if (!machine) return [];
      const status = machine.status.providerID ? machine.status : { ...machine.status, host, vmid, providerID };
      return [{ ...machine, status }];
    }
    const pools = (object.kind === 'pool' ? [object] : await poolsOf(session, object)).map((one) => one.workflowId);
    return all.filter(
      ({ ref, status: { pool } }) => pool && pools.includes(workflowIdOf('pool', { ...ref, name: pool })),
    );
  });
}

async function poolsOf(session: Session, { source, namespace, workflowId }: Item): Promise<Item[]> {
  const pools = (await list(session, KINDS.pools, { source, namespace })) as Item<PoolStatus>[];
  return pools.filter(({ owner }) => owner === workflowId);
}

/** By workflow id. `taken` says which VMs another installation has. A machine that has no VM yet is in neither. */
export async function readVms(
  session: Session,
  machines: ListedMachine[],
  secrets: Secret[] = [],
): Promise<{ vms: Map<string, DoomedVm>; taken: Map<string, string> }> {
  // Loaded only here, because the HTTP client is slow to import.
  const [{ withProxmox }, { readOwnDisks }, { requireNoSuccessor }] = await Promise.all([
    import('./proxmox.ts'),
    import('../proxmox/vm/destroy.ts'),
    import('../proxmox/vm/copies.ts'),
  ]);
  const temporal = await session.temporal();
  const installation = await readInstallation(temporal);
  const connections = new Map<string, Promise<Connection>>();
  const silence: Explained = { reason: 'ProxmoxUnreachable', message: 'Proxmox did not answer in time.' };
  const overdue = sleep(PATIENCE.least + PATIENCE.perVm * machines.length, silence, { ref: false });

  async function disksOf(clients: ProxmoxClients, machine: ListedMachine, vm: DoomedVm): Promise<OwnDisk[]> {
    const key = machine.connection ?? machine.workflowId;
    const connection = getOrAdd(connections, key, async () => (await specOf(temporal, machine)).cluster.connection);
    const uuid = uuidOfProviderId(machine.status.providerID ?? '');
    const claim = { uuid, clusterId: machine.vm?.clusterId, placement: vm, stage: 'seen' as const };
    const api = await clients.connect(await connection);
    // So that a VM which names another installation is known as such.
    api.installation = installation;
    const disks = await readOwnDisks(api, claim);
    // A VM that is gone has none.
    if (disks.length === 0) await requireNoSuccessor(api, machine, await api.freshGuests());
    return disks;
  }

  const [vms, taken] = [new Map<string, DoomedVm>(), new Map<string, string>()];
  await withProxmox(session, secrets, (clients) =>
    pLimit(CONCURRENCY).map(machines, async (machine) => {
      const { host, vmid, providerID } = machine.status;
      if (isTakenOver(machine.status)) return void taken.set(machine.workflowId, machine.status.message ?? '');
      if (!host || !vmid || !providerID) return;
      const vm: DoomedVm = { name: machine.ref.name, host, vmid, disks: [] };
      const found = await Promise.race([disksOf(clients, machine, vm).catch(explained), overdue]);
      if (Array.isArray(found)) return void vms.set(machine.workflowId, { ...vm, ...sortDisks(vm.name, found) });
      if (isTakenOver(found)) return void taken.set(machine.workflowId, found.message);
      const disks = declaredDisks((await specOf(temporal, machine)).vm);
      vms.set(machine.workflowId, { ...vm, ...sortDisks(vm.name, disks), unread: found.message });
    }),
  );
  return { vms, taken };
}

export function sortDisks(machine: string, all: OwnDisk[]): Pick<DoomedVm, 'disks' | 'volumes'> {
  const volumes = all.flatMap(({ volume: name }) => (name ? volumeNameOf({ machine, name }) : []));
  return { disks: all.filter(({ volume }) => !volume), ...(volumes.length > 0 && { volumes }) };
}

const declaredDisks = ({ hardware: { disk, extraDisks } }: VmSpec): OwnDisk[] => [
  { drive: 'disk', size: disk },
  ...extraDisks.map(({ size, storage, name }, index) => ({
    drive: `extraDisks[${index}]`,
    size,
    storage,
    ...(name && { volume: name }),
  })),
];
