// Tells what the run made from everything else on Proxmox, by the marks that docs/architecture.md lists.
import { createHash } from 'node:crypto';

const shortHash = (...parts) => createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 16);

export const labelsOf = (things) => things.map(({ label }) => label);

export async function takeInventory(proxmox) {
  return { volumes: await proxmox.volumes(), vms: await proxmox.vms() };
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
    const files = this.#added(await proxmox.volumes(['iso', 'import']));
    const all = await proxmox.vms();
    const vms = this.#named(all);
    const cachedTemplates = await this.#cachedTemplates(proxmox, all);
    cachedTemplates.forEach((template) => this.remember(template));
    const holders = all.filter(({ name }) => name?.startsWith(`slipway-volume-${this.#runName}-`));
    holders.forEach((holder) => this.remember(holder));
    return {
      vms,
      holders,
      cachedTemplates,
      seeds: files.filter((file) => [...this.#names].some((name) => this.isSeedOf(name, file))),
      images: files.filter(({ volid }) => volid.includes(`:import/${this.#imageName}`)),
    };
  }

  /** Disks that outlived a VM of the run's. It asks by VMID, because a file storage opens each disk that it lists. */
  async strayDisks(proxmox) {
    const freed = async () => {
      const held = new Set((await proxmox.guests()).map(({ vmid }) => vmid));
      return [...this.#vmids].filter((vmid) => !held.has(vmid));
    };
    const disks = [];
    for (const vmid of await freed()) disks.push(...(await proxmox.volumes(['images'], { vmid })));
    // Someone may have taken one of those VMIDs meanwhile.
    const stillFree = await freed();
    return this.#added(disks).filter(({ vmid }) => stillFree.includes(vmid));
  }

  #added(volumes) {
    const old = new Set(labelsOf(this.before.volumes));
    return volumes.filter(({ label }) => !old.has(label));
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
