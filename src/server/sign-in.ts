// Signs a browser in with a token. Its cookie holds only a random id, since a browser sends cookies to a host's other ports too.
import { parseCookie, stringifyCookie, stringifySetCookie } from 'cookie';
import { randomBytes } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { hashOfToken } from '../worker/home/tokens.ts';
import { readBody } from '../worker/service/ui-proxy.ts';
import { REFUSALS, type Guard, type Refusal } from './guard.ts';

export const SIGN_IN_PATH = '/slipway/sign-in';
export const SIGN_OUT_PATH = '/slipway/sign-out';

export const STATUSES: Record<Refusal, number> = { unknown: 401, tooMany: 429 };

const LASTS_SECONDS = 7 * 24 * 3600;
const MOST_BROWSERS = 1000;
const MAX_FORM_BYTES = 16 * 1024;

export class Browsers {
  readonly #guard: Guard;
  /** Two servers on one host must not overwrite each other's. */
  readonly #cookie: string;
  /** By the cookie's value, oldest first. */
  readonly #signedIn = new Map<string, { hash: string; until: number }>();

  constructor(guard: Guard, port: number) {
    this.#guard = guard;
    this.#cookie = `__Host-slipway-${port}`;
  }

  /** The hash of the token that it signed in with. The cookie leaves the request, so that nothing behind the door sees it. */
  takeCookie({ headers }: IncomingMessage): string | undefined {
    const { [this.#cookie]: id = '', ...others } = parseCookie(headers.cookie ?? '', { decode: String });
    if (id) headers.cookie = stringifyCookie(others, { encode: String });
    const browser = this.#signedIn.get(id);
    return browser && browser.until > Date.now() ? browser.hash : undefined;
  }

  async signIn(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await readBody(request, response, MAX_FORM_BYTES);
    if (!body) return;
    const form = new URLSearchParams(body.toString());
    const [token, next] = [form.get('token')?.trim() ?? '', form.get('next') ?? ''];
    const pass = await this.#guard.admit(hashOfToken(token), request.socket.remoteAddress);
    if (typeof pass === 'string')
      return showSignIn(
        response,
        STATUSES[pass],
        next,
        pass === 'unknown' ? 'This server does not know that token.' : REFUSALS[pass],
      );
    const id = randomBytes(32).toString('hex');
    this.#signedIn.set(id, { hash: pass.hash, until: Date.now() + LASTS_SECONDS * 1000 });
    for (const oldest of [...this.#signedIn.keys()].slice(0, -MOST_BROWSERS)) this.#signedIn.delete(oldest);
    this.#redirect(response, ownPath(next), id, LASTS_SECONDS);
  }

  signOut({ headers }: IncomingMessage, response: ServerResponse): void {
    this.#signedIn.delete(parseCookie(headers.cookie ?? '')[this.#cookie] ?? '');
    this.#redirect(response, '/', '', 0);
  }

  #redirect(response: ServerResponse, location: string, value: string, maxAge: number): void {
    const cookie = {
      name: this.#cookie,
      value,
      maxAge,
      path: '/',
      secure: true,
      httpOnly: true,
      sameSite: 'lax',
    } as const;
    response.writeHead(303, { location, 'set-cookie': stringifySetCookie(cookie) }).end();
  }
}

/** Never another site or the UI's own login page, and nothing that could end an attribute of HTML. */
const ownPath = (path: string): string =>
  /^\/(?!\/|slipway\/|login\b)[\w.~%/?&=+*!'():,@-]*$/.test(path) ? path : '/';

export function showSignIn(response: ServerResponse, status: number, next: string, problem = ''): void {
  response.writeHead(status, {
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy':
      "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    'cache-control': 'no-store',
    connection: 'close',
  }).end(`<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in to Slipway</title>
<style>
  :root { color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif }
  form { display: grid; gap: 0.75rem; max-width: 24rem; margin: 20vh auto 0; padding: 0 1rem }
  h1, p { margin: 0 }
  input, button { font: inherit; padding: 0.5rem }
  [role=alert] { color: #e5484d }
</style>
<form method="post" action="${SIGN_IN_PATH}">
  <h1>Slipway</h1>
  <label for="token">Token</label>
  <input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
  <input name="next" type="hidden" value="${ownPath(next).replaceAll('&', '&amp;')}">
  <button>Sign in</button>
  <p role="alert">${problem}</p>
  <p>A colleague can make you one with <code>slipway&nbsp;token&nbsp;create&nbsp;NAME</code>.</p>
</form>
`);
}
