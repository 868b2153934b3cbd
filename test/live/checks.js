// Compares what Slipway says with what Proxmox has.
import { labelsOf } from './belongings.js';
import { DISK_GIB, MEMORY_MIB } from './manifests.js';

export function check(holds, complaint) {
  if (!holds) throw new Error(complaint);
}

export function checkGone(things) {
  check(things.length === 0, `Still there: ${labelsOf(things).join(', ')}.`);
}

export const uuidOf = (config) => /uuid=([0-9a-f-]{36})/.exec(config.smbios1)?.[1];

/** The machine is exactly one running VM, as its manifest and its status describe it. Returns that VM. */
export async function checkBuilt({ proxmox, slipway, belongings }, name, memory = MEMORY_MIB) {
  const [[machine], own] = await Promise.all([slipway.machines(name), belongings.find(proxmox)]);
  const vms = own.vms.filter((vm) => vm.name === name);
  check(vms.length === 1, `${name} has ${vms.length} VMs, not one. ${labelsOf(vms).join(', ')}`);
  const [vm] = vms;
  const config = await proxmox.config(vm);
  const seeds = own.seeds.filter((seed) => belongings.isSeedOf(name, seed));
  check(seeds.length === 1, `${name} has ${seeds.length} seeds, not one.`);

  const same = (what, found, wanted) => check(found === wanted, `${name}: ${what} is ${found}, not ${wanted}.`);
  same('the phase', machine.phase, 'Running');
  same("the VM's state", vm.status, 'running');
  same('the reported place', `${machine.host}/${machine.vmid}`, `${vm.host}/${vm.vmid}`);
  same('the provider ID', machine.providerID, `proxmox://${uuidOf(config)}`);
  same('the memory', Number(config.memory), memory);
  check(config.net0?.includes('link_down=1'), `${name}: the link of net0 is not down.`);
  check(vm.maxdisk >= DISK_GIB * 2 ** 30, `${name}: the boot disk has only ${vm.maxdisk} bytes.`);
  const hasSeed = Object.values(config).some((value) => String(value).startsWith(`${seeds[0].volid},`));
  check(hasSeed, `${name}: no drive holds ${seeds[0].volid}.`);
  return { ...vm, storage: machine.storage, uuid: uuidOf(config) };
}
