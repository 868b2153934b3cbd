// A recorded home names its endpoint and pins its certificate, and each simulator has new ones. This keeps the old.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { vi } from 'vitest';

/** Below the ports that the kernel and `freePort` hand out. */
export const PORT = 11_806;

export async function startFront(sim, { port, cert, key }) {
  const fingerprint = new X509Certificate(cert).fingerprint256;
  const authority = new X509Certificate(sim.ca).fingerprint256;

  async function relay(incoming, response) {
    const { method, url, headers } = incoming;
    const { host: _host, 'accept-encoding': _encoding, ...kept } = headers;
    const outgoing = request(new URL(url, sim.url), { method, headers: kept, ca: sim.ca, agent: false });
    outgoing.on('error', () => response.destroy());
    const [reply] = await once(outgoing.end(await buffer(incoming)), 'response');
    // A cluster is known by the fingerprints that it reports.
    const body = String(await buffer(reply))
      .replaceAll(sim.fingerprint, fingerprint)
      .replaceAll(authority, fingerprint);
    response.writeHead(reply.statusCode, reply.statusMessage, reply.headers).end(body);
  }

  const server = createServer({ cert, key, keepAliveTimeout: 0 }, (incoming, response) =>
    relay(incoming, response).catch(() => response.destroy()),
  );
  // Another run of the tests on this computer may have the port, so they take turns.
  await vi.waitFor(() => once(server.listen(port, '127.0.0.1'), 'listening'), { timeout: 600_000, interval: 500 });
  return {
    url: `https://127.0.0.1:${port}/api2/json`,
    fingerprint,
    async close() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
