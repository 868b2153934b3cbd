// The seeds that VMs have, as `<home>/seeds/<the VM's UUID>/<a hash of its Proxmox cluster's identity>.iso`.
import { existsSync } from 'node:fs';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ReasonError } from '../../core/reasons.ts';
import type { KeptSeeds, SeedOwner } from '../../core/seed/remake.ts';
import { draftIn, hasCode, makePrivateFolder, PRIVATE_FILE } from './folder.ts';
import { nameFrom } from './store-identity.ts';

/** A UUID comes from a workflow's input, so it must not be able to name another folder. */
const UUID = /^[0-9a-f-]{36}$/;

export class FileSeeds implements KeptSeeds {
  readonly #folder: string;

  constructor(home: string) {
    this.#folder = join(home, 'seeds');
  }

  async keep(owner: SeedOwner, iso: Uint8Array): Promise<void> {
    const file = this.#fileOf(owner);
    if (!file) return;
    const folder = join(this.#folder, owner.uuid);
    const draft = draftIn(folder);
    try {
      makePrivateFolder(folder);
      await writeFile(draft, iso, PRIVATE_FILE);
      await rename(draft, file);
    } catch (error) {
      // An earlier copy is no longer the seed that the VM has.
      await this.drop(owner.uuid).catch(() => undefined);
      throw this.#unusable(error);
    }
  }

  has(owner: SeedOwner): boolean {
    const file = this.#fileOf(owner);
    return !!file && existsSync(file);
  }

  async read(owner: SeedOwner): Promise<Uint8Array | undefined> {
    const file = this.#fileOf(owner);
    if (!file) return undefined;
    return readFile(file).catch((error: unknown) => {
      if (!hasCode(error, 'ENOENT', 'ENOTDIR')) throw this.#unusable(error);
      return undefined;
    });
  }

  async drop(uuid: string): Promise<void> {
    const folder = join(this.#folder, uuid);
    if (!UUID.test(uuid) || !existsSync(folder)) return;
    await rm(folder, { recursive: true, force: true }).catch((error: unknown) => {
      throw this.#unusable(error);
    });
  }

  #fileOf({ uuid, clusterId }: SeedOwner): string | undefined {
    return clusterId && UUID.test(uuid) ? join(this.#folder, uuid, `${nameFrom(clusterId)}.iso`) : undefined;
  }

  #unusable(cause: unknown): ReasonError {
    const message = `The folder ${this.#folder} cannot be used (${(cause as NodeJS.ErrnoException).code}). Let the worker's user read and write it.`;
    return new ReasonError('SecretsUnreadable', message, { cause });
  }
}
