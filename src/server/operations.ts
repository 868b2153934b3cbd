// Runs operations for clients, each over a WebSocket of its own. src/client/protocol.ts has the calls.
import type { Client } from '@temporalio/client';
import { STATUS_CODES, type IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Logger } from 'pino';
import { WebSocketServer, type WebSocket } from 'ws';
import { z } from 'zod';
import * as protocol from '../client/protocol.ts';
import { InputError } from '../operations/errors.ts';
import { Session, uiUrlOf, type TemporalConnection } from '../operations/session.ts';
import { isOperation, runOperation } from '../operations/table.ts';
import { askingAs } from '../temporal/client.ts';
import { hashOfBearer, REFUSALS, type Guard, type Pass } from './guard.ts';
import { RemoteCaller } from './remote-caller.ts';
import { STATUSES } from './sign-in.ts';
import { Uploads } from './uploads.ts';

interface Options {
  guard: Guard;
  env: NodeJS.ProcessEnv;
  log: Logger;
  temporal: Client;
  hasUi: boolean;
}

const MOST_OPEN_FOR_A_TOKEN = 100;

const requestSchema = z.tuple([z.string(), z.record(z.string(), z.unknown()), z.array(z.string())]);

export function serveOperations(options: Options): (request: IncomingMessage, socket: Duplex, head: Buffer) => void {
  const { guard, log } = options;
  const server = new WebSocketServer({ noServer: true, maxPayload: protocol.MAX_MESSAGE_BYTES });
  const [version, uploads, open] = [protocol.ownVersion(), new Uploads(options), new Map<WebSocket, string>()];

  async function admit({ url, headers, socket }: IncomingMessage): Promise<Pass | [status: number, why: string]> {
    const pass = await guard.admit(hashOfBearer(headers.authorization), socket.remoteAddress);
    if (typeof pass === 'string') return [STATUSES[pass], REFUSALS[pass]];
    if (url !== protocol.OPERATIONS_PATH) return [404, 'There is no such WebSocket.'];
    const theirs = String(headers[protocol.VERSION_HEADER]);
    if (theirs !== version)
      return [
        409,
        `The server is Slipway ${version}, and this client is ${theirs}. Install ${version} here. Nothing was done.`,
      ];
    if ([...open.values()].filter((hash) => hash === pass.hash).length >= MOST_OPEN_FOR_A_TOKEN)
      return [429, `This token has ${MOST_OPEN_FOR_A_TOKEN} commands under way. Wait for some to end.`];
    return pass;
  }

  async function upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const pass = await admit(request);
    if (Array.isArray(pass)) {
      const [status, why] = pass;
      return void socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${why}\n`, () =>
        socket.destroy(),
      );
    }
    server.handleUpgrade(request, socket, head, (client) => {
      open.set(
        client.on('close', () => open.delete(client)),
        pass.hash,
      );
      serveClient(client, pass, `https://${request.headers.host}`, { ...options, uploads });
    });
  }

  return (request, socket, head) =>
    void upgrade(request, socket, head).catch((err: unknown) => {
      log.warn({ err }, 'A client could not be served');
      socket.destroy();
    });
}

function serveClient(socket: WebSocket, pass: Pass, url: string, options: Options & { uploads: Uploads }): void {
  const { guard, env, log, uploads } = options;
  const [abandoning, interrupting] = [new AbortController(), new AbortController()];
  let hasRun = false;

  async function run(...request: unknown[]): Promise<unknown> {
    // A socket that is being closed still delivers what its client sends.
    abandoning.signal.throwIfAborted();
    const [name, data, live] = requestSchema.parse(request);
    if (hasRun || !isOperation(name))
      throw new InputError('This server has no such operation. Use the same build of Slipway on both sides.');
    hasRun = true;
    log.debug({ by: pass.name, operation: name }, 'Running an operation');
    const asker = { by: pass.name, via: 'command' } as const;
    const temporal = connectionOf(askingAs(options.temporal, asker), options.hasUi ? url : undefined);
    const caller = new RemoteCaller(client, uploads);
    const session = new Session({ env }, { asker, caller, temporal, abandoned: abandoning.signal });
    const standIns = live.map((key) => [key, key === 'signal' ? interrupting.signal : callbackFor(key)] as const);
    return runOperation(session, name, { ...data, ...Object.fromEntries(standIns) });
  }

  const callbackFor =
    (option: string) =>
    (...parameters: unknown[]): Promise<unknown> => {
      const answer = client.callback(option, parameters);
      // Operations do not wait for callbacks that only tell.
      answer.catch(() => undefined);
      return answer;
    };

  function abandon(code?: number): void {
    abandoning.abort(new Error('The client has gone.'));
    interrupting.abort();
    client.$close();
    socket.close(code);
  }

  // First, so that nothing that comes after a revocation is acted on.
  socket.on('message', () => guard.isValid(pass) || abandon(protocol.REVOKED));
  const side: protocol.ServerSide = {
    run: (...request) => run(...request).then((result) => ({ result }), protocol.outcomeOf),
    abort: () => interrupting.abort(),
  };
  const client = protocol.connectSides<protocol.ClientSide, protocol.ServerSide>(socket, side, () => abandon());
  const release = guard.hold(pass, () => abandon(protocol.REVOKED));
  const pings = setInterval(() => socket.ping(), protocol.PING_MS);
  const silence = setTimeout(() => socket.terminate(), protocol.SILENCE_MS);
  socket.on('pong', () => silence.refresh());
  socket.on('error', () => abandon());
  socket.on('close', () => {
    abandon();
    release();
    clearInterval(pings);
    clearTimeout(silence);
  });
}

/** Its links lead to the UI at the address by which the client came. */
const connectionOf = (client: Client, ui: string | undefined): TemporalConnection => ({
  ...{ client, address: ui ?? '', embedded: false },
  uiUrl: (workflowId) => uiUrlOf({ ui, namespace: client.options.namespace }, workflowId),
  close: () => Promise.resolve(),
});
