import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';

/** A file's SHA-256. A program takes as long to read as to start, so the result is kept in `folder` until it changes. */
export async function checksumOf(path: string, folder: string): Promise<string> {
  const { dev, ino, size, ctimeNs } = await stat(path, { bigint: true });
  const note = join(folder, `${dev}-${ino}-${size}-${ctimeNs}`);
  const known = await readFile(note, 'utf8').catch(() => '');
  if (known.length === 64) return known;

  const hash = createHash('sha256');
  await pipeline(createReadStream(path, { highWaterMark: 1024 * 1024 }), hash);
  const checksum = hash.digest('hex');
  // A cache that cannot be written only costs time.
  await mkdir(folder, { recursive: true, mode: 0o700 })
    .then(() => writeFile(note, checksum, { mode: 0o600 }))
    .catch(() => undefined);
  return checksum;
}
