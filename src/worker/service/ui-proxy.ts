// Passes requests on to Temporal's UI, for the embedded service's gate and for the server's door.
import { createProxyServer } from 'httpxy';
import { Agent, type IncomingMessage, type ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { Asker } from '../../core/asker.ts';
import { parseJson } from '../../core/schema.ts';
import { MiB } from '../../core/sizes.ts';
import { stamp } from '../../temporal/stamp.ts';
import type { Dial } from './gate.ts';

export type UiProxy = (request: IncomingMessage, response: ServerResponse, asker: Asker) => Promise<void>;

/** Temporal's own limit for a message. */
export const MAX_REQUEST_BYTES = 4 * MiB;

/** The UI puts a page's whole Markdown into the URL of a frame. */
export const MAX_HEADER_BYTES = 256 * 1024;

/** The routes that start a workflow or ask something of some. */
const ASKS =
  /^\/api\/v1\/namespaces\/[^/]+\/(workflows\/[^/]+(\/(signal(-with-start)?\/[^/]+|terminate|cancel|reset))?|batch-operations\/[^/]+)$/;

/** False for a request that a page of another site made. A person may still follow a link from such a page. */
export function isFromOwnPage({ method, headers }: IncomingMessage, scheme: 'http' | 'https'): boolean {
  const { host, origin, 'sec-fetch-site': site = 'none', 'sec-fetch-dest': destination } = headers;
  if (origin !== undefined && origin !== `${scheme}://${host}`) return false;
  return site === 'none' || site === 'same-origin' || (method === 'GET' && destination === 'document');
}

export function refuse(response: ServerResponse, status: number, reason: string): void {
  if (response.headersSent) return void response.destroy();
  response.writeHead(status, { 'content-type': 'text/plain', connection: 'close' }).end(`${reason}\n`);
}

/** Undefined once the request has been refused. */
export async function readBody(
  request: IncomingMessage,
  response: ServerResponse,
  limit: number,
): Promise<Buffer | undefined> {
  if (request.headers['transfer-encoding']) return void refuse(response, 411, 'Give the request a Content-Length.');
  if (Number(request.headers['content-length'] ?? 0) <= limit) return buffer(request);
  return void refuse(response, 413, `A request may have ${limit} bytes at most.`);
}

/** `ui` is its URL, or connects to it. */
export function uiProxy(ui: string | Dial): UiProxy {
  const proxy = createProxyServer({
    ...(typeof ui === 'string' ? { target: ui, changeOrigin: true } : { target: 'http://ui', agent: agentOn(ui) }),
    autoRewrite: true,
  });
  return async (request, response, asker) => {
    try {
      const given = await readBody(request, response, MAX_REQUEST_BYTES);
      const body = given && stamped(request, given, asker);
      if (!body) return;
      if (body.length > 0) request.headers['content-length'] = String(body.length);
      await proxy.web(request, response, { buffer: Readable.from(body) });
    } catch {
      refuse(response, 502, 'The Temporal UI does not answer.');
    }
  };
}

function stamped({ method, url = '' }: IncomingMessage, body: Buffer, asker: Asker): Buffer {
  const [path = ''] = url.split('?');
  const request = method === 'POST' && ASKS.test(path) && parseJson(body.toString() || '{}');
  if (!request || typeof request !== 'object') return body;
  stamp(request as Record<string, unknown>, asker, { isReset: /\/workflows\/[^/]+\/reset$/.test(path) });
  return Buffer.from(JSON.stringify(request));
}

const agentOn = (dial: Dial): Agent =>
  Object.assign(new Agent(), {
    createConnection(_options: unknown, done: (error: unknown, socket?: unknown) => void): void {
      dial().then((socket) => done(null, socket.resume()), done);
    },
  });
