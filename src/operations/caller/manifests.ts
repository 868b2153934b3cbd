// Reads manifests, and the files that they name, on the caller's computer.
import { createHash } from 'node:crypto';
import { accessSync, closeSync, constants, openSync, readFileSync, readSync, statSync } from 'node:fs';
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { getOrAdd } from '../../core/maps.ts';
import { MiB } from '../../core/sizes.ts';
import type { ManifestFile } from '../../manifests/index.ts';
import type { LocalFiles } from '../../manifests/local-files.ts';
import type { Problem } from '../../manifests/problems.ts';
import type { Variables } from '../../manifests/variables.ts';
import { unplaced } from '../errors.ts';

/** A file, a folder of `.yaml`, `.yml` and `.json` files, `-` for standard input, or text with a name for messages. */
export type ManifestInput = string | { name: string; text: string };

export interface GivenFiles {
  files: ManifestFile[];
  /** The name and the real path of each. Text and standard input have none. */
  paths: [name: string, path: string][];
  /** The real paths of the folders that were given. */
  folders: string[];
  /** With `env`: those of the caller's variables that the files need. */
  variables?: Variables;
  problems: Problem[];
}

/** `env` is given only if the files' variables are to be filled in. */
export async function readManifestFiles(inputs: ManifestInput[], env?: NodeJS.ProcessEnv): Promise<GivenFiles> {
  const folders: string[] = [];
  const paths = new Map<string, string>();
  const files = new Map<unknown, ManifestFile>();
  const problems: Problem[] = [];
  for (const input of new Set(inputs)) {
    if (typeof input !== 'string') files.set(input, { path: input.name, bytes: Buffer.from(input.text) });
    else if (input === '-') files.set(input, { path: 'stdin', bytes: await buffer(process.stdin) });
    else {
      try {
        const isFolder = (await stat(input)).isDirectory();
        if (isFolder) folders.push(await realpath(input));
        for (const path of isFolder ? await expand(input) : [input]) {
          files.set(resolve(path), { path, bytes: await readFile(path) });
          // A pipe, such as a shell's <(…), has the same name whatever it holds.
          if ((await stat(path)).isFile()) paths.set(path, await realpath(path));
        }
      } catch (error) {
        const cause = error as NodeJS.ErrnoException;
        problems.push({ ...unplaced(`cannot be read: ${whyUnreadable(cause)}.`), file: cause.path ?? input });
      }
    }
  }
  for (const input of inputs)
    if (typeof input !== 'string' || input === '-') paths.delete(typeof input === 'string' ? 'stdin' : input.name);
  // Loaded only here, since a client has no other use for the parser.
  const variables = env && (await import('../../manifests/index.ts')).variablesIn([...files.values()], env);
  return { files: [...files.values()], paths: [...paths], folders, variables, problems };
}

/** As with kubectl, a folder's subfolders are left out. So are hidden files, such as editors' locks. */
async function expand(path: string): Promise<string[]> {
  const names = (await readdir(path)).filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name));
  if (names.length === 0) throw new Error('it is a folder with no .yaml, .yml or .json file');
  return names.sort().map((name) => join(path, name));
}

const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file or folder',
  EACCES: 'you have no permission to read it',
};

const whyUnreadable = ({ code = '', message }: NodeJS.ErrnoException): string => CAUSES[code] ?? message;

/** Finds the file that a manifest names. For text and standard input, paths start at the current folder. */
export function findNamedFile(
  { paths }: GivenFiles,
  manifest: string,
  named: string,
): { path: string; size: number } | { problem: string } {
  const path = resolve(dirname(paths.find(([name]) => name === manifest)?.[1] ?? '.'), named);
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error('it is not a file');
    accessSync(path, constants.R_OK);
    return { path, size: stats.size };
  } catch (error) {
    const why = whyUnreadable(error as NodeJS.ErrnoException);
    return { problem: `${path} cannot be read: ${why}. Give a path that is relative to this manifest.` };
  }
}

export function localFilesOf(given: GivenFiles): LocalFiles {
  const hashes = new Map<string, string>();
  return {
    find(named, report) {
      const found = findNamedFile(given, report.location().file, named);
      if ('problem' in found) return void report.problem(found.problem);
      const { path, size } = found;
      const sha256 = (): string => getOrAdd(hashes, path, () => sha256Of(path));
      return { url: pathToFileURL(path).href, size, read: () => readFileSync(path), sha256 };
    },
  };
}

function sha256Of(path: string): string {
  const [hash, chunk, file] = [createHash('sha256'), Buffer.alloc(MiB), openSync(path, 'r')];
  try {
    for (let length; (length = readSync(file, chunk)) > 0;) hash.update(chunk.subarray(0, length));
    return hash.digest('hex');
  } finally {
    closeSync(file);
  }
}
