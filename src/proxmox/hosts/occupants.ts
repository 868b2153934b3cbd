// What is on a host, by Proxmox's word. A machine's own status may lag behind a migration.
import type { HostRef, Occupants } from '../../core/hosts.ts';
import { isTakenOver } from '../../core/installation.ts';
import { objectionToOperation } from '../../core/machine/operations.ts';
import type { ListedMachine } from '../../core/machine/status.ts';
import { ignoring } from '../client/errors.ts';
import { containersOn } from '../client/hosts.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { HostGuestEntry } from '../client/replies.ts';
import { mayBeHolder } from '../volumes/marks.ts';

/** `machines` are those of every cluster. */
export async function readOccupants(
  api: ProxmoxApi,
  { clusterId, host }: HostRef,
  machines: ListedMachine[],
): Promise<Occupants<ListedMachine>> {
  const [guests, live] = await Promise.all([api.guests(), liveGuestsOn(api, host).catch(ignoring('HostOffline'))]);
  const hostsByVmid = new Map([...guests, ...(live ?? []).map(({ vmid }) => ({ vmid, node: host }))].map(hostOfGuest));
  const isDown = (vmid: number | null): boolean =>
    !!live && !live.some((guest) => guest.vmid === vmid && guest.status !== 'stopped');
  const hasVm = ({ vm, status }: ListedMachine): boolean =>
    vm?.clusterId === clusterId && !!status.providerID && status.reason !== 'VmMissing' && !isTakenOver(status);
  const hostOf = (machine: ListedMachine): string | null =>
    (hasVm(machine) && hostsByVmid.get(machine.status.vmid ?? 0)) || machine.status.host;

  // One that has yet to learn its cluster's identity may be this one's.
  const ours = machines.filter((one) => (one.vm?.clusterId ?? clusterId) === clusterId && hostOf(one) === host);
  ours.sort((a, b) => a.ref.name.localeCompare(b.ref.name, 'en', { numeric: true }));
  const claimed = new Set(ours.filter(hasVm).map(({ status }) => status.vmid));
  const unclaimed = (live ?? guests.filter(({ node }) => node === host))
    .filter(({ vmid, template }) => !template && !claimed.has(vmid))
    .map(({ vmid, name }) => ({ vmid, name, isDown: isDown(vmid) }))
    .sort((a, b) => a.vmid - b.vmid);
  const holders = unclaimed.filter((guest) => mayBeHolder(guest) && (guest.isDown || !live));
  return {
    // One that is being built is about to run.
    machines: ours.map((machine) => ({
      machine,
      isDown: isDown(machine.status.vmid) && !isUnderWay(machine),
      takesRequests: !objectionToOperation(machine.status),
    })),
    otherGuests: unclaimed.filter((guest) => !holders.includes(guest)),
    holders,
  };
}

const hostOfGuest = ({ vmid, node }: { vmid: number; node: string }): [number, string] => [vmid, node];

const isUnderWay = ({ status: { phase, operation } }: ListedMachine): boolean =>
  ['Pending', 'Scheduling', 'Provisioning'].includes(phase) || (!!operation && operation !== 'stop');

const liveGuestsOn = async (api: ProxmoxApi, host: string): Promise<HostGuestEntry[]> =>
  (await Promise.all([api.vmsOn(host), containersOn(api, host)])).flat();

/** Of these VMs, those that Proxmox is migrating now, whoever has asked for that. A lock alone may be a dead task's. */
export async function findMigrating(api: ProxmoxApi, vmids: Set<number | null>): Promise<number[]> {
  const locked = (await api.guests()).filter(({ vmid, lock }) => lock === 'migrate' && vmids.has(vmid));
  if (locked.length === 0) return [];
  const lists = (await api.onlineHosts()).map((host) =>
    api.tasks.active(host, { typefilter: 'qmigrate' }).catch(ignoring('HostOffline')),
  );
  const tasks = (await Promise.all(lists)).flatMap((list) => list ?? []);
  return locked.map(({ vmid }) => vmid).filter((vmid) => tasks.some(({ id }) => id === String(vmid)));
}
