import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Metrics } from './metrics.ts';
import { parseListen, SettingsError } from './process/settings.ts';

export interface HealthServer {
  metrics: Metrics;
  port: number;
  close(): void;
}

interface Reply {
  status: number;
  body: string;
  type?: string;
}

/** `/healthz` answers while the process does: a restart cures no outage. `/readyz` lists what `notReady` returns. */
export async function serveHealth(
  address: string,
  notReady: () => Promise<string[]>,
  given?: Metrics,
): Promise<HealthServer> {
  const where = parseListen('--health-address', address);
  const metrics = given ?? new Metrics();
  const server = createServer((request, response) => {
    void answer(request, metrics, notReady)
      .catch((error: Error): Reply => ({ status: 500, body: `${error.message}\n` }))
      .then(({ status, body, type = 'text/plain; charset=utf-8' }) =>
        response.writeHead(status, { 'content-type': type }).end(body),
      );
  });
  const close = (): void => {
    if (!given) metrics.close();
    server.close().closeAllConnections();
  };
  await once(server.listen(where), 'listening').catch(({ code }: NodeJS.ErrnoException) => {
    close();
    throw new SettingsError(`--health-address: cannot listen on ${address} (${code}). Choose another.`);
  });
  return { metrics, port: (server.address() as AddressInfo).port, close };
}

async function answer({ url }: IncomingMessage, metrics: Metrics, notReady: () => Promise<string[]>): Promise<Reply> {
  switch (url?.split('?')[0]) {
    case '/healthz':
      return { status: 200, body: 'ok\n' };
    case '/readyz': {
      const problems = await notReady();
      return problems.length === 0 ? { status: 200, body: 'ok\n' } : { status: 503, body: `${problems.join('\n')}\n` };
    }
    case '/metrics':
      return { status: 200, body: await metrics.registry.metrics(), type: metrics.registry.contentType };
    default:
      return { status: 404, body: 'There are /healthz, /readyz and /metrics.\n' };
  }
}
