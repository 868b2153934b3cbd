import { checkBuilt, checkGone } from '../checks.js';
import { pathOf } from '../proxmox.js';

const TRIES = 3;

/** A kill that comes too late, or at someone else's create, proves nothing. So it is tried again with a new machine. */
export async function killedWorker(run) {
  for (let attempt = 1; attempt <= TRIES; attempt++) {
    const machine = run.manifests.machine(`killed-${attempt}`);
    const atKill = await killAtCreate(run, machine);
    await run.home.startService(run.until);
    await run.apply(machine);
    const vm = await checkBuilt(run, machine.name);
    checkGone(await run.belongings.strayDisks(run.proxmox));

    if (atKill.vmid === vm.vmid && atKill.status === 'stopped') {
      const when = atKill.lock === 'create' ? 'was being created' : 'was created and not yet started';
      return `Killed when VM ${vm.vmid} ${when}. The next worker finished it: one VM, with one seed.`;
    }
    await run.slipway.run(['delete', machine.name, '--yes']);
    run.applied.delete(machine.name);
  }
  throw new Error(`None of ${TRIES} kills came during the create of the VM that the machine ended with.`);
}

/** Returns the state of the VM whose first appearance set off the kill. */
async function killAtCreate(run, machine) {
  const { proxmox, home, until } = run;
  const known = new Set((await proxmox.guests()).map(({ vmid }) => vmid));
  const findNew = async () => (await proxmox.guests()).find(({ type, vmid }) => type === 'qemu' && !known.has(vmid));
  // A command that still waited would start a worker of its own.
  await run.apply(machine, ['--wait', 'none']);
  const { node: host, vmid } = await until(`the VM of ${machine.name} to appear`, findNew, 50);
  await home.killWorker();
  const { status, lock } = await proxmox.get(`${pathOf({ host, vmid })}/status/current`);
  return { vmid, status, lock };
}
