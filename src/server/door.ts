// The server's one port. gRPC clients offer only HTTP/2, and browsers and Slipway's clients get HTTP/1.1, so the TLS
// handshake tells them apart.
import * as grpc from '@grpc/grpc-js';
import type { Client } from '@temporalio/client';
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import type { Socket } from 'node:net';
import { createServer, type SecureContextOptions, type TLSSocket } from 'node:tls';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import type { TemporalService } from '../temporal/settings.ts';
import { slipwayHome } from '../worker/home/folder.ts';
import { parseListen, SettingsError } from '../worker/process/settings.ts';
import { portOf, type Dial } from '../worker/service/gate.ts';
import { MAX_HEADER_BYTES, MAX_REQUEST_BYTES, uiProxy } from '../worker/service/ui-proxy.ts';
import { autoscalerAuthority, serveAutoscalers } from './autoscaler/index.ts';
import type { Certificate } from './certificate.ts';
import { Guard } from './guard.ts';
import { serveOperations } from './operations.ts';
import { serveTemporalApi } from './temporal-api.ts';
import { serveWeb } from './web.ts';

/** What is behind the door. */
export interface Inside {
  temporal: Client;
  service: TemporalService;
  /** Its URL, or what connects to it. */
  ui: string | Dial | undefined;
  metrics: Registry;
}

export interface Door {
  port: number;
  /** Until then, connections wait. */
  open(inside: Inside): void;
  useCertificate(certificate: Certificate): void;
  close(): void;
}

const CONNECTIONS = { all: 4096, fromOneAddress: 256 };
const HANDSHAKE_MS = 10_000;
/** Longer than a worker's poll. */
const IDLE_MS = 120_000;

export async function listenAt(listen: string, first: Certificate, env: NodeJS.ProcessEnv, log: Logger): Promise<Door> {
  const home = slipwayHome(env);
  const ca = await autoscalerAuthority(home);
  const contextOf = ({ cert, key }: Certificate): SecureContextOptions => ({ cert, key, ca });
  const server = createServer({
    ...contextOf(first),
    // Only autoscalers have a certificate. A browser has none of their authority, and so offers none.
    ...{ requestCert: true, rejectUnauthorized: false },
    ALPNProtocols: ['http/1.1', 'h2'],
    handshakeTimeout: HANDSHAKE_MS,
  });
  const [sockets, closers] = [new Set<Socket>(), [] as (() => void)[]];
  server.maxConnections = CONNECTIONS.all;
  server.on('connection', (socket: Socket) => {
    const fromThere = [...sockets].filter(({ remoteAddress }) => remoteAddress === socket.remoteAddress);
    if (fromThere.length >= CONNECTIONS.fromOneAddress) return void socket.destroy();
    sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  server.on('tlsClientError', (_error, socket) => socket.destroy());

  let opened: (receive: (socket: TLSSocket) => void) => void;
  const opening = new Promise<(socket: TLSSocket) => void>((resolve) => (opened = resolve));
  server.on('secureConnection', (socket) => {
    socket.setNoDelay().on('error', () => socket.destroy());
    void opening.then((receive) => socket.destroyed || receive(socket));
  });

  await once(server.listen(parseListen('--listen', listen)), 'listening').catch(({ code }: NodeJS.ErrnoException) => {
    throw new SettingsError(`--listen: cannot listen on ${listen} (${code}). Choose another.`);
  });
  const port = portOf(server);

  function open({ temporal, service, ui, metrics }: Inside): void {
    const guard = new Guard(home);
    const web = createHttpServer(
      { headersTimeout: HANDSHAKE_MS, maxHeaderSize: MAX_HEADER_BYTES },
      serveWeb({ guard, port, metrics, ui: ui ? uiProxy(ui) : undefined }),
    );
    web.setTimeout(IDLE_MS).on('upgrade', serveOperations({ guard, env, log, temporal, hasUi: !!ui }));
    // It never listens itself, and this is what starts its check for requests that come too slowly.
    web.emit('listening');
    const api = new grpc.Server({
      ...{ 'grpc.max_receive_message_length': MAX_REQUEST_BYTES, 'grpc.max_concurrent_streams': 256 },
      ...{ 'grpc.max_connection_idle_ms': IDLE_MS, 'grpc.enable_channelz': 0 },
    });
    closers.push(
      serveTemporalApi(api, guard, service),
      () => guard.close(),
      () => api.forceShutdown(),
      () => web.close(),
    );
    serveAutoscalers(api, { temporal, home, authority: ca, log });
    const injector = api.createConnectionInjector(grpc.ServerCredentials.createInsecure());
    opened((socket) =>
      socket.alpnProtocol === 'h2' ? injector.injectConnection(socket) : web.emit('connection', socket),
    );
  }

  return {
    port,
    open,
    useCertificate: (certificate) => server.setSecureContext(contextOf(certificate)),
    close() {
      server.close();
      for (const close of closers) close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
