import type { Cluster } from './cluster.ts';
import { isHaManaged, isRunning, isTemplate } from './guest.ts';
import { fenceLater, wakeHaManager } from './ha.ts';
import type { Host } from './host.ts';
import { powerOff, startVm } from './power.ts';
import { sleep } from './time.ts';

export function setOnline(cluster: Cluster, host: Host, online: boolean): void {
  if (host.online && !online) void fenceLater(cluster, host);
  host.online = online;
}

export async function cutPower(cluster: Cluster, host: Host): Promise<void> {
  setOnline(cluster, host, false);
  host.workers.clearQueue();
  for (const task of host.tasks.running) task.kill();
  await Promise.all(cluster.guestsOn(host.name).map((guest) => powerOff(cluster, guest)));
}

export function boot(cluster: Cluster, host: Host): void {
  if (host.online) return;
  const node = host.name;
  Object.assign(host, { online: true, bootedAt: Date.now(), boots: host.boots + 1, isRebooting: false });
  for (const guest of cluster.guestsOn(node).filter((one) => !isRunning(one) && !isTemplate(one))) {
    const { vmid, config } = guest;
    if (isHaManaged(guest)) wakeHaManager(cluster, guest);
    else if (config.onboot === '1') {
      cluster.spawn({ node, type: 'qmstart', id: String(vmid), user: 'root@pam' }, (task) =>
        cluster.lockVm({ node, vmid, task }, () => startVm(cluster, guest, task)),
      );
    }
  }
}

/** A host that is already on its way down goes down once. */
export async function powerCycle(cluster: Cluster, host: Host, command: string): Promise<void> {
  if (host.isRebooting) return;
  host.isRebooting = true;
  await sleep(cluster.seconds.rebootDelay);
  const { stopAll } = cluster.seconds;
  if (stopAll > 0)
    await cluster.spawn({ node: host.name, type: 'stopall', id: '', user: 'root@pam' }, (task) => task.work(stopAll))
      .done;
  await cutPower(cluster, host);
  countVotes(cluster);
  if (command !== 'reboot') return;
  await sleep(cluster.seconds.reboot);
  if (cluster.closed) return;
  boot(cluster, host);
  countVotes(cluster);
}

export function countVotes(cluster: Cluster): void {
  const { quorum, qdevice } = cluster.config;
  const voters = [...cluster.hosts.values(), ...(qdevice ? [{ votes: 1, online: qdevice === 'connected' }] : [])];
  const sum = (some: typeof voters): number => some.reduce((all, { votes }) => all + votes, 0);
  cluster.quorate = quorum && sum(voters.filter(({ online }) => online)) > sum(voters) / 2;
}
