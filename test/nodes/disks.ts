import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { run } from './commands.ts';

/**
 * The contents of the simulator's disks. A root is a stack of overlay layers, of which only the first is written to.
 * Beside it lie the folders of containerd and the kubelet, which do not work on an overlay.
 */
export class Disks {
  readonly #folder: string;
  readonly #stock: string[];
  readonly #layers = new Map<string, string[]>();
  readonly inUse = new Set<string>();

  constructor(folder: string, stock: string[]) {
    this.#folder = folder;
    this.#stock = stock;
  }

  /** A disk that was not copied from another holds the stock tree. */
  open(id: string) {
    if (!this.#layers.has(id)) this.#layers.set(id, [this.#newLayer(), ...this.#stock]);
    const state = join(this.#folder, id);
    for (const name of ['containerd', 'kubelet']) mkdirSync(join(state, name), { recursive: true });
    const [upper, ...lower] = this.#layers.get(id);
    return { upper, lower, state };
  }

  async copy(from: string, to: string) {
    if (!this.#layers.has(from)) return;
    const { state } = this.open(from);
    this.#layers.set(to, [this.#newLayer(), ...(await this.#freeze(from))]);
    const target = this.open(to).state;
    await run('cp', '-aT', join(state, 'kubelet'), join(target, 'kubelet'));
    // Of an image's files, containerd changes none but its databases.
    await run('cp', '-alT', join(state, 'containerd'), join(target, 'containerd'));
    const unlink = ['sh', '-c', 'cp -p "$0" "$0.copy" && mv "$0.copy" "$0"', '{}', ';'];
    await run('find', join(target, 'containerd'), '-maxdepth', '2', '-name', '*.db', '-exec', ...unlink);
  }

  /** What the disk holds now, as layers that nothing writes to. */
  async #freeze(id: string) {
    const { upper, lower } = this.open(id);
    if (readdirSync(upper).length === 0) return lower;
    const spare = this.#newLayer();
    if (this.inUse.has(id)) {
      await run('cp', '-aT', upper, spare);
      return [spare, ...lower];
    }
    this.#layers.set(id, [spare, upper, ...lower]);
    return [upper, ...lower];
  }

  #newLayer() {
    const layer = join(this.#folder, `layer-${randomUUID().slice(0, 8)}`);
    mkdirSync(layer, { recursive: true });
    return layer;
  }
}
