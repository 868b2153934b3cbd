// Has the server run one operation, and does this computer's part in it.
import { checkArguments } from '../operations/arguments.ts';
import type { OperationName, OptionsOf, ResultOf } from '../operations/table.ts';
import { ServiceError } from '../worker/process/settings.ts';
import { openSocket } from './connection.ts';
import type { Login } from './login.ts';
import { OwnComputer } from './own-computer.ts';
import { connectSides, resultOf, REVOKED, SILENCE_MS, type ClientSide, type ServerSide } from './protocol.ts';

export async function runRemotely<Name extends OperationName>(
  login: Login,
  name: Name,
  options: OptionsOf<Name>,
  { env, signal: closing }: { env: NodeJS.ProcessEnv; signal?: AbortSignal },
): Promise<ResultOf<Name>> {
  checkArguments(name, options);
  const entries = Object.entries(options as object);
  const isLive = ([, value]: [string, unknown]): boolean => typeof value === 'function' || value instanceof AbortSignal;
  const { signal } = options as { signal?: AbortSignal };
  const computer = new OwnComputer(options as object, env);
  const socket = await openSocket(login);

  // What a callback throws ends the operation, as it does on this computer.
  let failure: Error | undefined;
  const fail = (error: unknown): void => {
    failure ??= error as Error;
    server.$close();
  };
  const server = connectSides<ServerSide, ClientSide>(socket, computer.side, fail);
  const silence = setTimeout(() => socket.terminate(), SILENCE_MS);
  socket.on('ping', () => silence.refresh());
  socket.on('close', (code) => fail(lossOf(login.url, code)));
  const abort = (): void => void server.abort.asEvent().catch(() => undefined);
  const close = (): void => fail(new Error('The client was closed. What the server has begun goes on.'));
  try {
    closing?.throwIfAborted();
    const data = Object.fromEntries(entries.filter((entry) => !isLive(entry)));
    const running = server.run(
      name,
      computer.withoutOwn(data),
      entries.filter(isLive).map(([key]) => key),
    );
    // After the request, which leaves in a later microtask.
    if (signal?.aborted) setImmediate(abort);
    signal?.addEventListener('abort', abort);
    closing?.addEventListener('abort', close);
    return resultOf(await running.catch((error: Error) => Promise.reject(failure ?? error))) as ResultOf<Name>;
  } finally {
    signal?.removeEventListener('abort', abort);
    closing?.removeEventListener('abort', close);
    clearTimeout(silence);
    socket.terminate();
    await computer.tidy();
  }
}

function lossOf(url: string, code: number): Error {
  if (code === REVOKED) return new ServiceError(`${url} has revoked this token. What the server has begun goes on.`);
  return new ServiceError(
    `The connection to ${url} was lost. What the server has begun goes on. Run the command again to finish it, or to follow it.`,
  );
}
