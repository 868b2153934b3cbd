// The command of `maintain --run`. It stays in the caller's home, so no secret of it reaches Temporal, and nobody who can
// write to Temporal can choose what runs here.
import { defaultPayloadConverter, type Client } from '@temporalio/client';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { parseJson } from '../../core/schema.ts';
import { makePrivateFolder, replaceFile, unlessMissing } from '../../worker/home/folder.ts';
import { toleratingOutage } from '../follow.ts';
import type { Session } from '../session.ts';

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

const HEARTBEAT_MS = 5_000;
const POLL_MS = 15_000;

export class HostCommand {
  readonly #session: Session;
  readonly #path: string;
  readonly #queue: string;
  /** The activities that it has succeeded for. After a laptop's sleep, Temporal offers the same one again. */
  readonly #succeeded = new Set<string>();

  constructor(session: Session, site: string, queue: string) {
    this.#session = session;
    this.#path = join(session.home, 'maintenance', `${encodeURIComponent(site)}.json`);
    this.#queue = queue;
  }

  get isHere(): boolean {
    return this.#read() !== undefined;
  }

  keep(command: string): void {
    makePrivateFolder(dirname(this.#path));
    this.#write({ queue: this.#queue, command, folder: process.cwd(), pid: this.#read()?.pid });
  }

  forget(): void {
    if (this.isHere) rmSync(this.#path, { force: true });
  }

  /** Takes the workflow's activity, unless another client is quicker, and reports how the command has ended. Returns what went wrong. */
  async serve(output: 'stdout' | 'stderr'): Promise<string | undefined> {
    const task = await this.#poll();
    if (!task?.taskToken.length) return undefined;
    const host = hostSchema.parse(defaultPayloadConverter.fromPayload(task.input?.payloads?.[0] ?? {}));
    const key = `${task.workflowExecution?.runId} ${task.activityId}`;
    const report = (send: (client: Client) => Promise<void>): Promise<unknown> =>
      // An activity that has timed out meanwhile is offered again.
      toleratingOutage(this.#session, async () => send(await this.#session.temporal())).catch(() => undefined);
    const heartbeats = setInterval(
      () => void report(({ activity }) => activity.heartbeat(task.taskToken)),
      HEARTBEAT_MS,
    );
    try {
      const problem = this.#succeeded.has(key) ? undefined : await this.#run(host, output);
      if (!problem) this.#succeeded.add(key);
      await report(({ activity }) => activity.complete(task.taskToken, { problem }));
      return problem;
    } finally {
      clearInterval(heartbeats);
    }
  }

  async #poll(): Promise<Awaited<ReturnType<Client['workflowService']['pollActivityTaskQueue']>> | undefined> {
    const client = await this.#session.temporal();
    const { namespace, identity } = client.options;
    const poll = client.withDeadline(Date.now() + POLL_MS, () =>
      client.workflowService.pollActivityTaskQueue({ namespace, identity, taskQueue: { name: this.#queue } }),
    );
    return poll.catch(() => undefined);
  }

  /** Says what went wrong, in words that quote nothing of the command or its output. */
  async #run({ name, address }: z.infer<typeof hostSchema>, output: 'stdout' | 'stderr'): Promise<string | undefined> {
    while (isAlive(this.#read()?.pid)) await sleep(HEARTBEAT_MS / 10);
    const stored = this.#read();
    if (!stored) return `The command for ${name} is no longer in ${dirname(this.#path)}.`;
    const env = { ...process.env, ...this.#session.env, SLIPWAY_HOST: name, SLIPWAY_HOST_ADDRESS: address };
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
