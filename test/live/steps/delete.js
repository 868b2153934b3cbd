import { checkGone } from '../checks.js';

export async function deleteAll(run) {
  const { slipway, proxmox, belongings } = run;
  const isMachine = ({ template }) => !template;
  const count = (await belongings.vms(proxmox)).filter(isMachine).length;
  await slipway.delete(run.allApplied());

  const { vms, cachedTemplates, disks, seeds } = await belongings.find(proxmox);
  const templates = [...vms, ...cachedTemplates].filter(({ template }) => template);
  const machinesDisks = disks.filter(({ vmid }) => !templates.some((template) => template.vmid === vmid));
  checkGone([...vms.filter(isMachine), ...machinesDisks, ...seeds]);
  run.applied.clear();
  return `${count} VMs are gone, with their disks and seeds.`;
}
