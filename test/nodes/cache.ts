import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { lock } from 'proper-lockfile';
import { cachePath } from '../support/debian-packages.ts';

const run = promisify(execFile);

/** Each recipe fills an empty folder, and is given the folders of those that it needs. */
const NEEDS = {
  stock: [],
  go: [],
  kubernetes: [],
  keys: [],
  debian: ['stock'],
  apt: ['stock', 'debian', 'keys'],
  pkgs: ['debian', 'kubernetes', 'keys'],
  images: ['stock', 'debian', 'go', 'kubernetes'],
};

type Recipe = keyof typeof NEEDS;
export const RECIPES = Object.keys(NEEDS) as Recipe[];

const scriptOf = (name) => fileURLToPath(new URL(`recipes/${name}.sh`, import.meta.url));

function keyOf(name) {
  const hash = createHash('sha256').update(readFileSync(scriptOf(name)));
  return hash.update(NEEDS[name].map(keyOf).join()).digest('hex').slice(0, 12);
}

export const cached = (name: Recipe) => cachePath('nodes', `${name}-${keyOf(name)}`);

/** Runs the recipe and those that it needs, unless the user's cache has their results. */
export async function build(name: Recipe) {
  const home = cached(name);
  if (existsSync(home)) return;
  await Promise.all(NEEDS[name].map(build));
  await mkdir(cachePath('nodes'), { recursive: true });
  const release = await lock(home, { realpath: false, stale: 60_000, retries: { forever: true, maxTimeout: 1000 } });
  try {
    if (existsSync(home)) return;
    console.log(`Building ${home} (only this once)`);
    const cwd = `${home}.partial`;
    await run('rm', ['-rf', '--one-file-system', cwd]);
    await mkdir(cwd);
    // With mounts of its own, a recipe that is killed leaves none behind.
    await run('unshare', ['--mount', 'sh', scriptOf(name), ...NEEDS[name].map(cached)], { cwd, maxBuffer: Infinity });
    await rename(cwd, home);
  } finally {
    await release();
  }
}
