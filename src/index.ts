// The command line's operations, for programs. docs/library.md shows how to use them.
import { apply, type ApplyOptions } from './operations/apply.ts';
import { remove, type DeleteOptions } from './operations/delete.ts';
import type { Progress } from './operations/follow.ts';
import { describe, get, type Description, type GetOptions } from './operations/get.ts';
import { kindNamed, type ItemOf, type KindName } from './operations/kinds/index.ts';
import type { Plan, PlanOptions } from './operations/plan.ts';
import { retry, type RetryOptions } from './operations/retry.ts';
import { scale, type ScaleOptions } from './operations/scale.ts';
import { Session, type SessionOptions } from './operations/session.ts';

export { InputError } from './operations/errors.ts';
export { StatusUpdater } from './operations/status-updater.ts';
export type {
  ApplyOptions,
  DeleteOptions,
  Description,
  GetOptions,
  Plan,
  PlanOptions,
  Progress,
  RetryOptions,
  ScaleOptions,
};
export type Machine = ItemOf<'machines'>;
export type Pool = ItemOf<'pools'>;

/**
 * It connects at the first call, to the same service as the command line would. Bad input is an `InputError`, and
 * nothing was done. A machine that fails is a result, not an exception.
 */
export class Slipway {
  readonly #session: Session;

  constructor(options?: SessionOptions) {
    this.#session = new Session(options);
  }

  apply(options: ApplyOptions): Promise<Progress[]> {
    return apply(this.#session, options);
  }

  /** What `apply` would do. It writes nothing. */
  async plan(options: PlanOptions): Promise<Plan> {
    return (await import('./operations/plan.ts')).plan(this.#session, options);
  }

  async get<Name extends KindName>(kind: Name, options: GetOptions = {}): Promise<ItemOf<Name>[]> {
    return (await get(this.#session, kindNamed(kind), options)) as ItemOf<Name>[];
  }

  describe(name: string, options: { namespace?: string } = {}): Promise<Description> {
    return describe(this.#session, name, options.namespace);
  }

  retry(options: RetryOptions): Promise<Progress[]> {
    return retry(this.#session, options);
  }

  scale(options: ScaleOptions): Promise<Progress[]> {
    return scale(this.#session, options);
  }

  delete(options: DeleteOptions): Promise<Progress[]> {
    return remove(this.#session, options);
  }

  /** Lets the process end, and the embedded service leave once it is idle. */
  close(): Promise<void> {
    return this.#session.close();
  }
}
