// A client's part in an operation: its callbacks, its files and its command. Each is only what its own options name.
import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { open, readFile, rm, type FileHandle } from 'node:fs/promises';
import { basename } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { getOrAdd } from '../core/maps.ts';
import { MiB } from '../core/sizes.ts';
import { MAX_FILE_MIB } from '../manifests/local-files.ts';
import { StoredCommand } from '../operations/caller/command.ts';
import {
  findNamedFile,
  readManifestFiles,
  type GivenFiles,
  type ManifestInput,
} from '../operations/caller/manifests.ts';
import { InputError } from '../operations/errors.ts';
import { CHUNK_BYTES, MAX_MESSAGE_BYTES, type ClientSide } from './protocol.ts';

interface Options {
  files?: ManifestInput[];
  env?: boolean;
  /** A backup's file. */
  from?: string;
  /** For a backup, its copy. For a maintenance, where its command's output goes. */
  output?: string;
  run?: string;
}

export class OwnComputer {
  readonly #options: Options;
  readonly #env: NodeJS.ProcessEnv;
  readonly #readable = new Set<string>();
  readonly #values = new Map<string, string>();
  #given: GivenFiles = { files: [], paths: [], folders: [], problems: [] };
  #unfinished: FileHandle | undefined;

  constructor(options: Options, env: NodeJS.ProcessEnv) {
    this.#options = options;
    this.#env = env;
    if (options.from) this.#readable.add(options.from);
  }

  /** The server learns that there are manifests and a command. It asks for the first, and never sees the second. */
  withoutOwn(options: Options): Options {
    const { files, run } = options;
    return { ...options, files: files && [], run: run && /^\s*[^\s-]/.test(run) ? 'command' : run };
  }

  readonly side: ClientSide = {
    callback: async (option, parameters) =>
      await (this.#options as Record<string, (...parameters: unknown[]) => unknown>)[option]?.(...parameters),
    readManifests: async () => {
      this.#given = await readManifestFiles(this.#options.files ?? [], this.#options.env ? this.#env : undefined);
      const size = this.#given.files.reduce((sum, { bytes }) => sum + bytes.length, 0);
      if (size < MAX_MESSAGE_BYTES - MiB) return this.#given;
      throw new InputError(
        `A server takes less than ${MAX_MESSAGE_BYTES / MiB - 1} MiB of manifests at once. Apply them in parts.`,
      );
    },
    findFile: (manifest, named) => this.#findFile(manifest, named),
    exists: (path) => Promise.resolve([this.#options.from, this.#options.output].includes(path) && existsSync(path)),
    readChunk: async (path, start) => {
      if (!this.#readable.has(path)) throw notNamed(path);
      return buffer(createReadStream(path, { start, end: start + CHUNK_BYTES - 1, highWaterMark: CHUNK_BYTES }));
    },
    writeChunk: (bytes, isLast) => this.#write(bytes, isLast).then(() => undefined, codeOf),
    hasCommand: (site, queue) => new StoredCommand(this.#env, site, queue).isHere(),
    keepCommand: async (site, queue) => {
      if (this.#options.run) await new StoredCommand(this.#env, site, queue).keep(this.#options.run);
    },
    forgetCommand: (site, queue) => new StoredCommand(this.#env, site, queue).forget(),
    runCommand: (site, queue, host) =>
      new StoredCommand(this.#env, site, queue).run(host, this.#options.output === 'stderr' ? 'stderr' : 'stdout'),
  };

  async tidy(): Promise<void> {
    if (!this.#unfinished) return;
    await this.#unfinished.close();
    await rm(this.#options.output as string, { force: true });
  }

  async #findFile(manifest: string, named: string): ReturnType<ClientSide['findFile']> {
    if (!(await this.#valuesIn(manifest)).includes(JSON.stringify(named).slice(1, -1))) throw notNamed(named);
    const found = findNamedFile(this.#given, manifest, named);
    if ('problem' in found) return found;
    const { path, size } = found;
    this.#readable.add(path);
    const hash = createHash('sha256');
    await pipeline(createReadStream(path), hash);
    const bytes = size <= MAX_FILE_MIB * MiB ? await readFile(path) : undefined;
    return { path, name: basename(path), size, sha256: hash.digest('hex'), bytes };
  }

  /** As JSON. */
  async #valuesIn(manifest: string): Promise<string> {
    const { readDocuments } = await import('../manifests/documents.ts');
    const { Filler } = await import('../manifests/variables.ts');
    const { variables } = this.#given;
    const files = this.#given.files.filter(({ path }) => path === manifest);
    return getOrAdd(this.#values, manifest, () =>
      JSON.stringify(
        files.map(({ path, bytes }) => readDocuments(bytes, path, variables && new Filler(variables, path)).documents),
      ),
    );
  }

  async #write(bytes: Uint8Array, isLast: boolean): Promise<void> {
    const { output } = this.#options;
    if (!output) throw notNamed('a file to write');
    this.#unfinished ??= await open(output, 'wx', 0o600);
    await this.#unfinished.appendFile(bytes);
    if (!isLast) return;
    await this.#unfinished.sync();
    await this.#unfinished.close();
    this.#unfinished = undefined;
  }
}

const codeOf = ({ code }: NodeJS.ErrnoException): string => code ?? 'EINVAL';

const notNamed = (what: string): Error => new Error(`The server asked for ${what}, which this command does not name.`);
