// Runs operations for the command line and the library: on the server that they are logged in to, or else here.
import type { Session, SessionOptions } from '../operations/session.ts';
import type { OperationName, OptionsOf, ResultOf } from '../operations/table.ts';
import { findLogin, type Login } from './login.ts';

export class Operator {
  readonly #options: SessionOptions;
  #session: Promise<Session> | undefined;
  /** Each ends an operation that is under way on a server. */
  readonly #open = new Set<AbortController>();

  constructor(options: SessionOptions = {}) {
    this.#options = options;
  }

  async run<Name extends OperationName>(name: Name, options: OptionsOf<Name>): Promise<ResultOf<Name>> {
    const { env = process.env } = this.#options;
    const login = findLogin(env);
    if (login) return this.#runOn(login, name, options, env);
    this.#session ??= import('../operations/session.ts').then(({ Session }) => new Session(this.#options));
    const [session, { runOperation }] = await Promise.all([this.#session, import('../operations/table.ts')]);
    return runOperation(session, name, options);
  }

  async close(): Promise<void> {
    for (const closing of this.#open) closing.abort();
    await (await this.#session)?.close();
  }

  async #runOn<Name extends OperationName>(
    login: Login,
    name: Name,
    options: OptionsOf<Name>,
    env: NodeJS.ProcessEnv,
  ): Promise<ResultOf<Name>> {
    const closing = new AbortController();
    this.#open.add(closing);
    try {
      return await (await import('./remote.ts')).runRemotely(login, name, options, { env, signal: closing.signal });
    } finally {
      this.#open.delete(closing);
    }
  }
}
