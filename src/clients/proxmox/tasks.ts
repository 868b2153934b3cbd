import { z } from 'zod';
import { kindOf, ReasonError } from '../../model/reasons.ts';
import type { Params } from './encoding.ts';
import { ProxmoxError } from './errors.ts';
import * as reply from './replies.ts';
import type { Transport } from './transport.ts';
import { parseUpid, type Task } from './upid.ts';

export interface ListedTask extends Task {
  /** Unset while it runs. */
  exit?: string;
}

interface Follower {
  task: Task;
  since: number;
  resolve: (exit: string) => void;
  reject: (error: Error) => void;
}

interface HostPoll {
  followers: Set<Follower>;
  timer?: NodeJS.Timeout;
  due: number;
  failingSince?: number;
}

/** How long a host may stay silent before its tasks' outcomes count as unknown. */
const PATIENCE_MS = 30_000;
/** Keeps the polls of all hosts together at about 20 a second. */
const MS_PER_POLLED_HOST = 50;

/** Follows tasks to their end, with one poll per host however many of them run there. */
export class Tasks {
  readonly #transport: Transport;
  readonly #polls = new Map<string, HostPoll>();

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Returns the task's warnings, which are no failure. */
  async follow(task: Task): Promise<string[]> {
    const exit = await this.awaitEnd(task);
    if (exit === 'OK') return [];
    const what = `Task ${task.type} ${task.id}`.trim() + ` on ${task.node}`;
    const log = await this.#log(task).catch(() => []);
    if (/^WARNINGS: \d+$/.test(exit)) {
      const warnings = log.filter((line) => line.startsWith('WARN: ')).map((line) => line.slice('WARN: '.length));
      return (warnings.length > 0 ? warnings : [exit]).map((warning) => `${what}: ${warning}`);
    }
    // Why QEMU exited is only in the log.
    const cause = exit.startsWith('start failed') ? log.slice(-4, -1).join('; ') : undefined;
    throw new ProxmoxError(what, exit, { log, cause });
  }

  /** Returns the exit text, whatever it is. */
  awaitEnd(task: Task): Promise<string> {
    const poll = this.#polls.get(task.node) ?? { followers: new Set(), due: Infinity };
    this.#polls.set(task.node, poll);
    return new Promise((resolve, reject) => {
      poll.followers.add({ task, since: Date.now(), resolve, reject });
      this.#schedule(task.node, poll);
    });
  }

  /** Our own tasks on a host, running ones first, then the latest. */
  async list(node: string, filter: { vmid?: number; typefilter?: string; since?: number }): Promise<ListedTask[]> {
    const { principal } = this.#transport;
    const params: Params = { node, source: 'all', limit: 500, userfilter: principal.split('!')[0], ...filter };
    const route = '/nodes/{node}/tasks';
    const listed = await this.#transport.call({ method: 'GET', route, params }, z.array(reply.listedTask));
    return listed
      .map(({ upid, status, endtime }) => ({ ...parseUpid(upid), exit: endtime === undefined ? undefined : status }))
      .filter(({ user }) => user === principal);
  }

  #schedule(node: string, poll: HostPoll): void {
    const youngest = Math.min(...[...poll.followers].map(({ since }) => Date.now() - since));
    // Short tasks are seen to end at once, and long ones within about 1% of their time.
    const wanted = Math.min(Math.max(youngest / 4, 30), Math.max(youngest / 100, 100), 2_000);
    const delay = poll.failingSince ? 1_000 : Math.max(wanted, (this.#polls.size - 1) * MS_PER_POLLED_HOST);
    if (Date.now() + delay >= poll.due) return;
    clearTimeout(poll.timer);
    poll.due = Date.now() + delay;
    poll.timer = setTimeout(() => void this.#poll(node, poll), delay);
  }

  async #poll(node: string, poll: HostPoll): Promise<void> {
    poll.due = 0;
    try {
      await this.#settleEnded(node, poll.followers);
      poll.failingSince = undefined;
    } catch (error) {
      poll.failingSince ??= Date.now();
      const passing = error instanceof ReasonError && kindOf(error.reason) === 'passing';
      if (!passing || Date.now() - poll.failingSince > PATIENCE_MS) giveUp(poll.followers, error as Error);
    }
    poll.due = Infinity;
    if (poll.followers.size > 0) this.#schedule(node, poll);
    else this.#polls.delete(node);
  }

  async #settleEnded(node: string, followers: Set<Follower>): Promise<void> {
    const asked = [...followers];
    const since = Math.min(...asked.map(({ task }) => task.startTime));
    const listed = new Map((await this.list(node, { since })).map((task) => [task.upid, task]));
    for (const follower of asked) {
      // The host's task history is short, so a task can be missing from the list.
      const { exit } = listed.get(follower.task.upid) ?? (await this.#status(follower.task));
      if (exit === undefined) continue;
      followers.delete(follower);
      follower.resolve(exit);
    }
  }

  async #status({ node, upid }: Task): Promise<{ exit?: string }> {
    const route = '/nodes/{node}/tasks/{upid}/status';
    const { exitstatus } = await this.#transport.call(
      { method: 'GET', route, params: { node, upid } },
      reply.taskStatus,
    );
    return { exit: exitstatus };
  }

  async #log({ node, upid }: Task): Promise<string[]> {
    const call = { method: 'GET', route: '/nodes/{node}/tasks/{upid}/log', params: { node, upid, limit: 0 } } as const;
    return (await this.#transport.call(call, z.array(reply.logLine))).map(({ t }) => t);
  }
}

function giveUp(followers: Set<Follower>, cause: Error): void {
  for (const { task, reject } of followers) {
    const message = `Lost sight of task ${task.type} ${task.id} on ${task.node}: ${cause.message}`;
    reject(new ReasonError('OutcomeUnknown', message));
  }
  followers.clear();
}
