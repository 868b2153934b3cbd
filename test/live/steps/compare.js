import { labelsOf, takeInventory } from '../belongings.js';
import { checkGone } from '../checks.js';

/** On a cluster in use, other people change things too. That is shown, and is no failure. */
export async function compare({ proxmox, belongings }) {
  const { vms, holders, cachedTemplates, seeds, images } = await belongings.find(proxmox);
  checkGone([...vms, ...holders, ...cachedTemplates, ...(await belongings.strayDisks(proxmox)), ...seeds, ...images]);

  const [before, after] = [belongings.before, await takeInventory(proxmox)].map((inventory) =>
    labelsOf([...inventory.vms, ...inventory.volumes]),
  );
  const changes = [
    ...after.filter((label) => !before.includes(label)).map((label) => `${label} is new`),
    ...before.filter((label) => !after.includes(label)).map((label) => `${label} is gone`),
  ];
  if (changes.length === 0) return 'The VMs and volumes are the same as before.';
  const detail = `Nothing with the run's marks is left. Check that someone else did this: ${changes.join(', ')}.`;
  return { result: 'warning', detail };
}
