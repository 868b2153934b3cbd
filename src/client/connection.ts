// Opens the WebSocket to a server. The token is sent only once the server's certificate is trusted.
import type { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect, type TLSSocket } from 'node:tls';
import { WebSocket } from 'ws';
import { ServiceError, SettingsError } from '../worker/process/settings.ts';
import type { Login } from './login.ts';
import { OPERATIONS_PATH, ownVersion, VERSION_HEADER } from './protocol.ts';

const CONNECT_MS = 15_000;

/** Shakes hands, and sends nothing. */
export async function shakeHands(url: string): Promise<{ socket: TLSSocket; certificate: X509Certificate }> {
  const { hostname, port } = new URL(url);
  const host = hostname.replace(/^\[|\]$/g, '');
  const socket = connect({
    ...{ host, port: Number(port || 443), servername: isIP(host) ? undefined : host },
    ...{ ALPNProtocols: ['http/1.1'], rejectUnauthorized: false },
  });
  await once(socket, 'secureConnect', { signal: AbortSignal.timeout(CONNECT_MS) }).catch(
    ({ code }: NodeJS.ErrnoException) => {
      socket.destroy();
      const why = code === 'ABORT_ERR' ? 'it does not answer' : code;
      throw new ServiceError(
        `The server at ${url} cannot be reached (${why}). Check that \`slipway server\` runs there.`,
      );
    },
  );
  return { socket: socket.setNoDelay(), certificate: socket.getPeerX509Certificate() as X509Certificate };
}

export async function openSocket({ url, token, fingerprint }: Login): Promise<WebSocket> {
  const { socket, certificate } = await shakeHands(url);
  if (fingerprint ? certificate.fingerprint256 !== fingerprint : !socket.authorized) {
    socket.destroy();
    throw new SettingsError(
      `${url} shows a certificate with the fingerprint ${certificate.fingerprint256}, which ` +
        `${fingerprint ? 'is not the one that you gave' : `is not trusted (${String(socket.authorizationError)})`}. ` +
        'The token was not sent. If `slipway server` prints or logs that fingerprint, give it as SLIPWAY_SERVER_FINGERPRINT, ' +
        'or to `slipway login --fingerprint`.',
    );
  }
  const webSocket = new WebSocket(url.replace('https', 'wss') + OPERATIONS_PATH, {
    headers: { authorization: `Bearer ${token}`, [VERSION_HEADER]: ownVersion() },
    createConnection: () => socket,
    handshakeTimeout: CONNECT_MS,
    maxPayload: 0,
  });
  return new Promise((resolve, reject) => {
    webSocket.on('open', () => resolve(webSocket));
    webSocket.on('error', ({ message }) =>
      reject(new ServiceError(`The server at ${url} did not answer (${message}).`)),
    );
    webSocket.on('unexpected-response', (_request, response) => {
      void refusalOf(url, response)
        .then(reject, reject)
        .finally(() => socket.destroy());
    });
  });
}

async function refusalOf(url: string, response: IncomingMessage): Promise<Error> {
  const { statusCode: status } = response;
  if (status === 401)
    return new SettingsError(
      `${url} does not know this token. It may have been revoked. Someone who has access can make another, with \`slipway token create NAME\`.`,
    );
  if (status === 409 || status === 429) return new ServiceError(`${url}: ${(await text(response)).trim()}`);
  return new ServiceError(
    `${url} answered with ${status}, as no Slipway server does. Give the URL that \`slipway server\` prints.`,
  );
}
