import { checkGone } from '../checks.js';

export async function deleteAll(run) {
  const { slipway, proxmox, belongings } = run;
  const isMachine = ({ template }) => !template;
  const count = (await belongings.vms(proxmox)).filter(isMachine).length;
  await slipway.delete(run.allApplied());

  const { vms, seeds } = await belongings.find(proxmox);
  checkGone([...vms.filter(isMachine), ...(await belongings.strayDisks(proxmox)), ...seeds]);
  run.applied.clear();
  return `${count} VMs are gone, with their disks and seeds.`;
}
