// Changes, powers and moves the run's first machine. Its image need not boot, so shutdowns are forced.
import { check, checkBuilt } from '../checks.js';
import { DISK_GIB, GROWN_MIB } from '../manifests.js';
import { pathOf } from '../proxmox.js';

export const FORCED = ['--force', '--grace', '2s'];

const vmOf = async ({ belongings, proxmox }, name) => (await belongings.vms(proxmox)).find((vm) => vm.name === name);

async function pendingOf({ proxmox }, vm) {
  const entries = await proxmox.get(`${pathOf(vm)}/pending`);
  return entries.filter((entry) => 'pending' in entry || entry.delete).map(({ key }) => key);
}

export async function change(run) {
  const { manifests, slipway, proxmox } = run;
  const machine = manifests.grown();
  const { stdout } = await slipway.run(['diff'], { objects: machine.objects, exit: 1 });
  check(/memory .* restart/.test(stdout), `diff does not show the memory's cost: ${stdout}`);
  await run.apply(machine);

  const vm = await vmOf(run, machine.name);
  const [[{ reason }], config, pending] = await Promise.all([
    slipway.machines(machine.name),
    proxmox.config(vm),
    pendingOf(run, vm),
  ]);
  check(
    reason === 'RestartNeeded' && pending.includes('memory'),
    `The memory does not wait for a restart: ${reason}, ${pending}.`,
  );
  check(config.scsi0.includes(`size=${DISK_GIB + 1}G`), `The boot disk has not grown: ${config.scsi0}.`);
  check(config.scsi1?.includes('size=1G'), 'There is no further disk.');
  await slipway.run(['diff'], { objects: machine.objects });
  return `The disk grew, and another was added. These wait for a restart: ${pending.join(', ')}.`;
}

export async function power(run) {
  const { manifests, slipway, proxmox } = run;
  const { name } = manifests.grown();
  await slipway.run(['restart', name, ...FORCED]);
  const vm = await checkBuilt(run, name, GROWN_MIB);
  check((await pendingOf(run, vm)).length === 0, 'Changes still wait after the restart.');

  await slipway.run(['stop', name, ...FORCED]);
  check((await vmOf(run, name)).status === 'stopped', 'The VM runs after stop.');
  check(!Number((await proxmox.config(vm)).onboot), 'The stopped VM would start with its host.');
  await slipway.run(['start', name]);
  await checkBuilt(run, name, GROWN_MIB);
  return 'A restart completed the change. The VM then stopped, and started again.';
}

export async function drain(run) {
  const { manifests, slipway, proxmox } = run;
  if ((await proxmox.hosts()).length < 2) return { result: 'skipped', detail: 'There is only one host.' };
  const { name, objects } = manifests.grown();
  const from = await vmOf(run, name);
  await slipway.run(['drain', from.host, '--yes']);
  await slipway.run(['uncordon', from.host]);
  const to = await checkBuilt(run, name, GROWN_MIB);
  check(to.host !== from.host, `The VM is still on ${from.host}.`);
  await slipway.run(['diff'], { objects });
  return `VM ${to.vmid} moved from ${from.host} to ${to.host}, running, with its disks and its seed.`;
}
