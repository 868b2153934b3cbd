// The tokens of `slipway server`, as `<home>/server/tokens/<its SHA-256>`. A token is 256 random bits, so a slow hash would add nothing.
import { createHash, randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { parseJson } from '../../core/schema.ts';
import { makePrivateFolder, replaceFile, serverFolderOf, unlessMissing } from './folder.ts';

const tokenSchema = z.object({ name: z.string(), createdAt: z.string(), createdBy: z.string() });
export type Token = z.infer<typeof tokenSchema>;

/** Lets a scanner of repositories know one. */
export const TOKEN_PREFIX = 'slipway_';

export const hashOfToken = (token: string): string => createHash('sha256').update(token).digest('hex');

export class Tokens {
  readonly #folder: string;

  constructor(home: string) {
    this.#folder = join(serverFolderOf(home), 'tokens');
  }

  /** Undefined if the name is taken. */
  create(name: string, createdBy: string): string | undefined {
    const token = TOKEN_PREFIX + randomBytes(32).toString('hex');
    const path = join(this.#folder, hashOfToken(token));
    makePrivateFolder(this.#folder);
    replaceFile(path, JSON.stringify({ name, createdAt: new Date().toISOString(), createdBy }));
    // Written first, so that of two commands at once at least one sees the other.
    if (this.#hashesOf(name).length === 1) return token;
    rmSync(path);
    return undefined;
  }

  /** Whether there was one. */
  revoke(name: string): boolean {
    const hashes = this.#hashesOf(name);
    for (const hash of hashes) rmSync(join(this.#folder, hash), { force: true });
    return hashes.length > 0;
  }

  list(): Token[] {
    return this.#hashes()
      .flatMap((hash) => this.find(hash) ?? [])
      .sort((a, b) => a.name.localeCompare(b.name));
  }

  find(hash: string): Token | undefined {
    return tokenSchema.safeParse(parseJson(unlessMissing(() => readFileSync(join(this.#folder, hash), 'utf8')) ?? ''))
      .data;
  }

  has(hash: string): boolean {
    return existsSync(join(this.#folder, hash));
  }

  #hashes(): string[] {
    return (unlessMissing(() => readdirSync(this.#folder)) ?? []).filter((name) => /^[0-9a-f]{64}$/.test(name));
  }

  #hashesOf(name: string): string[] {
    return this.#hashes().filter((hash) => this.find(hash)?.name === name);
  }
}
