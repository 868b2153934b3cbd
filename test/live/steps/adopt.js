import { check, uuidOf } from '../checks.js';

/** Follows docs/recovery.md. */
export async function adopt(run) {
  const { home, until, slipway, manifests } = run;
  const before = await readMachineVms(run);
  await home.loseDatabase();
  await home.startService(until);

  const orphans = await slipway.orphans(run.allApplied());
  for (const { name, uuid } of before) {
    const listed = orphans.some((orphan) => orphan.uuid === uuid && orphan.machine === `${run.name}/${name}`);
    check(listed, `orphans does not list the VM of ${name} after the database was lost.`);
  }
  const { stderr } = await slipway.apply(manifests.grown().objects, [], 1);
  check(stderr.includes('AlreadyExists'), `Without --adopt, apply did not fail with AlreadyExists: ${stderr}`);

  await slipway.apply(run.allApplied(), ['--adopt']);
  const after = await readMachineVms(run);
  const [was, is] = [before, after].map((vms) => JSON.stringify(vms));
  check(was === is, `Adoption changed the VMs from ${was} to ${is}.`);
  // The list may lag.
  await until('get to show every adopted machine', async () => {
    const running = (await slipway.machines()).filter(({ phase }) => phase === 'Running');
    return before.every(({ uuid }) => running.some(({ providerID }) => providerID === `proxmox://${uuid}`));
  });
  return `With an empty database, --adopt took over ${after.length} VMs. None was rebuilt or restarted.`;
}

async function readMachineVms({ belongings, proxmox }) {
  const vms = (await belongings.vms(proxmox)).filter(({ template }) => !template).sort((a, b) => a.vmid - b.vmid);
  const read = async (vm) => ({
    name: vm.name,
    vmid: vm.vmid,
    status: vm.status,
    uuid: uuidOf(await proxmox.config(vm)),
    started: (await proxmox.tasksOf(vm, 'qmstart'))[0]?.starttime,
  });
  return Promise.all(vms.map(read));
}
