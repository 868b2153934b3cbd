// The caller of an operation that runs for a client. Each path is one on the client's computer, and is never opened here.
import { createReadStream } from 'node:fs';
import { z } from 'zod';
import { CHUNK_BYTES, type ClientSide } from '../client/protocol.ts';
import type { Manifests } from '../integrations/manifests.ts';
import { MAX_FILE_MIB, type LocalFile, type LocalFiles } from '../manifests/local-files.ts';
import type { CallersCommand } from '../operations/caller/command.ts';
import type { Caller } from '../operations/caller/index.ts';
import type { GivenFiles } from '../operations/caller/manifests.ts';
import { InputError } from '../operations/errors.ts';
import type { Uploads } from './uploads.ts';

const bytes = z.instanceof(Uint8Array);

const givenSchema = z.object({
  files: z.array(z.object({ path: z.string(), bytes })),
  paths: z.array(z.tuple([z.string(), z.string()])),
  folders: z.array(z.string()),
  variables: z.record(z.string(), z.string()).optional(),
  problems: z.array(z.object({ file: z.string(), line: z.number(), field: z.string(), message: z.string() })),
});

const fileSchema = z.object({
  path: z.string(),
  /** These two become a path in the home. */
  name: z.string().regex(/^(?!\.\.?$)[^/\0]+$/),
  sha256: z.string().regex(/^[0-9a-f]{64}$/),
  size: z.number(),
  bytes: bytes.optional(),
});
type NamedFile = z.infer<typeof fileSchema>;

const foundSchema = z.union([fileSchema, z.object({ problem: z.string() })]);

export class RemoteCaller implements Caller {
  readonly #client: ClientSide;
  readonly #uploads: Uploads;
  /** By the manifest, and the path that it gives. */
  readonly #found = new Map<string, z.infer<typeof foundSchema>>();

  constructor(client: ClientSide, uploads: Uploads) {
    this.#client = client;
    this.#uploads = uploads;
  }

  async readManifests(): Promise<GivenFiles> {
    return givenSchema.parse(await this.#client.readManifests());
  }

  /** Parsing cannot wait for the client, so a first pass only collects what to ask for. */
  async withNamedFiles(given: GivenFiles, parse: (files: LocalFiles) => Manifests): Promise<Manifests> {
    const wanted = new Map<string, [manifest: string, path: string]>();
    const manifests = parse({
      find: (path, report) => {
        const manifest = report.location().file;
        const key = JSON.stringify([manifest, path]);
        const found = this.#found.get(key);
        if (!found) return void wanted.set(key, [manifest, path]);
        return 'problem' in found ? void report.problem(found.problem) : this.#localFileOf(found);
      },
    });
    if (wanted.size === 0) return manifests;
    const ask = async ([key, where]: [string, [string, string]]): Promise<unknown> =>
      this.#found.set(key, foundSchema.parse(await this.#client.findFile(...where)));
    await Promise.all([...wanted].map(ask));
    return this.withNamedFiles(given, parse);
  }

  async bringImages(urls: string[]): Promise<void> {
    for (const found of this.#found.values()) {
      if ('path' in found && urls.includes(this.#uploads.urlOf(found)))
        await this.#uploads.keepImage(found, this.#chunksOf(found.path));
    }
  }

  exists(path: string): Promise<boolean> {
    return this.#client.exists(path);
  }

  withFile<T>(path: string, work: (here: string) => Promise<T>): Promise<T> {
    return this.#uploads.withDraft(path, this.#chunksOf(path), (draft) =>
      // The person knows it by their own path.
      work(draft).catch((error: Error) => {
        throw Object.assign(error, { message: error.message.replaceAll(draft, () => path) });
      }),
    );
  }

  async deliver(here: string): Promise<void> {
    const write = async (chunk: Uint8Array, isLast: boolean): Promise<void> => {
      const code = await this.#client.writeChunk(chunk, isLast);
      if (code) throw Object.assign(new Error(code), { code });
    };
    for await (const chunk of createReadStream(here, { highWaterMark: CHUNK_BYTES }))
      await write(chunk as Buffer, false);
    await write(new Uint8Array(), true);
  }

  command(site: string, queue: string): CallersCommand {
    return {
      isHere: () => this.#client.hasCommand(site, queue),
      keep: () => this.#client.keepCommand(site, queue),
      forget: () => this.#client.forgetCommand(site, queue),
      run: (host) => this.#client.runCommand(site, queue, host),
    };
  }

  #localFileOf(file: NamedFile): LocalFile {
    const read = (): Uint8Array => {
      if (file.bytes) return file.bytes;
      throw new InputError(`${file.path} is larger than ${MAX_FILE_MIB} MiB. Split it into several files.`);
    };
    return { url: this.#uploads.urlOf(file), size: file.size, read, sha256: () => file.sha256 };
  }

  async *#chunksOf(path: string): AsyncGenerator<Uint8Array> {
    for (let offset = 0, length = CHUNK_BYTES; length === CHUNK_BYTES; offset += length) {
      const chunk = bytes.parse(await this.#client.readChunk(path, offset));
      length = chunk.length;
      yield chunk;
    }
  }
}
