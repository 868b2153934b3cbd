import { check, checkBuilt } from '../checks.js';
import { storageOf } from '../proxmox.js';

export async function imageByUrl(run) {
  const { manifests, belongings, proxmox, home, until, image } = run;
  await home.startService(until);
  const machine = manifests.machine('image');
  await run.apply(machine);
  const vm = await checkBuilt(run, machine.name);

  const { images } = await belongings.find(proxmox);
  check(images.length === 1, `The run downloaded ${images.length} images, not one.`);
  const how = image.checksum ? 'Downloaded and verified' : 'Downloaded';
  return `${how} on ${storageOf(images[0].volid)}, and imported to ${vm.storage} as VM ${vm.vmid} on ${vm.host}.`;
}
