// Tells what the run made from everything else on Proxmox, by the marks that docs/architecture.md lists.
import { createHash } from 'node:crypto';

const shortHash = (...parts) => createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 16);

export const labelsOf = (things) => things.map(({ label }) => label);

/** Volumes first: a VM is made before its disks, so the owner of each disk is then seen too. */
export async function takeInventory(proxmox) {
  const volumes = await proxmox.volumes();
  return { volumes, vms: await proxmox.vms() };
}

export class Belongings {
  #runName;
  #imageName;
  /** A seed is known by its machine's name, and a disk by its VMID, also once the VM is gone. */
  #names = new Set();
  #vmids = new Set();

  /** Nothing in the inventory `before` is ever the run's. */
  constructor(runName, image, before) {
    const stem = new URL(image.url).pathname.replace(/^.*\/|\.\w+$/g, '').replace(/[^\w.-]/g, '_');
    this.#runName = runName;
    this.#imageName = `slipway-${stem.slice(0, 100)}-${shortHash(image.checksum ?? image.url)}.`;
    this.before = before;
  }

  remember({ name, vmid }) {
    this.#names.add(name);
    if (vmid) this.#vmids.add(vmid);
  }

  isSeedOf(name, { volid }) {
    return volid.includes(`:iso/slipway-${shortHash(this.#runName, this.#runName, name)}-`);
  }

  /** The run's machines and its own template, with no cached template. */
  async vms(proxmox) {
    return this.#named(await proxmox.vms());
  }

  async find(proxmox) {
    const all = await takeInventory(proxmox);
    const vms = this.#named(all.vms);
    const cachedTemplates = await this.#cachedTemplates(proxmox, all.vms);
    cachedTemplates.forEach((template) => this.remember(template));

    // A VMID that the run has freed may be someone else's by now.
    const others = all.vms.filter((vm) => !vms.includes(vm) && !cachedTemplates.includes(vm));
    const ownsDisk = ({ vmid }) => this.#vmids.has(vmid) && !others.some((vm) => vm.vmid === vmid);
    const old = new Set(labelsOf(this.before.volumes));
    const added = all.volumes.filter(({ label }) => !old.has(label));
    return {
      all,
      vms,
      cachedTemplates,
      disks: added.filter(ownsDisk),
      seeds: added.filter((volume) => [...this.#names].some((name) => this.isSeedOf(name, volume))),
      images: added.filter(({ volid }) => volid.includes(`:import/${this.#imageName}`)),
    };
  }

  #named(vms) {
    const own = vms.filter(({ name }) => name?.startsWith(`${this.#runName}-`));
    own.forEach((vm) => this.remember(vm));
    return own;
  }

  async #cachedTemplates(proxmox, vms) {
    const isNew = ({ name }) => !this.before.vms.some((vm) => vm.name === name);
    const own = [];
    for (const vm of vms.filter((vm) => vm.name?.startsWith('slipway-image-') && isNew(vm))) {
      if ((await proxmox.config(vm)).description?.includes(this.#imageName)) own.push(vm);
    }
    return own;
  }
}
