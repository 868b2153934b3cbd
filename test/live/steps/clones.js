import { check, checkBuilt } from '../checks.js';
import { pathOf } from '../proxmox.js';

const CANNOT_LINK = ['lvm', 'iscsi', 'iscsidirect'];

export async function templateClone(run) {
  const { manifests, settings, proxmox } = run;
  const template = settings.template ?? (await makeTemplate(run));
  const machine = manifests.machine('clone', { template });
  await run.apply(machine);
  const vm = await checkBuilt(run, machine.name);

  const named = (await proxmox.vms()).filter(({ vmid, name }) => [String(vmid), name].includes(String(template)));
  const clone = await findClone(proxmox, named);
  check(clone, `Proxmox has no task that cloned template ${template}.`);
  const whose = settings.template ? 'the given' : "the run's own";
  return `VM ${vm.vmid} is a ${clone.kind} clone of ${whose} template ${clone.of}.`;
}

export async function linkedClone(run) {
  const { manifests, image, belongings, proxmox } = run;
  const machine = manifests.machine('linked', { ...image, cache: 'template' });
  await run.apply(machine);
  const vm = await checkBuilt(run, machine.name);

  const { type } = (await proxmox.storages()).find(({ storage }) => storage === vm.storage);
  if (CANNOT_LINK.includes(type)) {
    return { result: 'skipped', detail: `${vm.storage} (${type}) cannot link. VM ${vm.vmid} was built all the same.` };
  }
  const clone = await findClone(proxmox, (await belongings.find(proxmox)).cachedTemplates);
  check(clone?.kind === 'linked', `VM ${vm.vmid} is no linked clone of a cached template.`);
  return `VM ${vm.vmid} is a linked clone of the cached template ${clone.of}, on ${vm.storage}.`;
}

/** The latest clone of these templates. Only the task's log tells on every storage whether it was linked. */
async function findClone(proxmox, templates) {
  const tasks = (await Promise.all(templates.map((template) => proxmox.tasksOf(template, 'qmclone')))).flat();
  const [latest] = tasks.sort((a, b) => b.starttime - a.starttime);
  if (!latest) return undefined;
  const linked = (await proxmox.taskLog(latest.upid)).includes('create linked clone');
  return { of: latest.id, kind: linked ? 'linked' : 'full' };
}

/** As a person makes one, from the image that the first machine brought. */
async function makeTemplate(run) {
  const { manifests, belongings, proxmox, slipway } = run;
  const [{ storage }] = await slipway.machines(manifests.machine('image').name);
  const [image] = (await belongings.find(proxmox)).images;
  const { host } = image;
  const template = { host, vmid: await freeVmid(run), name: `${run.name}-template` };
  belongings.remember(template);
  await proxmox.write('POST', `/nodes/${host}/qemu`, {
    vmid: template.vmid,
    name: template.name,
    scsihw: 'virtio-scsi-pci',
    scsi0: `${storage}:0,import-from=${image.volid}`,
    boot: 'order=scsi0',
  });
  await proxmox.write('POST', `${pathOf(template)}/template`);
  return template.vmid;
}

async function freeVmid({ proxmox, settings: { vmids } }) {
  if (!vmids) return Number(await proxmox.get('/cluster/nextid'));
  const taken = new Set((await proxmox.guests()).map(({ vmid }) => vmid));
  for (let vmid = vmids[0]; vmid <= vmids[1]; vmid++) if (!taken.has(vmid)) return vmid;
  throw new Error('No VMID of SLIPWAY_LIVE_VMIDS is free.');
}
