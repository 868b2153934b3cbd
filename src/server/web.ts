// What the door serves over HTTP/1.1: the sign-in, the metrics, and for every other path the Temporal UI.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Registry } from 'prom-client';
import { isFromOwnPage, refuse, type UiProxy } from '../worker/service/ui-proxy.ts';
import { hashOfBearer, REFUSALS, type Guard } from './guard.ts';
import { Browsers, showSignIn, SIGN_IN_PATH, SIGN_OUT_PATH, STATUSES } from './sign-in.ts';

export const METRICS_PATH = '/metrics';

interface Web {
  guard: Guard;
  port: number;
  metrics: Registry;
  /** Unset where the address of the UI is not known. */
  ui: UiProxy | undefined;
}

export function serveWeb({
  guard,
  port,
  metrics,
  ui,
}: Web): (request: IncomingMessage, response: ServerResponse) => void {
  const browsers = new Browsers(guard, port);

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url = '', headers, socket } = request;
    const [path] = url.split('?');
    if (!isFromOwnPage(request, 'https')) return refuse(response, 403, 'A page of another site may not ask this.');
    if (method === 'POST' && path === SIGN_IN_PATH) return browsers.signIn(request, response);
    if (path === SIGN_OUT_PATH && headers['sec-fetch-site'] !== 'cross-site')
      return browsers.signOut(request, response);

    const [bearer, cookie] = [hashOfBearer(headers.authorization), browsers.takeCookie(request)];
    const pass = await guard.admit(bearer ?? cookie, socket.remoteAddress);
    if (typeof pass === 'string' && headers.accept?.includes('text/html'))
      return showSignIn(response, STATUSES[pass], url, pass === 'tooMany' ? REFUSALS[pass] : '');
    if (typeof pass === 'string') return refuse(response, STATUSES[pass], REFUSALS[pass]);
    delete headers.authorization;
    response.on(
      'close',
      guard.hold(pass, () => response.destroy()),
    );

    if (path === METRICS_PATH) {
      const text = await metrics.metrics();
      return void response.writeHead(200, { 'content-type': metrics.contentType }).end(text);
    }
    if (!ui)
      return refuse(response, 404, 'This server has no Temporal UI. Give it the address of one, as TEMPORAL_UI_URL.');
    delete headers.origin;
    return ui(request, response, { by: pass.name, via: bearer ? 'api' : 'ui' });
  }

  return (request, response) =>
    void serve(request, response).catch(() => refuse(response, 500, 'That request failed.'));
}
