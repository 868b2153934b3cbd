import { channel } from 'node:diagnostics_channel';
import pLimit, { type LimitFunction } from 'p-limit';
import { z } from 'zod';
import type { Connection } from '../../model/connection.ts';
import { kindOf, ReasonError } from '../../model/reasons.ts';
import { principalOf, type Credentials } from './credentials.ts';
import { encodeParams, formBody, multipartBody, type Params } from './encoding.ts';
import { Endpoints, type HttpRequest, type Method } from './endpoints.ts';
import { hasReason } from './errors.ts';

export interface Call {
  method: Method;
  /** As in the API's schema, such as `/nodes/{node}/qemu`; the names in braces are taken out of `params`. */
  route: string;
  params?: Params;
  file?: { name: string; bytes: Uint8Array };
  /** A write is not sent after this time, so that whoever gave up on it knows when it can no longer land. */
  notAfter?: number;
}

/** A host answers with three workers, so more calls than this only queue there, where they cannot be called off. */
const CALLS_PER_HOST = 4;
const TICKET_LIFE_MS = 90 * 60_000;

const calls = channel('slipway:proxmox');
const ticketReply = z.object({ ticket: z.string(), CSRFPreventionToken: z.string() });

/** Signs in, limits calls per host, and checks replies. It never repeats a write that may have run. */
export class Transport {
  readonly principal: string;
  readonly #endpoints: Endpoints;
  readonly #credentials: Credentials;
  readonly #lanes = new Map<string, LimitFunction>();
  #ticket: { headers: Promise<Record<string, string>>; expires: number } | undefined;

  constructor(connection: Connection, credentials: Credentials) {
    this.#endpoints = new Endpoints(connection);
    this.#credentials = credentials;
    this.principal = principalOf(credentials);
  }

  async call<T>(call: Call, reply: z.ZodType<T>): Promise<T> {
    const data = await this.lane(`host/${call.params?.node ?? ''}`, CALLS_PER_HOST)(() => this.#measured(call));
    const parsed = reply.safeParse(data);
    if (parsed.success) return parsed.data;
    const message = `${call.method} ${call.route} gave an unexpected reply: ${z.prettifyError(parsed.error)}`;
    throw new ReasonError(call.method === 'GET' ? 'ProxmoxRefused' : 'OutcomeUnknown', message);
  }

  /** A named queue that lets only so much work run at once. */
  lane(name: string, width: number): LimitFunction {
    const lane = this.#lanes.get(name) ?? pLimit(width);
    this.#lanes.set(name, lane);
    return lane;
  }

  close(): Promise<void> {
    return this.#endpoints.close();
  }

  async #measured(call: Call): Promise<unknown> {
    const started = performance.now();
    const report = (status: string, kind?: string): void => {
      const seconds = (performance.now() - started) / 1000;
      calls.publish({ method: call.method, route: call.route, status, kind, seconds });
    };
    try {
      const data = await this.#signed(toHttp(call));
      report('OK');
      return data;
    } catch (error) {
      if (error instanceof ReasonError) report(error.reason, kindOf(error.reason));
      throw error;
    }
  }

  async #signed(request: HttpRequest): Promise<unknown> {
    const oldTicket = this.#ticket;
    const headers = await this.#headers();
    try {
      return await this.#endpoints.send({ ...request, headers });
    } catch (error) {
      if (!oldTicket || !hasReason(error, 'AuthenticationFailed')) throw error;
      // A ticket can lapse early, and a request that was refused for it has not run.
      if (this.#ticket === oldTicket) this.#ticket = undefined;
      return this.#endpoints.send({ ...request, headers: await this.#headers() });
    }
  }

  async #headers(): Promise<Record<string, string>> {
    const credentials = this.#credentials;
    if ('tokenId' in credentials) return { authorization: `PVEAPIToken=${credentials.tokenId}=${credentials.secret}` };
    if (!this.#ticket || this.#ticket.expires < Date.now()) {
      this.#ticket = { headers: this.#logIn(credentials), expires: Date.now() + TICKET_LIFE_MS };
      this.#ticket.headers.catch(() => (this.#ticket = undefined));
    }
    return this.#ticket.headers;
  }

  async #logIn({ user, password }: { user: string; password: string }): Promise<Record<string, string>> {
    const body = formBody({ username: user, password });
    const data = await this.#endpoints.send({ method: 'POST', path: '/access/ticket', body, repeatable: true });
    const { ticket, CSRFPreventionToken } = ticketReply.parse(data);
    return { cookie: `PVEAuthCookie=${encodeURIComponent(ticket)}`, CSRFPreventionToken };
  }
}

function toHttp({ method, route, params = {}, file, notAfter }: Call): HttpRequest {
  const rest = { ...params };
  const path = route.replace(/\{(\w+)\}/g, (_, name: string) => {
    delete rest[name];
    return encodeURIComponent(String(params[name]));
  });
  const common = { method, repeatable: method === 'GET', beforeSend: () => checkNotLate(notAfter) };
  if (method === 'POST' || method === 'PUT') {
    return { ...common, path, body: file ? multipartBody(rest, file) : formBody(rest) };
  }
  const query = encodeParams(rest);
  return { ...common, path: query ? `${path}?${query}` : path };
}

function checkNotLate(notAfter: number | undefined): void {
  if (notAfter === undefined || Date.now() <= notAfter) return;
  const seconds = Math.ceil((Date.now() - notAfter) / 1000);
  throw new ReasonError(
    'ProxmoxBusy',
    `A write was held back, ${seconds} s past its time. If this lasts, compare the worker's clock with Temporal's.`,
  );
}
