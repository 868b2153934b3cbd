import { setImmediate as nextTurn } from 'node:timers/promises';
import { ApiError, errorText } from '../errors.ts';
import type { Fault, InjectedFault } from '../faults.ts';
import type { LoggedRequest } from '../request-log.ts';
import { epochSeconds, sleep, within } from './time.ts';

export interface TaskSpec {
  node: string;
  type: string;
  id: string;
  user: string;
  sabotage?: { injected: InjectedFault; request: LoggedRequest };
}

export type TaskBody = (task: Task) => Promise<void>;

/** An injected failure, whose text becomes the exit status as it is. */
class InjectedFailure extends Error {}

/** The worker is gone: nothing more runs, not even its clean-up. */
class Killed extends Error {}

const hex = (value: number): string => value.toString(16).toUpperCase().padStart(8, '0');

export class Task {
  readonly spec: TaskSpec;
  readonly pid: number;
  readonly pstart = Math.floor(performance.now() / 10) + 1_000_000;
  readonly starttime = epochSeconds();
  readonly upid: string;
  readonly log: string[] = [];
  readonly done: Promise<void>;
  endtime: number | undefined;
  exitstatus: string | undefined;
  readonly #abort = new AbortController();
  #sabotage: TaskSpec['sabotage'];
  #warnings = 0;

  constructor(spec: TaskSpec, pid: number, body: TaskBody) {
    this.spec = spec;
    this.pid = pid;
    this.#sabotage = spec.sabotage;
    const stamp = [pid, this.pstart, this.starttime].map(hex).join(':');
    this.upid = `UPID:${spec.node}:${stamp}:${spec.type}:${spec.id}:${spec.user}:`;
    this.done = this.#run(body);
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  get succeeded(): boolean {
    return /^(OK|WARNINGS: \d+)$/.test(this.exitstatus ?? '');
  }

  print(line: string): void {
    this.log.push(line);
  }

  warn(line: string): void {
    this.#warnings++;
    this.print(`WARN: ${line}`);
  }

  interrupt(): void {
    this.#abort.abort(new ApiError('received interrupt'));
  }

  kill(): void {
    this.#abort.abort(new Killed());
  }

  /** The slow middle of a task, with its locks held and its result still to come. Injected faults strike here. */
  async work(seconds = 0): Promise<void> {
    await sleep(seconds, this.signal);
    await this.#hold();
    const failure = this.strike('taskFails');
    for (const line of failure?.log ?? []) this.print(line);
    if (failure) throw new InjectedFailure(failure.message);
    this.mayDie('work');
    const warning = this.strike('taskWarns');
    if (warning) this.warn(warning.message);
  }

  mayDie(at: Extract<Fault, { kind: 'taskDies' }>['at']): void {
    const fault = this.#sabotage?.injected.fault;
    if (fault?.kind === 'taskDies' && fault.at === at && this.strike('taskDies')) throw new Killed();
  }

  /** Runs `body`; if that fails, cleans up and rewords the error. */
  async attempt<T>(body: () => Promise<T>, reword: (cause: string) => string, cleanUp?: () => void): Promise<T> {
    try {
      return await body();
    } catch (error) {
      if (error instanceof Killed) throw error;
      cleanUp?.();
      throw error instanceof InjectedFailure ? error : new ApiError(reword(errorText(error)));
    }
  }

  /** Fires this task's injected fault if it is of that kind. */
  strike<Kind extends Fault['kind']>(kind: Kind): Extract<Fault, { kind: Kind }> | undefined {
    if (this.#sabotage?.injected.fault.kind !== kind) return undefined;
    const { injected, request } = this.#sabotage;
    this.#sabotage = undefined;
    injected.fire(request);
    return injected.fault as Extract<Fault, { kind: Kind }>;
  }

  async #hold(): Promise<void> {
    const released = this.#sabotage?.injected.released;
    if (released && this.strike('taskHeld')) await within(Infinity, released, this.signal);
    this.signal.throwIfAborted();
  }

  async #run(body: TaskBody): Promise<void> {
    try {
      await nextTurn();
      const fault = this.#sabotage?.injected.fault;
      if (fault?.kind === 'taskHeld' && fault.at === 'start') await this.#hold();
      await body(this);
      // A task that found nothing to do has not met its fault yet.
      if (this.#sabotage) await this.work();
      this.exitstatus = this.#warnings > 0 ? `WARNINGS: ${this.#warnings}` : 'OK';
      this.print(`TASK ${this.exitstatus}`);
    } catch (error) {
      this.exitstatus = error instanceof Killed ? 'unexpected status' : errorText(error).trim().replaceAll('\n', ' ');
      if (!(error instanceof Killed)) this.print(`TASK ERROR: ${this.exitstatus}`);
    }
    this.#sabotage?.injected.unclaim();
    this.endtime = epochSeconds();
  }
}

const indexBytes = 50_000;

/** One node's tasks. Lists read only the current index file and the one before it, so old tasks drop out. */
export class TaskIndex {
  readonly running = new Set<Task>();
  #current: Task[] = [];
  #previous: Task[] = [];
  #bytes = 0;

  add(task: Task): void {
    this.running.add(task);
    void task.done.then(() => this.#archive(task));
  }

  /** Latest first. */
  get finished(): Task[] {
    return [...this.#previous, ...this.#current].reverse();
  }

  #archive(task: Task): void {
    this.running.delete(task);
    this.#current.push(task);
    this.#bytes += `${task.upid} ${hex(task.endtime ?? 0)} ${task.exitstatus}\n`.length;
    if (this.#bytes <= indexBytes) return;
    [this.#previous, this.#current, this.#bytes] = [this.#current, [], 0];
  }
}
