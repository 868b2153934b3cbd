import { Agent } from 'undici';
import { z } from 'zod';
import type { Connection } from '../../model/connection.ts';
import { ReasonError } from '../../model/reasons.ts';
import type { Body } from './encoding.ts';
import { ProxmoxError } from './errors.ts';
import { NotConnected, trustingConnector } from './tls.ts';

export type Method = 'GET' | 'POST' | 'PUT' | 'DELETE';

export interface HttpRequest {
  method: Method;
  /** Below the API base, with its query. */
  path: string;
  headers?: Record<string, string>;
  body?: Body;
  /** Whether sending it twice is harmless. */
  repeatable: boolean;
  /** Called just before each try; it throws to hold the request back. */
  beforeSend?: () => void;
}

// Proxmox drops a connection that is idle for 5 s, and gives up on its own inner hops after 30 s.
const TIMEOUTS = { keepAliveTimeout: 3_000, keepAliveMaxTimeout: 3_000, headersTimeout: 35_000, bodyTimeout: 35_000 };

const envelope = z.object({
  data: z.unknown().optional(),
  message: z.string().optional(),
  errors: z.record(z.string(), z.string()).optional(),
});

/** The addresses of one cluster. Sticks to one that works, and moves on only with a request that cannot double. */
export class Endpoints {
  readonly #urls: URL[];
  readonly #agent: Agent;
  #preferred = 0;

  constructor({ endpoints, tls }: Connection) {
    this.#urls = endpoints.map((endpoint) => new URL(endpoint));
    this.#agent = new Agent({ ...TIMEOUTS, connect: trustingConnector(tls) });
  }

  /** Returns the reply's `data`. */
  async send(request: HttpRequest): Promise<unknown> {
    const failures: ReasonError[] = [];
    // A read gets one try more, since a kept-alive connection may have been closed under it.
    const order = [...this.#urls.keys(), ...(request.repeatable ? [0] : [])];
    for (const index of order.map((offset) => (this.#preferred + offset) % this.#urls.length)) {
      request.beforeSend?.();
      const reply = await this.#exchange(this.#urls[index] as URL, request);
      if (!(reply instanceof ReasonError)) return interpret(request, reply);
      if (this.#preferred === index) this.#preferred = (index + 1) % this.#urls.length;
      if (reply.reason === 'OutcomeUnknown') throw reply;
      failures.push(reply);
    }
    throw combine(failures);
  }

  async #exchange(base: URL, request: HttpRequest): Promise<Reply | ReasonError> {
    try {
      const { statusCode, statusText, body } = await this.#agent.request({
        origin: base.origin,
        path: base.pathname.replace(/\/$/, '') + request.path,
        method: request.method,
        headers: { ...request.headers, ...(request.body && { 'content-type': request.body.type }) },
        body: request.body?.bytes,
      });
      return { status: statusCode, phrase: statusText, text: await body.text(), host: base.host };
    } catch (error) {
      return error instanceof NotConnected ? error : noAnswer(request, `${base.host}: ${(error as Error).message}`);
    }
  }

  async close(): Promise<void> {
    await this.#agent.close();
  }
}

interface Reply {
  status: number;
  phrase: string;
  text: string;
  host: string;
}

const describe = ({ method, path }: HttpRequest): string => `${method} ${decodeURIComponent(path.split('?')[0] ?? '')}`;

const noAnswer = (request: HttpRequest, why: string): ReasonError =>
  request.repeatable
    ? new ReasonError('ProxmoxUnreachable', `${describe(request)} got no answer (${why}).`)
    : new ReasonError('OutcomeUnknown', `${describe(request)} got no answer (${why}), so it may or may not have run.`);

/** An endpoint that is down may come back, so that outranks one that is not trusted. */
function combine(failures: ReasonError[]): ReasonError {
  const messages = [...new Set(failures.map(({ message }) => message))];
  if (failures[0] && messages.length === 1) return failures[0];
  const down = failures.some(({ reason }) => reason === 'ProxmoxUnreachable');
  return new ReasonError(down ? 'ProxmoxUnreachable' : 'UntrustedCertificate', messages.join(' '));
}

function interpret(request: HttpRequest, reply: Reply): unknown {
  const body = parseBody(reply.text);
  if (reply.status === 200 && body) return body.data;
  const fields = Object.entries(body?.errors ?? {}).map(([field, why]) => ` ${field}: ${why.trim()}`);
  const text = `${body?.message?.trim() || reply.phrase || `status ${reply.status}`}${fields.join(';')}`;
  if (reply.status === 401) {
    throw new ReasonError(
      'AuthenticationFailed',
      `${reply.host} rejected the credentials (${text}). Correct the ProxmoxCluster's Secret, then retry.`,
    );
  }
  if (reply.status === 595) {
    const host = /^\/nodes\/([^/?]+)/.exec(request.path)?.[1] ?? reply.host;
    throw new ReasonError('HostOffline', `Host ${host} cannot be reached (${text}). Bring it back online.`);
  }
  // Proxmox's inner hop broke, or that of a proxy in front of it.
  if (reply.status > 595 || [502, 503, 504].includes(reply.status)) throw noAnswer(request, `${reply.status} ${text}`);
  if (reply.status === 200) throw noAnswer(request, `${reply.host} did not answer as the Proxmox API does`);
  const denied = reply.status === 403 && !text.includes('Permission check failed');
  throw new ProxmoxError(describe(request), (denied ? `Permission check failed: ${text}` : text).replace(/\s+/g, ' '));
}

function parseBody(text: string): z.infer<typeof envelope> | undefined {
  try {
    return envelope.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
