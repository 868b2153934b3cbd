import { expect } from 'vitest';
import type { Site } from '../../support/site.ts';

export const TEMPLATE = { vmid: 9000, node: 'pve1', name: 'golden', template: true };

/** Other people's VMs on a site. They bear our machines' names and take their VMIDs, and must come to no harm. */
export class Bystanders {
  readonly #site: Site;
  readonly #asFound = new Map<number, { state: object; since: number }>();
  /** The restored backups, and whether each found its seed on its host. */
  readonly copies = new Map<number, { hadSeed: boolean }>();

  constructor(site: Site) {
    this.#site = site;
    site.sim.state().guests.forEach(({ vmid }) => this.#remember(vmid));
  }

  /** False if the VMID is in use. */
  take(vmid: number, node: string, name: string) {
    const { guests, volumes } = this.#site.sim.state();
    if (guests.some((guest) => guest.vmid === vmid) || volumes.some((volume) => volume.vmid === vmid)) return false;
    this.#site.sim.addGuest({ vmid, node, name, memoryMiB: 512, cpus: 1, config: { scsi0: 'local-lvm:1' } });
    this.#remember(vmid);
    return true;
  }

  /** A restored backup of one of our VMs is someone else's too, and keeps its seed. */
  addCopy(vmid: number) {
    this.#remember(vmid);
    this.copies.set(vmid, { hadSeed: this.hasItsSeed(vmid) });
  }

  hasItsSeed(vmid: number) {
    const { guests, volumes } = this.#site.sim.state();
    const { node, config } = guests.find((guest) => guest.vmid === vmid);
    const files = Object.values(config).map((value) => value.split(',')[0]);
    return volumes.some((file) => file.content === 'iso' && file.node === node && files.includes(file.volid));
  }

  /** From now on, a destroyed VM's VMID is taken as soon as Slipway can know of its end. */
  takeFreedVmids(name: string, when = (_vmid: number) => true) {
    const destroyed = new Map<number, string>();
    this.#site.sim.onRequest(({ method, route, params, upid }) => {
      for (const [vmid, node] of destroyed) if (this.take(vmid, node, name)) destroyed.delete(vmid);
      if (method === 'DELETE' && route.endsWith('{vmid}') && upid && when(+params.vmid))
        destroyed.set(+params.vmid, params.node);
    });
  }

  ourVms = () => this.#site.sim.state().guests.filter(({ vmid }) => !this.#asFound.has(vmid));

  /** Disks and seeds that no VM uses. Downloaded images are a cache, and stay. */
  strayFiles() {
    const { guests, volumes } = this.#site.sim.state();
    const used = guests.flatMap(({ node, config }) =>
      Object.values(config).map((value) => `${node} ${value.split(',')[0]}`),
    );
    const files = volumes.filter(({ content }) => content !== 'import').map(({ node, volid }) => `${node} ${volid}`);
    return files.filter((file) => !used.includes(file));
  }

  expectUnharmed() {
    const state = this.#site.sim.state();
    for (const [vmid, found] of this.#asFound) expect(stateOf(state, vmid)).toEqual(found.state);
    const seedless = [...this.copies].filter(([vmid, { hadSeed }]) => hadSeed && !this.hasItsSeed(vmid));
    expect(seedless, 'restored copies that lost their seed').toEqual([]);
    // A clone only reads its source, and a create that meets a VMID in use is refused.
    const writes = this.#site.sim.requests.filter(({ method, route, params }, index) => {
      const since = this.#asFound.get(Number(params.vmid))?.since ?? Infinity;
      return index >= since && method !== 'GET' && route.includes('{vmid}') && !route.endsWith('/clone');
    });
    expect(writes).toEqual([]);
  }

  #remember(vmid: number) {
    const { sim } = this.#site;
    this.#asFound.set(vmid, { state: stateOf(sim.state(), vmid), since: sim.requests.length });
  }
}

const stateOf = ({ guests, volumes }, vmid: number) => ({
  guest: guests.find((guest) => guest.vmid === vmid),
  disks: volumes.filter((volume) => volume.vmid === vmid),
});
