import { randomUUID } from 'node:crypto';
import { linkSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';

/** The folder of all that Slipway keeps on this machine: the secrets of applied files, and the embedded service. */
export function slipwayHome(env: NodeJS.ProcessEnv = process.env): string {
  return resolve(env.SLIPWAY_HOME || join(env.HOME || homedir(), '.local', 'state', 'slipway'));
}

/** What `slipway server` keeps: its certificate, its settings and its tokens. */
export const serverFolderOf = (home: string): string => join(home, 'server');

/** Starts the name of whatever is half written, and of a Secret's grants. No Secret, namespace or key can have such a name. */
export const DRAFT_PREFIX = '..';

export const PRIVATE_FILE = { mode: 0o600, flush: true };

export const draftIn = (folder: string): string => join(folder, `${DRAFT_PREFIX}${randomUUID()}`);

export const hasCode = (error: unknown, ...codes: string[]): boolean =>
  codes.includes((error as NodeJS.ErrnoException).code ?? '');

export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return undefined;
    throw error;
  }
}

export function makePrivateFolder(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
}

/** A reader sees the old content or the new, never a part. */
export function replaceFile(path: string, content: string): void {
  const draft = draftIn(dirname(path));
  writeFileSync(draft, content, PRIVATE_FILE);
  renameSync(draft, path);
}

/** False if the file exists. Of several processes that try at once, one wins, and the file is whole from the start. */
export function createFileOnce(path: string, content: string | Uint8Array): boolean {
  const draft = draftIn(dirname(path));
  try {
    writeFileSync(draft, content, PRIVATE_FILE);
    linkSync(draft, path);
    return true;
  } catch (error) {
    if (hasCode(error, 'EEXIST')) return false;
    throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}
