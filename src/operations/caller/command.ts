// The command of `maintain --run`. It stays in the caller's home, so no secret of it reaches Temporal, and nobody who can
// write to Temporal can choose what runs here.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { parseJson } from '../../core/schema.ts';
import { makePrivateFolder, replaceFile, slipwayHome, unlessMissing } from '../../worker/home/folder.ts';

const storedSchema = z.object({
  queue: z.string(),
  command: z.string(),
  folder: z.string(),
  /** Set while it runs. It may outlive a `slipway` that is killed. */
  pid: z.int().optional(),
});
type Stored = z.infer<typeof storedSchema>;

/** They come from Temporal, and a command may well use them unquoted. */
const hostName = z.string().regex(/^[\w:][\w.:-]*$/);
const hostSchema = z.object({ name: hostName, address: hostName });

const POLL_MS = 500;

export interface CallersCommand {
  isHere(): Promise<boolean>;
  keep(command: string): Promise<void>;
  forget(): Promise<void>;
  /** Says what went wrong, in words that quote nothing of the command or its output. */
  run(host: unknown, output: 'stdout' | 'stderr'): Promise<string | undefined>;
}

export class StoredCommand implements CallersCommand {
  readonly #env: NodeJS.ProcessEnv;
  readonly #path: string;
  readonly #queue: string;

  constructor(env: NodeJS.ProcessEnv, site: string, queue: string) {
    this.#env = env;
    this.#path = join(slipwayHome(env), 'maintenance', `${encodeURIComponent(site)}.json`);
    this.#queue = queue;
  }

  isHere(): Promise<boolean> {
    return Promise.resolve(this.#read() !== undefined);
  }

  keep(command: string): Promise<void> {
    makePrivateFolder(dirname(this.#path));
    this.#write({ queue: this.#queue, command, folder: process.cwd(), pid: this.#read()?.pid });
    return Promise.resolve();
  }

  async forget(): Promise<void> {
    if (await this.isHere()) rmSync(this.#path, { force: true });
  }

  async run(host: unknown, output: 'stdout' | 'stderr'): Promise<string | undefined> {
    const { name, address } = hostSchema.parse(host);
    while (isAlive(this.#read()?.pid)) await sleep(POLL_MS);
    const stored = this.#read();
    if (!stored) return `The command for ${name} is no longer in ${dirname(this.#path)}.`;
    const env = { ...process.env, ...this.#env, SLIPWAY_HOST: name, SLIPWAY_HOST_ADDRESS: address };
    const stdio = ['inherit', process[output].fd, 'inherit'] as const;
    const child = spawn(stored.command, { shell: true, cwd: stored.folder, env, stdio: [...stdio] });
    this.#write({ ...stored, pid: child.pid });
    try {
      const [code, signal] = (await once(child, 'exit')) as [number | null, string | null];
      return code === 0 ? undefined : `The command for ${name} ended with ${signal ?? `exit code ${code}`}.`;
    } catch (error) {
      return `The command for ${name} could not be started in ${stored.folder} (${(error as NodeJS.ErrnoException).code}).`;
    } finally {
      const latest = this.#read();
      if (latest) this.#write({ ...latest, pid: undefined });
    }
  }

  #read(): Stored | undefined {
    const stored = storedSchema.safeParse(parseJson(unlessMissing(() => readFileSync(this.#path, 'utf8')) ?? '')).data;
    return stored?.queue === this.#queue ? stored : undefined;
  }

  #write(stored: Stored): void {
    replaceFile(this.#path, JSON.stringify(stored));
  }
}

function isAlive(pid: number | undefined): boolean {
  try {
    return pid !== undefined && process.kill(pid, 0);
  } catch {
    return false;
  }
}
