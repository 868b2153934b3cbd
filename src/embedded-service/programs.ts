import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { lock } from 'proper-lockfile';
import { z } from 'zod';

const run = promisify(execFile);
const installTimeoutMs = 10 * 60_000;

export interface Program {
  name: string;
  /** The conda-forge package that has it, with a version constraint if need be. */
  condaPackage: string;
  /** The makers' own .tar.gz for this platform, and the program's path inside it. */
  archive: () => Promise<{ url: string; member: string; sha512?: string }>;
  /** How a person installs it, for when all else fails. */
  advice: string;
}

export interface FindOptions {
  env?: NodeJS.ProcessEnv;
  /** Called before an install, which takes some seconds. */
  onInstall?: (message: string) => void;
}

/** This machine, in the words that Go programs use for their downloads. */
export const goPlatform = { platform: process.platform, arch: process.arch === 'x64' ? 'amd64' : process.arch };

const temporal: Program = {
  name: 'temporal',
  condaPackage: 'temporalio-cli',
  async archive() {
    const query = new URLSearchParams({ ...goPlatform, 'sdk-name': 'sdk-typescript', 'sdk-version': '1.28.0' });
    const response = await fetchOk(`https://temporal.download/cli/default?${query.toString()}&format=tar.gz`);
    const info = z.object({ archiveUrl: z.url(), fileToExtract: z.string() }).parse(await response.json());
    return { url: info.archiveUrl, member: info.fileToExtract };
  },
  advice: 'Install the Temporal CLI (https://docs.temporal.io/cli) on PATH, or set TEMPORAL_ADDRESS to a service.',
};

/** The path of a program: the user's own if there is one, else a copy installed once into their cache. */
export async function findProgram(wanted: 'temporal' | Program, options: FindOptions = {}): Promise<string> {
  const program = wanted === 'temporal' ? temporal : wanted;
  const env = options.env ?? process.env;
  const own = onPath(program.name, env);
  if (own) return own;

  const home = join(env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'slipway', 'programs', program.name);
  const path = join(home, 'bin', program.name);
  const marker = join(home, 'complete');
  const installed = (): boolean => existsSync(marker) && isExecutable(path);
  if (installed()) return path;

  await mkdir(join(home, '..'), { recursive: true });
  const retries = { retries: installTimeoutMs / 250, factor: 1, minTimeout: 250 };
  const release = await lock(home, { realpath: false, stale: 30_000, retries });
  try {
    if (installed()) return path;
    options.onInstall?.(`Installing ${program.name} into ${home} (only this once)`);
    await install(program, home, env);
    await writeFile(marker, '');
    return path;
  } finally {
    await release();
  }
}

async function install(program: Program, home: string, env: NodeJS.ProcessEnv): Promise<void> {
  const sources = {
    'conda-forge': () => installFromConda(program, home, env),
    "the makers' download": () => installFromArchive(program, home),
  };
  const failures = [];
  for (const [source, attempt] of Object.entries(sources)) {
    await rm(home, { recursive: true, force: true });
    try {
      await attempt();
      if (isExecutable(join(home, 'bin', program.name))) return;
      failures.push(`${source}: it has no ${program.name}`);
    } catch (error) {
      failures.push(`${source}: ${(error as Error).message.trim().split('\n').at(-1)}`);
    }
  }
  await rm(home, { recursive: true, force: true });
  throw new Error(
    `${program.name} is not on PATH and could not be installed (${failures.join('; ')}). ${program.advice}`,
  );
}

async function installFromConda(program: Program, home: string, env: NodeJS.ProcessEnv): Promise<void> {
  const conda = ['micromamba', 'mamba', 'conda'].map((name) => onPath(name, env)).find(Boolean);
  if (!conda) throw new Error('none of micromamba, mamba and conda is on PATH');
  const args = ['create', '-y', '-q', '-p', home, '--override-channels', '-c', 'conda-forge', program.condaPackage];
  await run(conda, args, { env, timeout: installTimeoutMs, maxBuffer: Infinity });
}

async function installFromArchive(program: Program, home: string): Promise<void> {
  const { url, member, sha512 } = await program.archive();
  const bytes = Buffer.from(await (await fetchOk(url)).arrayBuffer());
  if (sha512 && createHash('sha512').update(bytes).digest('hex') !== sha512) {
    throw new Error(`${url} does not have the expected SHA-512`);
  }
  const archive = join(home, 'download.tar.gz');
  await mkdir(join(home, 'bin'), { recursive: true });
  await writeFile(archive, bytes);
  const depth = member.split('/').length - 1;
  await run('tar', ['-xzf', archive, '-C', join(home, 'bin'), `--strip-components=${depth}`, '--', member]);
  await rm(archive);
}

async function fetchOk(url: string): Promise<Response> {
  const { host } = new URL(url);
  const response = await fetch(url, { signal: AbortSignal.timeout(installTimeoutMs) }).catch((cause: unknown) => {
    throw new Error(`${host} cannot be reached`, { cause });
  });
  if (!response.ok) throw new Error(`${host} answered ${response.status}`);
  return response;
}

function onPath(name: string, env: NodeJS.ProcessEnv): string | undefined {
  const folders = [env.KUBEBUILDER_ASSETS, ...(env.PATH ?? '').split(delimiter)];
  return folders.flatMap((folder) => (folder ? [resolve(folder, name)] : [])).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
