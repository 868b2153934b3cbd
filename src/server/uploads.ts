// Files that clients send. An image stays, as `<home>/images/<its SHA-256>/<its name>`, for as long as a spec names it.
import type { Client } from '@temporalio/client';
import { createHash } from 'node:crypto';
import { createReadStream, existsSync, readdirSync, statSync } from 'node:fs';
import { rename, rm, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { pathToFileURL } from 'node:url';
import pLimit from 'p-limit';
import type { Logger } from 'pino';
import { FILE_SOURCE, taskQueueOf } from '../core/ids.ts';
import { InputError } from '../operations/errors.ts';
import { fileKinds } from '../operations/kinds/index.ts';
import { CONCURRENCY } from '../temporal/workflows.ts';
import { draftIn, makePrivateFolder, PRIVATE_FILE, slipwayHome } from '../worker/home/folder.ts';
import { readImageLimit } from '../worker/settings.ts';

interface Image {
  /** On the client. */
  path: string;
  name: string;
  size: number;
  sha256: string;
}

/** So long after its last `apply`, whatever was to name an image does. */
const SPARED_MS = 24 * 3_600_000;

export class Uploads {
  readonly #folder: string;
  readonly #limit: number;
  readonly #temporal: Client;
  readonly #log: Logger;

  constructor({ env, temporal, log }: { env: NodeJS.ProcessEnv; temporal: Client; log: Logger }) {
    this.#folder = join(slipwayHome(env), 'images');
    this.#limit = readImageLimit(env);
    this.#temporal = temporal;
    this.#log = log;
  }

  urlOf(image: Image): string {
    return pathToFileURL(this.#pathOf(image)).href;
  }

  /** `chunks` is read only if the home lacks the image. */
  async keepImage(image: Image, chunks: AsyncIterable<Uint8Array>): Promise<void> {
    const path = this.#pathOf(image);
    if (existsSync(path)) return utimes(dirname(path), new Date(), new Date());
    this.#requireWithinLimit(image.path, image.size);
    await this.withDraft(image.path, chunks, async (draft) => {
      const hash = createHash('sha256');
      await pipeline(createReadStream(draft), hash);
      if (hash.digest('hex') !== image.sha256)
        throw new InputError(`${image.path} changed while it was sent. Apply it again.`);
      makePrivateFolder(dirname(path));
      await rename(draft, path);
    });
    this.#removeUnused().catch((err: unknown) => this.#log.warn({ err }, 'Unused images could not be removed'));
  }

  async withDraft<T>(name: string, chunks: AsyncIterable<Uint8Array>, work: (draft: string) => Promise<T>): Promise<T> {
    const draft = draftIn(this.#folder);
    makePrivateFolder(this.#folder);
    try {
      await writeFile(draft, this.#limited(name, chunks), PRIVATE_FILE);
      return await work(draft);
    } finally {
      await rm(draft, { force: true });
    }
  }

  #pathOf({ sha256, name }: Image): string {
    return join(this.#folder, sha256, name);
  }

  async *#limited(name: string, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    let size = 0;
    for await (const chunk of chunks) {
      this.#requireWithinLimit(name, (size += chunk.length));
      yield chunk;
    }
  }

  #requireWithinLimit(name: string, size: number): void {
    if (size > this.#limit)
      throw new InputError(
        `${name} has more than the ${this.#limit} bytes that the server takes. Raise its SLIPWAY_IMAGE_LIMIT.`,
      );
  }

  /** If any record cannot be read, all stay. */
  async #removeUnused(): Promise<void> {
    const isOld = (name: string): boolean =>
      (statSync(join(this.#folder, name), { throwIfNoEntry: false })?.mtimeMs ?? Infinity) < Date.now() - SPARED_MS;
    const unused = new Set(readdirSync(this.#folder).filter(isOld));
    if (unused.size === 0) return;
    const types = fileKinds.map(({ workflowType }) => `'${workflowType}'`).join(', ');
    const query = `WorkflowType IN (${types}) AND ExecutionStatus = 'Running' AND TaskQueue = '${taskQueueOf(FILE_SOURCE)}'`;
    const ids = new Set<string>();
    // Twice, since a list can miss a workflow that is continuing as new.
    for (let pass = 0; pass < 2; pass++)
      for await (const { workflowId } of this.#temporal.workflow.list({ query })) ids.add(workflowId);
    await pLimit(CONCURRENCY).map(ids, async (id) => {
      const record = JSON.stringify(await this.#temporal.workflow.getHandle(id).query('record'));
      for (const name of unused) if (record.includes(name)) unused.delete(name);
    });
    for (const name of unused) if (isOld(name)) await rm(join(this.#folder, name), { recursive: true, force: true });
  }
}
