// Each release has a folder here. No test writes to it, so it holds plain data and no snapshots.
import { readdirSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { fillVariables } from '../support/manifests.ts';

export const releases = readdirSync('test/release').filter((name) => /^\d+\.\d+\.\d+/.test(name));

export const pathOf = (release: string, file: string) => `test/release/${release}/${file}`;

export const recorded = (release: string, file: string) => JSON.parse(readFileSync(pathOf(release, file), 'utf8'));

export const simulatorConfig = (release: string, folder: string) =>
  parse(readFileSync(pathOf(release, `${folder}/simulator.yaml`), 'utf8'));

export const manifest = (release: string, file: string, access) =>
  fillVariables(readFileSync(pathOf(release, file), 'utf8'), access);

export const sorted = (names) => [...new Set(names)].sort();

/** A later release may add names, and may drop none. */
export const lost = (before: string[], now: string[] = []) => before.filter((name) => !now.includes(name));
