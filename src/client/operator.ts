// Runs operations for the command line and the library: on the server that they are logged in to, or else here.
import type { Session, SessionOptions } from '../operations/session.ts';
import type { OperationName, OptionsOf, ResultOf } from '../operations/table.ts';
import { findLogin } from './login.ts';

export class Operator {
  readonly #options: SessionOptions;
  #session: Promise<Session> | undefined;
  #closing = new AbortController();

  constructor(options: SessionOptions = {}) {
    this.#options = options;
  }

  async run<Name extends OperationName>(name: Name, options: OptionsOf<Name>): Promise<ResultOf<Name>> {
    const { env = process.env } = this.#options;
    const login = findLogin(env);
    if (login)
      return (await import('./remote.ts')).runRemotely(login, name, options, { env, signal: this.#closing.signal });
    this.#session ??= import('../operations/session.ts').then(({ Session }) => new Session(this.#options));
    const [session, { runOperation }] = await Promise.all([this.#session, import('../operations/table.ts')]);
    return runOperation(session, name, options);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#closing = new AbortController();
    await (await this.#session)?.close();
  }
}
