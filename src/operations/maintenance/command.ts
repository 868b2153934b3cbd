// Takes a maintenance's activity for each host, and has the caller's computer run the command of `--run`.
import { defaultPayloadConverter, type Client } from '@temporalio/client';
import type { CallersCommand } from '../caller/command.ts';
import { toleratingOutage } from '../follow.ts';
import type { Session } from '../session.ts';

const HEARTBEAT_MS = 5_000;
const POLL_MS = 15_000;

export class HostCommand {
  readonly stored: CallersCommand;
  readonly #session: Session;
  readonly #queue: string;
  /** The activities that it has succeeded for. After a laptop's sleep, Temporal offers the same one again. */
  readonly #succeeded = new Set<string>();

  constructor(session: Session, site: string, queue: string) {
    this.stored = session.caller.command(site, queue);
    this.#session = session;
    this.#queue = queue;
  }

  /** Takes the workflow's activity, unless another client is quicker, and reports how the command has ended. Returns what went wrong. */
  async serve(output: 'stdout' | 'stderr'): Promise<string | undefined> {
    const task = await this.#poll();
    if (!task?.taskToken.length) return undefined;
    const host: unknown = defaultPayloadConverter.fromPayload(task.input?.payloads?.[0] ?? {});
    const key = `${task.workflowExecution?.runId} ${task.activityId}`;
    const report = (send: (client: Client) => Promise<void>): Promise<unknown> =>
      // An activity that has timed out meanwhile is offered again.
      toleratingOutage(this.#session, async () => send(await this.#session.temporal())).catch(() => undefined);
    const heartbeats = setInterval(
      () => void report(({ activity }) => activity.heartbeat(task.taskToken)),
      HEARTBEAT_MS,
    );
    try {
      const problem = this.#succeeded.has(key) ? undefined : await this.stored.run(host, output);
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
}
