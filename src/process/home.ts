import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** The folder of all that Slipway keeps on this machine: the secrets of applied files, and the embedded service. */
export function slipwayHome(env: NodeJS.ProcessEnv = process.env): string {
  return resolve(env.SLIPWAY_HOME || join(env.HOME || homedir(), '.local', 'state', 'slipway'));
}
