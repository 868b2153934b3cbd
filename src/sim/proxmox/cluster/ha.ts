import type { HaState } from '../config.ts';
import type { Cluster } from './cluster.ts';
import { isHaManaged, isRunning, type Guest } from './guest.ts';
import { startVm, stopVm } from './power.ts';
import type { Task } from './tasks.ts';
import { sleep } from './time.ts';

export function setHa(cluster: Cluster, guest: Guest, state: HaState): void {
  guest.ha = { state, options: guest.ha?.options ?? {} };
  wakeHaManager(cluster, guest);
}

/** On its next round the HA manager gives the guest the state that was asked for. */
export function wakeHaManager(cluster: Cluster, guest: Guest): void {
  void sleep(cluster.seconds.ha).then(() => {
    const shouldRun = guest.ha?.state === 'started';
    if (shouldRun === isRunning(guest)) return;
    const act = shouldRun ? startVm : stopVm;
    runAsHaManager(cluster, guest, shouldRun ? 'qmstart' : 'qmshutdown', (task) => act(cluster, guest, task));
  });
}

export function runAsHaManager(
  cluster: Cluster,
  guest: Guest,
  type: string,
  body: (task: Task) => Promise<void>,
): void {
  const { node, vmid } = guest;
  if (!isHaManaged(guest) || !cluster.quorate || !cluster.host(node).online) return;
  cluster.spawn({ node, type, id: String(vmid), user: 'root@pam' }, (task) =>
    cluster.lockVm({ node, vmid, task }, () => {
      cluster.vm(node, vmid);
      return body(task);
    }),
  );
}
