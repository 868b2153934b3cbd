import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { STORABLE_NAME, type SecretData, type SecretReader, type SecretRef } from '../../core/connection.ts';
import { ReasonError } from '../../core/reasons.ts';
import {
  createFileOnce,
  DRAFT_PREFIX,
  draftIn,
  hasCode,
  makePrivateFolder,
  PRIVATE_FILE,
  slipwayHome,
  unlessMissing,
} from './folder.ts';

/** Keeps a machine's inline `cloudInit` apart from a Secret of the same name. No Kubernetes name holds a `_`. */
const INLINE_PREFIX = 'ProxmoxMachine_';

/** The secrets of file-applied manifests, as `<home>/secrets/<namespace>/<name>/<key>`. */
export class FileSecrets implements SecretReader {
  readonly folder: string;
  readonly #home: string;
  readonly #required: boolean;

  /** `required` is for workers, to which a missing secrets folder means a missing mount, not that there are none. */
  constructor(home: string = slipwayHome(), { required = false }: { required?: boolean } = {}) {
    this.folder = join(home, 'secrets');
    this.#home = home;
    this.#required = required;
  }

  read(ref: SecretRef): Promise<SecretData | undefined> {
    return new Promise((resolve) => resolve(this.readSync(ref)));
  }

  readSync(ref: SecretRef): SecretData | undefined {
    const folder = this.folderOf(ref);
    const data = readKeys(folder);
    if (data || !this.#required || existsSync(this.folder)) return data;
    throw new ReasonError(
      'SecretsUnreadable',
      `This worker has no folder ${this.folder}, so it cannot read the Secret ${ref.namespace}/${ref.name}. ` +
        'Mount there the folder that `slipway apply` writes, or give both the same SLIPWAY_HOME.',
    );
  }

  /** Whether anything changed. Keys that `data` lacks are removed, unless `merge` is set. */
  async write(ref: SecretRef, data: SecretData, { merge = false }: { merge?: boolean } = {}): Promise<boolean> {
    const folder = this.folderOf(ref);
    Object.keys(data).forEach((key) => checkName('key', key));
    const old = readKeys(folder);
    const before = new Map(Object.entries(old ?? {}));
    const changed = Object.entries(data).filter(([key, value]) => !sameBytes(before.get(key), value));
    const dropped = merge ? [] : [...before.keys()].filter((key) => !Object.hasOwn(data, key));
    if (old && changed.length + dropped.length === 0) return false;

    // Everything is on disk before anything shows, so a full disk leaves the old secret as it was.
    const draft = draftIn(dirname(folder));
    try {
      makePrivateFolder(draft);
      for (const [key, value] of changed) await writeFile(join(draft, key), value, PRIVATE_FILE);
      if (!old && (await move(draft, folder, 'ENOTEMPTY', 'EEXIST'))) return true;
      // With no pause between the keys, so that a token's id and its secret change as nearly together as files can.
      for (const [key] of changed) renameSync(join(draft, key), join(folder, key));
      for (const key of dropped) await rm(join(folder, key), { force: true });
      return true;
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }

  /** False if it exists. Of several processes that try at once, one wins, and the Secret is whole from the start. */
  async create(ref: SecretRef, data: SecretData): Promise<boolean> {
    const folder = this.folderOf(ref);
    const draft = draftIn(dirname(folder));
    try {
      makePrivateFolder(draft);
      for (const [key, value] of Object.entries(data)) await writeFile(join(draft, key), value, PRIVATE_FILE);
      return await move(draft, folder, 'ENOTEMPTY', 'EEXIST');
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }

  /** Whether it was there. */
  async remove(ref: SecretRef): Promise<boolean> {
    const folder = this.folderOf(ref);
    const removed = draftIn(dirname(folder));
    const existed = await move(folder, removed, 'ENOENT');
    await rm(removed, { recursive: true, force: true });
    return existed;
  }

  list(): SecretRef[] {
    return subfolders(this.folder).flatMap((namespace) =>
      subfolders(join(this.folder, namespace)).map((name): SecretRef =>
        name.startsWith(INLINE_PREFIX)
          ? { namespace, name: name.slice(INLINE_PREFIX.length), kind: 'ProxmoxMachine' }
          : { namespace, name },
      ),
    );
  }

  /** 32 random bytes, made once per home, so that a digest of a secret cannot be matched against guesses. */
  salt(): Buffer {
    const path = join(this.#home, 'salt');
    if (!existsSync(path)) {
      makePrivateFolder(this.#home);
      createFileOnce(path, randomBytes(32));
    }
    return readFileSync(path);
  }

  folderOf({ namespace, name, kind }: SecretRef): string {
    checkName('namespace', namespace);
    checkName('name', name);
    return join(this.folder, namespace, kind ? `${INLINE_PREFIX}${name}` : name);
  }
}

function checkName(part: string, name: string): void {
  if (STORABLE_NAME.test(name)) return;
  throw new Error(
    `${JSON.stringify(name)} cannot be a Secret's ${part}: use letters, digits, "-", "_" and ".", but no leading "..".`,
  );
}

function readKeys(folder: string): SecretData | undefined {
  try {
    const keys = unlessMissing(() => readdirSync(folder))?.filter((key) => !key.startsWith(DRAFT_PREFIX));
    const entries = keys?.flatMap((key) => {
      const value = unlessMissing(() => readFileSync(join(folder, key)));
      return value ? [[key, value] as const] : [];
    });
    // Looked at again, since a removal half way through would leave only some of the keys.
    return entries && existsSync(folder) ? Object.fromEntries(entries) : undefined;
  } catch (cause) {
    const message =
      `The secret in ${folder} cannot be read (${(cause as NodeJS.ErrnoException).code}). It must be a folder with ` +
      'one file per key, and the worker must run as the user who ran `slipway apply`.';
    throw new ReasonError('SecretsUnreadable', message, { cause });
  }
}

function subfolders(folder: string): string[] {
  return (unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [])
    .filter((entry) => !entry.isFile() && !entry.name.startsWith(DRAFT_PREFIX))
    .map((entry) => entry.name)
    .sort();
}

const sameBytes = (old: Uint8Array | undefined, value: Uint8Array): boolean =>
  old !== undefined && Buffer.compare(old, value) === 0;

/** False if it fails with one of the `expected` codes. */
async function move(from: string, to: string, ...expected: string[]): Promise<boolean> {
  try {
    await rename(from, to);
    return true;
  } catch (error) {
    if (hasCode(error, ...expected)) return false;
    throw error;
  }
}
