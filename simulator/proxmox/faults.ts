import { z } from 'zod';
import type { LoggedRequest } from './request-log.ts';

const faultSchema = z.discriminatedUnion('kind', [
  z.strictObject({ kind: z.literal('refuse'), status: z.int().min(400).max(599).default(500), message: z.string() }),
  z.strictObject({ kind: z.literal('loseReply'), reply: z.literal(['reset', 596]).default('reset') }),
  z.strictObject({ kind: z.literal('landLate'), reply: z.literal(['none', 'reset', 596]).default('none') }),
  z.strictObject({ kind: z.literal('taskFails'), message: z.string(), log: z.array(z.string()).default([]) }),
  // Only the hand-over of a disk to another VM has the later two moments.
  z.strictObject({ kind: z.literal('taskDies'), at: z.enum(['work', 'afterRename', 'afterRelease']).default('work') }),
  z.strictObject({ kind: z.literal('taskWarns'), message: z.string().default('something needs attention') }),
  z.strictObject({ kind: z.literal('taskHeld'), at: z.enum(['start', 'work']).default('work') }),
  z.strictObject({ kind: z.literal('leaveDisk'), message: z.string().default('volume is in use') }),
]);

const pattern = z.union([z.instanceof(RegExp), z.string()]).transform((source, context) => {
  try {
    return new RegExp(source);
  } catch {
    context.addIssue('not a regular expression');
    return z.NEVER;
  }
});

export const faultRuleSchema = z.strictObject({
  match: z
    .strictObject({
      method: z.enum(['GET', 'POST', 'PUT', 'DELETE']).optional(),
      route: z.string().optional(),
      path: pattern.optional(),
      params: z.record(z.string(), z.union([z.string(), z.number()]).transform(String)).optional(),
      when: z.custom<(request: LoggedRequest) => boolean>((value) => typeof value === 'function').optional(),
      nth: z.int().min(1).default(1),
    })
    .prefault({}),
  times: z.union([z.int().min(1), z.literal(Infinity)]).default(1),
  fault: faultSchema,
});

export type Fault = z.output<typeof faultSchema>;
export type FaultRule = z.input<typeof faultRuleSchema>;

export interface FaultHandle {
  /** How often the fault has struck. A held task counts from the moment it stands still. */
  readonly fired: number;
  /** Lets late requests and held tasks go on, now and from now on. Resolves once the late requests have run. */
  release(): Promise<void>;
  remove(): void;
}

export class InjectedFault implements FaultHandle {
  fired = 0;
  readonly fault: Fault;
  readonly released: Promise<void>;
  readonly #match: z.output<typeof faultRuleSchema>['match'];
  readonly #late: Promise<unknown>[] = [];
  #toSkip: number;
  #remaining: number;
  #removed = false;
  #open = (): void => undefined;

  constructor({ match, times, fault }: z.output<typeof faultRuleSchema>) {
    this.fault = fault;
    this.#match = match;
    this.#toSkip = match.nth - 1;
    this.#remaining = times;
    this.released = new Promise((resolve) => (this.#open = resolve));
  }

  async release(): Promise<void> {
    this.#open();
    await Promise.all(this.#late);
  }

  remove(): void {
    this.#removed = true;
  }

  /** Counts the request if it matches, and says whether the fault is due. */
  isDue(request: LoggedRequest): boolean {
    return !this.#removed && this.#remaining > 0 && this.#matches(request) && this.#toSkip-- <= 0;
  }

  claim(): void {
    this.#remaining--;
  }

  /** The task that claimed the fault ended before it could strike, so the next one gets it. */
  unclaim(): void {
    this.#remaining++;
  }

  fire(request: LoggedRequest): void {
    this.fired++;
    request.fault = this.fault.kind;
  }

  afterRelease<T>(run: () => Promise<T>): Promise<T> {
    const result = this.released.then(run);
    this.#late.push(result);
    return result;
  }

  #matches(request: LoggedRequest): boolean {
    const { method, route, path, params = {}, when } = this.#match;
    if ((method && method !== request.method) || (route && route !== request.route)) return false;
    if (path && request.path.search(path) < 0) return false;
    return Object.entries(params).every(([name, value]) => request.params[name] === value) && (when?.(request) ?? true);
  }
}

export class Faults {
  readonly #injected: InjectedFault[] = [];

  add(rule: z.output<typeof faultRuleSchema>): FaultHandle {
    const injected = new InjectedFault(rule);
    this.#injected.push(injected);
    return injected;
  }

  forRequest(request: LoggedRequest): InjectedFault | undefined {
    return this.#claim(request, ['refuse', 'loseReply', 'landLate']);
  }

  forTask(request: LoggedRequest, type: string): InjectedFault | undefined {
    const kinds: Fault['kind'][] = ['taskFails', 'taskDies', 'taskWarns', 'taskHeld'];
    return this.#claim(request, type === 'qmdestroy' ? [...kinds, 'leaveDisk'] : kinds);
  }

  #claim(request: LoggedRequest, kinds: Fault['kind'][]): InjectedFault | undefined {
    // Every rule sees every request, so that one rule's `nth` does not depend on another's.
    const [first] = this.#injected.filter((rule) => kinds.includes(rule.fault.kind) && rule.isDue(request));
    first?.claim();
    return first;
  }
}
