// From a fresh home, the user's real machines are orphans too. So only UUIDs of the run's belongings are ever deleted.
import { check, checkBuilt, checkGone } from '../checks.js';
import { GROWN_MIB } from '../manifests.js';

export async function orphanedVm(run) {
  const { slipway, proxmox, belongings, until } = run;
  const { name } = run.manifests.machine('image');
  const vm = await checkBuilt(run, name, GROWN_MIB);
  await slipway.run(['delete', name, '--forget', '--yes']);
  run.applied.delete(name);

  // The list of machines, which orphans reads, may lag.
  await until(`${name} to leave the list`, async () => !(await slipway.machines()).some((one) => one.name === name));
  const own = (await slipway.orphans([])).filter((orphan) => orphan.name.startsWith(`${run.name}-`));
  const listed = own.map((orphan) => orphan.name).join(', ') || 'none';
  check(own.length === 1 && own[0].uuid === vm.uuid, `Of the run's VMs, orphans lists ${listed}, not just ${name}.`);

  await slipway.deleteOrphans([vm.uuid], 2);
  await proxmox.stop(vm);
  await slipway.deleteOrphans([vm.uuid]);
  const { vms, seeds } = await belongings.find(proxmox);
  checkGone(vms.filter(({ vmid }) => vmid === vm.vmid));
  checkGone(await belongings.strayDisks(proxmox));
  checkGone(seeds.filter((seed) => belongings.isSeedOf(name, seed)));
  return `The forgotten VM ${vm.vmid} was listed, refused while it ran, and then deleted with its disk and seed.`;
}

export async function orphanedCache({ slipway, proxmox, belongings, until }) {
  await until('the list of machines to empty', async () => (await slipway.machines()).length === 0);
  const { images, cachedTemplates } = await belongings.find(proxmox);
  const orphans = await slipway.orphans([]);
  const uuidOf = (thing) => {
    const orphan = orphans.find(({ name }) => name === (thing.volid ?? thing.name));
    check(orphan, `orphans does not list ${thing.label}, which nothing uses.`);
    return orphan.uuid;
  };
  await slipway.deleteOrphans([...new Set([...images, ...cachedTemplates].map(uuidOf))]);

  const left = await belongings.find(proxmox);
  checkGone([...left.images, ...left.cachedTemplates]);
  return `Listed and deleted. Copies of the image: ${images.length}. Cached templates: ${cachedTemplates.length}.`;
}
