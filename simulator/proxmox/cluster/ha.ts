import type { HaState } from '../config.ts';
import { ApiError } from '../errors.ts';
import type { Cluster } from './cluster.ts';
import { isHaManaged, isRunning, type Guest } from './guest.ts';
import { relatedTo, selectHost, sidOf } from './ha-rules.ts';
import type { Host } from './host.ts';
import { migrateVm } from './migration.ts';
import { powerOff, startVm, stopVm } from './power.ts';
import { turnJobAround } from './replication.ts';
import type { Task } from './tasks.ts';
import { sleep } from './time.ts';

export function setHa(cluster: Cluster, guest: Guest, state: HaState): void {
  guest.ha = { options: {}, ...guest.ha, state };
  wakeHaManager(cluster, guest);
}

export const inErrorState = (guest: Guest): string =>
  `service '${sidOf(guest)}' in error state, must be disabled and fixed first`;

/** A task hands its request to `ha-manager`, whose complaint reaches only the log. */
export function refuseInTask(task: Task, command: string, complaint: string): never {
  task.print(complaint);
  throw new ApiError(`command 'ha-manager ${command}' failed: exit code 255`);
}

export function checkNotFailed(task: Task, guest: Guest, command: string): void {
  if (guest.ha?.failed) refuseInTask(task, command, inErrorState(guest));
}

/** On its next round the HA manager gives the guest the state that was asked for, on a host that its rules want. */
export function wakeHaManager(cluster: Cluster, guest: Guest): void {
  void sleep(cluster.seconds.ha).then(() => {
    if (guest.ha?.state === 'disabled') guest.ha.failed = false;
    if (guest.ha?.failed) return;
    const shouldRun = guest.ha?.state === 'started';
    if (shouldRun && isRunning(guest)) return failBack(cluster, guest);
    if (shouldRun) runAsHaManager(cluster, guest, 'qmstart', (task) => startOrFail(cluster, guest, task));
    else if (isRunning(guest)) runAsHaManager(cluster, guest, 'qmshutdown', (task) => stopVm(cluster, guest, task));
  });
}

/** A real manager first tries once more, and once on another host. */
async function startOrFail(cluster: Cluster, guest: Guest, task: Task): Promise<void> {
  const fail = (): void => void (guest.ha && (guest.ha.failed = !isRunning(guest)));
  await task.attempt(() => startVm(cluster, guest, task), String, fail);
  failBack(cluster, guest);
}

function failBack(cluster: Cluster, guest: Guest): void {
  const wanted = cluster.hosts.get(guest.node)?.maintenance ? undefined : selectHost(cluster, guest);
  if (wanted && wanted !== guest.node) migrateByHa(cluster, guest, wanted);
}

export function runAsHaManager(
  cluster: Cluster,
  guest: Guest,
  type: string,
  body: (task: Task) => Promise<void>,
): void {
  const { node, vmid } = guest;
  if (!isHaManaged(guest) || !cluster.quorate || !cluster.hosts.get(node)?.online) return;
  cluster.spawn({ node, type, id: String(vmid), user: 'root@pam' }, (task) =>
    cluster.lockVm({ node, vmid, task }, () => {
      cluster.vm(node, vmid);
      return body(task);
    }),
  );
}

/** On its next round the HA manager migrates the guest, and those that must run with it. If that fails, it stays. */
export function migrateByHa(cluster: Cluster, guest: Guest, target: string): void {
  void sleep(cluster.seconds.ha).then(() => {
    for (const one of [guest, ...relatedTo(cluster, guest, 'positive')].filter(({ node }) => node !== target)) {
      runAsHaManager(cluster, one, 'qmigrate', async (task) => {
        await migrateVm(cluster, one, task, { target, withLocalDisks: true });
        if (one.ha?.state === 'started') failBack(cluster, one);
      });
    }
  });
}

/** Recovery moves only the config, so a guest with a local ISO, or a local disk that has no replica there, does not start on its new host. */
export async function recover(cluster: Cluster, guest: Guest, target: string): Promise<void> {
  await powerOff(cluster, guest);
  const origin = guest.node;
  guest.node = target;
  turnJobAround(guest, origin);
  if (guest.ha) wakeHaManager(cluster, guest);
}

/** A host that stays away for `seconds.fence` loses its HA guests to the others. */
export async function fenceLater(cluster: Cluster, host: Host): Promise<void> {
  const absence = (host.absence = {});
  await sleep(cluster.seconds.fence);
  if (host.online || host.absence !== absence || cluster.closed) return;
  // Without quorum HA does nothing, but it has not forgotten.
  if (!cluster.quorate) return void fenceLater(cluster, host);
  for (const guest of cluster.guestsOn(host.name).filter(isHaManaged)) {
    const target = guest.ha?.state === 'disabled' ? undefined : selectHost(cluster, guest);
    if (target) await recover(cluster, guest, target);
  }
}

/** Only running HA guests leave a host in maintenance, and they return when it ends. */
export function setMaintenance(cluster: Cluster, host: Host, maintenance: boolean): void {
  host.maintenance = maintenance;
  for (const guest of cluster.guests.values()) {
    if (guest.ha?.state !== 'started') continue;
    const target = maintenance && guest.node === host.name ? selectHost(cluster, guest) : undefined;
    if (target) {
      guest.ha.home = host.name;
      migrateByHa(cluster, guest, target);
    } else if (!maintenance && guest.ha.home === host.name) {
      delete guest.ha.home;
      migrateByHa(cluster, guest, host.name);
    }
  }
}

/** Absent until HA has had something to do. */
export function haStateOf(cluster: Cluster, host: Host): string | undefined {
  if (host.maintenance) return 'maintenance';
  const inUse =
    [...cluster.hosts.values()].some((other) => other.maintenance) || [...cluster.guests.values()].some(({ ha }) => ha);
  if (!inUse) return undefined;
  return host.online ? 'online' : 'unknown';
}
