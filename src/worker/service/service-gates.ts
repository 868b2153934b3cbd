// The only two ports that the embedded service opens on the computer: Temporal's API, and its UI.
import { createServer } from 'node:http';
import type { Socket } from 'node:net';
import { localAsker } from '../../temporal/local-asker.ts';
import type { DevServer } from './dev-server.ts';
import { forwardTo, LOOPBACK, openGate, type Dial, type Gate, type GateOptions } from './gate.ts';
import type { EmbeddedSettings } from './settings.ts';
import { isFromOwnPage, MAX_HEADER_BYTES, refuse, uiProxy } from './ui-proxy.ts';

export interface ServiceGatesOptions {
  ports: EmbeddedSettings['ports'];
  admits: GateOptions['admits'];
  dial: DevServer['dial'];
  onNotice: (message: string) => void;
}

export interface ServiceGates {
  addresses: { address: string; ui: string };
  close(): void;
}

export async function openGates({ ports, admits, dial, onNotice }: ServiceGatesOptions): Promise<ServiceGates> {
  const open = async (what: string, port: number, serve: GateOptions['serve']): Promise<Gate> => {
    const gate = await openGate({ port, admits, serve });
    if (port === 0 || port === gate.port) return gate;
    onNotice(
      `Port ${port} is taken, so ${what} is at ${LOOPBACK}:${gate.port}. What answers on ${port} is not this service.`,
    );
    return gate;
  };
  const [toApi, toUi]: [Dial, Dial] = [() => dial('grpc'), () => dial('ui')];
  // The API takes only HTTP/2 without TLS, which no browser speaks.
  const api = await open('Temporal', ports.grpc, forwardTo(toApi));
  const ui = await open('the Temporal UI', ports.ui, serveUi(toUi));
  return {
    addresses: { address: `${LOOPBACK}:${api.port}`, ui: `http://${LOOPBACK}:${ui.port}` },
    close: () => [api, ui].forEach((gate) => gate.close()),
  };
}

// Serves Temporal's UI to its own pages only. The UI itself answers to any Host, so DNS rebinding would reach it.

/** With any port, since `ssh -L` may bring the UI to another. */
const LOCAL_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

/** Returns what serves a gate's connections. */
function serveUi(dial: Dial): (socket: Socket) => void {
  const [proxy, asker] = [uiProxy(dial), localAsker('ui')];
  const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES }, (request, response) => {
    if (LOCAL_HOST.test(request.headers.host ?? '') && isFromOwnPage(request, 'http'))
      void proxy(request, response, asker);
    else refuse(response, 403, 'Open the Temporal UI at 127.0.0.1 or localhost.');
  });
  return (socket) => {
    server.emit('connection', socket);
    socket.resume();
  };
}
