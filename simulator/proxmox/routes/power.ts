import { checkUnlocked, isHaManaged, isRunning, type Guest } from '../cluster/guest.ts';
import { checkNotFailed, setHa } from '../cluster/ha.ts';
import { startVm, stopVm } from '../cluster/power.ts';
import type { Task } from '../cluster/tasks.ts';
import { ApiError, badParams } from '../errors.ts';
import { flag, integer, rootOnly } from '../schema/params.ts';
import { machineType } from '../schema/vm-options.ts';
import { onVm, route, VM, type Call } from './route.ts';

const permission = onVm('VM.PowerMgmt');
const common = { timeout: integer(0), skiplock: rootOnly(flag) };
const stopping = { ...common, keepActive: rootOnly(flag) };

/** Start, stop and shutdown give a UPID even for a VM that does not exist. */
export const powerRoutes = [
  route(`POST ${VM}/status/start`, { permission, params: { ...common, machine: machineType } }, start),
  route(`POST ${VM}/status/stop`, { permission, params: { ...stopping, 'overrule-shutdown': flag } }, stop),
  route(`POST ${VM}/status/shutdown`, { permission, params: { ...stopping, forceStop: flag } }, shutDown),
  route(`POST ${VM}/status/reboot`, { permission, params: { timeout: integer(0) } }, reboot),
];

function haManagedVm({ cluster, node, vmid }: Call): Guest | undefined {
  const vm = cluster.findVm(node, vmid);
  return vm && isHaManaged(vm) ? vm : undefined;
}

/** Only files a request: the task ends before anything has happened. */
function askHaManager(call: Call, vm: Guest, action: 'start' | 'stop'): string {
  return call.spawn(`ha${action}`, vm.vmid, async (task) => {
    task.print(`Requesting HA ${action} for VM ${vm.vmid}`);
    await task.work();
    checkNotFailed(
      task,
      vm,
      action === 'start' ? `set vm:${vm.vmid} --state started` : `crm-command stop vm:${vm.vmid}`,
    );
    if (vm.ha) setHa(call.cluster, vm, action === 'start' ? 'started' : 'stopped');
  }).upid;
}

function start(call: Call): string {
  call.cluster.checkQuorum();
  const managed = haManagedVm(call);
  if (managed) return askHaManager(call, managed, 'start');
  return call.spawnLocked('qmstart', (task) => startVm(call.cluster, call.vm, task, call.flag('skiplock'))).upid;
}

function stop(call: Call): string {
  const { cluster, host, node, vmid } = call;
  const managed = haManagedVm(call);
  if (call.flag('overrule-shutdown')) {
    if (managed) throw badParams({ 'overrule-shutdown': 'Not applicable for HA resources.' });
    const shutdowns = [...host.tasks.running].filter(({ spec }) => spec.type === 'qmshutdown' && spec.id === `${vmid}`);
    for (const task of shutdowns) task.interrupt();
  }
  if (managed) return askHaManager(call, managed, 'stop');
  return call.spawnLocked('qmstop', (task) =>
    stopVm(cluster, cluster.existingVm(node, vmid), task, call.flag('skiplock')),
  ).upid;
}

function shutDown(call: Call): string {
  const isPaused = call.cluster.findVm(call.node, call.vmid)?.status === 'paused';
  if (isPaused && !call.flag('forceStop')) throw new ApiError('VM is paused - cannot shutdown');
  const managed = haManagedVm(call);
  if (managed) return askHaManager(call, managed, 'stop');
  return call.spawnLocked('qmshutdown', (task) => askGuestToStop(call, task)).upid;
}

function reboot(call: Call): string {
  if (!isRunning(call.vm)) throw new ApiError(`VM ${call.vmid} not running`);
  return call.spawnLocked('qmreboot', async (task) => {
    await askGuestToStop(call, task);
    await startVm(call.cluster, call.vm, task);
  }).upid;
}

/** A guest whose agent hangs does not react, and the task keeps the file lock while it waits. */
async function askGuestToStop(call: Call, task: Task): Promise<void> {
  const vm = call.cluster.existingVm(call.node, call.vmid);
  if (isRunning(vm) && vm.agent === 'hung') {
    if (!call.flag('skiplock')) checkUnlocked(vm);
    await task.work(Number(call.params.timeout ?? 60));
    if (!call.flag('forceStop')) throw new ApiError('VM quit/powerdown failed - got timeout');
  }
  await stopVm(call.cluster, vm, task, call.flag('skiplock'));
}
