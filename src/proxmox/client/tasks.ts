import { z } from 'zod';
import { kindOf, ReasonError } from '../../core/reasons.ts';
import type { Params } from './encoding.ts';
import { ProxmoxError } from './errors.ts';
import * as reply from './replies.ts';
import type { Transport } from './transport.ts';

export interface Task {
  upid: string;
  /** The host that runs it, which is not always the one that it was asked of. */
  node: string;
  type: string;
  id: string;
  user: string;
  /** Seconds since 1970, by the host's clock. */
  startTime: number;
}

const UPID = /^UPID:([^:]+):[0-9A-F]{8}:[0-9A-F]{8,9}:([0-9A-F]{8}):([^:]+):([^:]*):([^:]+):$/i;

export function parseUpid(upid: string): Task {
  const [, node, start = '', type = '', id = '', user = ''] = UPID.exec(upid) ?? [];
  if (!node) throw new ReasonError('OutcomeUnknown', `Proxmox named a task in an unknown way: ${upid}`);
  return { upid, node, type, id, user, startTime: parseInt(start, 16) };
}

export interface ListedTask extends Task {
  /** Unset while it runs. */
  exit?: string;
}

interface TaskFilter {
  vmid?: number;
  typefilter?: string;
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
/** Up to this many tasks on a host are asked for one by one. For more, its list of running tasks is cheaper. */
const FEW_FOLLOWERS = 2;
/** A host with several of our tasks is busy, and each poll takes its time from them. */
const BUSY_HOST_MS = { perTask: 200, most: 500 };

/** Follows tasks to their end, with one round of polls per host however many of them run there. */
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
    const log = await this.log(task).catch(() => []);
    if (/^WARNINGS: \d+$/.test(exit)) {
      const warnings = log.filter((line) => line.startsWith('WARN: ')).map((line) => line.slice('WARN: '.length));
      return (warnings.length > 0 ? warnings : [exit]).map((warning) => `${what}: ${warning}`);
    }
    throw new ProxmoxError(what, exit, log);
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

  /** Our own tasks that run on a host now. */
  async running(node: string, filter: TaskFilter = {}): Promise<Task[]> {
    return (await this.active(node, filter)).filter(this.isOurs);
  }

  /** Others' too, if we may see them. */
  async active(node: string, filter: TaskFilter): Promise<Task[]> {
    return (await this.#list(node, 'active', filter)).filter(({ exit }) => exit === undefined);
  }

  /** Running tasks first, then the latest; others' too, if we may see them. The host reads all its history for this. */
  history(node: string, filter: TaskFilter): Promise<ListedTask[]> {
    return this.#list(node, 'all', filter);
  }

  readonly isOurs = ({ user }: Task): boolean => user === this.#transport.principal;

  async log({ node, upid }: Task): Promise<string[]> {
    const call = { method: 'GET', route: '/nodes/{node}/tasks/{upid}/log', params: { node, upid, limit: 0 } } as const;
    return (await this.#transport.call(call, z.array(reply.logLine))).map(({ t }) => t);
  }

  async #list(node: string, source: 'active' | 'all', filter: TaskFilter): Promise<ListedTask[]> {
    const params: Params = { node, source, limit: 500, ...filter };
    const route = '/nodes/{node}/tasks';
    const listed = await this.#transport.call({ method: 'GET', route, params }, z.array(reply.listedTask));
    return listed.map(({ upid, status, endtime }) => ({
      ...parseUpid(upid),
      exit: endtime === undefined ? undefined : status,
    }));
  }

  #schedule(node: string, poll: HostPoll): void {
    const youngest = Math.min(...[...poll.followers].map(({ since }) => Date.now() - since));
    // Short tasks are seen to end at once, and long ones within 0.5% of their time.
    const wanted = Math.min(Math.max(youngest / 4, 50), Math.max(youngest / 200, 100), 2_000);
    const forBusyHost = Math.min((poll.followers.size - 1) * BUSY_HOST_MS.perTask, BUSY_HOST_MS.most);
    const forAllHosts = (this.#polls.size - 1) * MS_PER_POLLED_HOST;
    const delay = poll.failingSince ? 1_000 : Math.max(wanted, forBusyHost, forAllHosts);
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
    const running = new Set(asked.length > FEW_FOLLOWERS ? (await this.running(node)).map(({ upid }) => upid) : []);
    const settle = async (follower: Follower): Promise<void> => {
      const exit = await this.#exitOf(follower.task);
      if (exit === undefined) return;
      followers.delete(follower);
      follower.resolve(exit);
    };
    await Promise.all(asked.filter(({ task }) => !running.has(task.upid)).map(settle));
  }

  async #exitOf({ node, upid }: Task): Promise<string | undefined> {
    const route = '/nodes/{node}/tasks/{upid}/status';
    return (await this.#transport.call({ method: 'GET', route, params: { node, upid } }, reply.taskStatus)).exitstatus;
  }
}

function giveUp(followers: Set<Follower>, cause: Error): void {
  for (const { task, reject } of followers) {
    const message = `Lost sight of task ${task.type} ${task.id} on ${task.node}: ${cause.message}`;
    reject(new ReasonError('OutcomeUnknown', message));
  }
  followers.clear();
}
