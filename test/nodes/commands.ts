import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const here = (name: string) => fileURLToPath(new URL(name, import.meta.url));

/** What the program printed. If it fails, the error has that too. */
export async function run(program: string, ...args: string[]) {
  try {
    return (await promisify(execFile)(program, args, { maxBuffer: Infinity })).stdout;
  } catch (error) {
    throw new Error(`${error.message}${error.stdout ?? ''}`, { cause: error });
  }
}

export async function ip(...commands: string[]) {
  for (const command of commands) await run('ip', ...command.split(' '));
}
