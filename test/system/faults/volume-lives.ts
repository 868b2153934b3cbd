// The soak's machines with a volume. Each loses its VM twice, and must find the same data in the next.
import { expect } from 'vitest';
import type { Site } from '../../support/site.ts';
import { dataOf, keptData, usersOf } from '../../support/volumes.ts';
import type { CarelessOperator } from './careless-operator.ts';

const SLIPS = ['stripTags', 'migrateVm', 'stopVm', 'migrate', 'restart'];

export class VolumeLives {
  readonly #site: Site;
  readonly #operator: CarelessOperator;
  readonly #pick;
  /** By machine, for as long as its volume is to exist. */
  readonly #data = new Map<string, string>();

  /** At every write, it notes in `broken` a volume that is gone, or in two drives. */
  constructor(site: Site, operator: CarelessOperator, pick, broken: Set<string>) {
    [this.#site, this.#operator, this.#pick] = [site, operator, pick];
    site.sim.onRequest(({ method }) => {
      if (method === 'GET' || this.#data.size === 0) return;
      const stored = site.files().map(({ volid, node }) => site.sim.diskIdOf(volid, node));
      for (const [name, data] of this.#data) {
        if (!stored.includes(data)) broken.add(`the volume of ${name} is gone`);
        if (usersOf(site, data).length > 1) broken.add(`the volume of ${name} is attached twice`);
      }
    });
  }

  async live(name: string, base: object) {
    const [site, operator] = [this.#site, this.#operator];
    const spec = { ...base, hardware: { extraDisks: [{ name: 'data', size: '1G' }] } };
    const hasItsData = async () => {
      await operator.untilRunning(name);
      expect(dataOf(site, name)).toBe(this.#data.get(name));
    };
    const remove = async () => {
      await operator.slip(this.#pick(SLIPS), name);
      await operator.askToDelete(name);
      await operator.untilDeleted(name);
      expect(keptData(site)).toContain(this.#data.get(name));
    };

    await operator.apply(name, spec);
    await operator.untilRunning(name);
    this.#data.set(name, dataOf(site, name));
    await operator.slip(this.#pick(SLIPS), name);
    await hasItsData();
    await operator.replace(name);
    await hasItsData();
    await remove();
    await operator.apply(name, spec);
    await hasItsData();
    await remove();
  }

  /** Call it once the faults have stopped. */
  async destroyAll() {
    const names = [...this.#data.keys()].map((name) => `volume/${name}-data`);
    this.#data.clear();
    if (names.length === 0) return;
    expect(await this.#site.delete(names)).toEqual(names.map(() => 'done'));
    expect(keptData(this.#site)).toEqual([]);
  }
}
