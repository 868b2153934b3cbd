// A backup's file: a tar.gz of backup.json, snapshot.db and keys/. Unpacked, it lies in a folder that only its owner can read.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { open, readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { SecretData } from '../../core/connection.ts';
import { backupSchema, type Backup } from '../../core/kubernetes/backups.ts';
import { KEY_NAMES } from '../../core/kubernetes/home.ts';
import { ReasonError } from '../../core/reasons.ts';
import { draftIn, makePrivateFolder, PRIVATE_FILE } from './folder.ts';

export const [ABOUT, SNAPSHOT, KEYS] = ['backup.json', 'snapshot.db', 'keys'];

const MEMBERS = [ABOUT, SNAPSHOT, ...KEY_NAMES.map((name) => `${KEYS}/${name}`)];
const DIGEST_BYTES = 32;

export interface Unpacked {
  backup: Backup;
  keys: SecretData;
  /** Its path. */
  snapshot: string;
}

export async function inDraftFolder<T>(parent: string, work: (folder: string) => Promise<T>): Promise<T> {
  const folder = draftIn(parent);
  makePrivateFolder(folder);
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export async function pack(folder: string, file: string): Promise<void> {
  const { create } = await import('tar');
  await create({ cwd: folder, file, gzip: { level: 1 }, portable: true, mode: PRIVATE_FILE.mode }, MEMBERS);
  const written = await open(file, 'r+');
  await written.sync().finally(() => written.close());
}

/** `work` gets only what has been checked. */
export function unpack<T>(file: string, parent: string, work: (content: Unpacked) => Promise<T>): Promise<T> {
  return inDraftFolder(parent, async (cwd) => {
    const content = await read(file, cwd).catch((error: Error) => {
      throw new ReasonError(
        'BackupFailed',
        `${file} is no whole backup (${error.message.split('\n')[0]}). Choose another.`,
      );
    });
    return work(content);
  });
}

async function read(file: string, cwd: string): Promise<Unpacked> {
  const { extract, list } = await import('tar');
  // An extraction that fails goes on writing for a while, into a folder that is being removed.
  await list({ file, strict: true });
  await extract({
    file,
    cwd,
    strict: true,
    filter: (path, entry) => MEMBERS.includes(path) && 'type' in entry && entry.type === 'File',
  });
  const backup = backupSchema.parse(JSON.parse(await readFile(join(cwd, ABOUT), 'utf8')));
  const keys = await Promise.all(KEY_NAMES.map(async (name) => [name, await readFile(join(cwd, KEYS, name))] as const));
  const snapshot = join(cwd, SNAPSHOT);
  await checkSnapshot(snapshot);
  return { backup, keys: Object.fromEntries(keys), snapshot };
}

/** etcd ends a snapshot with the SHA-256 of all that came before. */
async function checkSnapshot(path: string): Promise<void> {
  const length = Math.max(1, (await stat(path)).size - DIGEST_BYTES);
  const hash = createHash('sha256');
  await pipeline(createReadStream(path, { end: length - 1 }), hash);
  const stated = await buffer(createReadStream(path, { start: length }));
  if (!stated.equals(hash.read() as Buffer)) throw new Error("etcd's snapshot does not match its checksum");
}
