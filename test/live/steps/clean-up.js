// Runs whatever came before, so it relies on no step, and on Slipway only as far as that works.
import { check } from '../checks.js';
import { pathOf } from '../proxmox.js';

export async function cleanUp(run) {
  const complaints = [];
  const tryTo = (work) => work().catch((error) => void complaints.push(error.message));

  if (run.applied.size > 0) await tryTo(() => deleteThroughSlipway(run));
  const stopped = await tryTo(() => run.home.stopService().then(() => true));
  await tryTo(() => awaitTasks(run));
  const removed = await sweep(run, tryTo);
  check(stopped, complaints.join(' '));
  return [`Removed directly: ${removed.join(', ') || 'nothing'}.`, ...complaints].join(' ');
}

/** Slipway knows of a pool's members before Proxmox does, and of builds that are under way. */
async function deleteThroughSlipway({ slipway, belongings, allApplied }) {
  for (const machine of await slipway.machines()) belongings.remember(machine);
  await slipway.run(['delete', '--yes', '--timeout', '1m'], { objects: allApplied() });
}

/** A download or a create outlives the worker, and shows its result only at its end. */
async function awaitTasks({ proxmox }) {
  for (const { upid } of await proxmox.runningTasks()) await proxmox.taskEnd(upid);
}

async function sweep({ proxmox, belongings }, tryTo) {
  const { vms, holders, cachedTemplates, seeds, images } = await belongings.find(proxmox);
  const removed = [];
  const remove = (thing, work) => tryTo(() => work(thing).then(() => removed.push(thing.label)));
  // A template cannot go before its linked clones.
  const templatesLast = [...vms, ...holders, ...cachedTemplates].sort(
    (a, b) => Number(!!a.template) - Number(!!b.template),
  );
  for (const vm of templatesLast) await remove(vm, () => removeVm(proxmox, vm));
  for (const file of [...seeds, ...images]) await remove(file, proxmox.deleteVolume);
  return removed;
}

async function removeVm(proxmox, vm) {
  const checkIdentity = async () =>
    check((await proxmox.config(vm)).name === vm.name, `VM ${vm.vmid} is no longer ${vm.name}.`);
  if (vm.status !== 'stopped') {
    await checkIdentity();
    await proxmox.stop(vm);
  }
  await checkIdentity();
  // The VM that keeps a volume is protected.
  if (Number((await proxmox.config(vm)).protection))
    await proxmox.write('PUT', `${pathOf(vm)}/config`, { protection: 0 });
  await proxmox.destroy(vm);
}
