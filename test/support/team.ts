// `slipway server` as its own process, and clients that have only its URL, a token and an empty home.
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Slipway } from '../../src/index.ts';
import { createCli } from './cli.ts';
import { eventually } from './eventually.ts';

export async function startTeam({ env = {}, flags = [] } = {}) {
  const host = createCli(env);
  const server = host.start(['server', '--listen', '127.0.0.1:0', '--log-level', 'debug', ...flags]);
  await Promise.race([
    eventually(() => server.output.stdout).toContain('Certificate:'),
    server.result.then(({ stderr }) => Promise.reject(new Error(stderr))),
  ]);
  const [, url, fingerprint] = /Server: +(\S+)\nFingerprint: (\S+)/.exec(server.output.stdout);
  const ca = readFileSync(join(host.env.SLIPWAY_HOME, 'server/certificate.pem'));
  const [clients, tokens] = [[], [] as string[]];

  async function createToken(name: string) {
    tokens.push((await host.run(['token', 'create', name])).stdout.trim());
    return tokens.at(-1);
  }

  return {
    ...{ host, server, url, fingerprint, ca, tokens, createToken },
    address: new URL(url).host,
    async client(name: string) {
      const token = await createToken(name);
      const cli = createCli({ SLIPWAY_SERVER: url, SLIPWAY_TOKEN: token, SLIPWAY_SERVER_FINGERPRINT: fingerprint });
      clients.push(cli);
      return { ...cli, token, slipway: new Slipway({ env: cli.env }) };
    },
    fetch: (path: string, { body = undefined, ...options } = {}) =>
      new Promise<{ status: number; headers; body: string }>((resolve, reject) => {
        const sent = request(url + path, { ca, agent: false, ...options }, async (response) =>
          resolve({ status: response.statusCode, headers: response.headers, body: await text(response) }),
        );
        sent.on('upgrade', ({ statusCode, headers }, socket) => {
          socket.destroy();
          resolve({ status: statusCode, headers, body: '' });
        });
        sent.on('error', reject).end(body);
      }),
    async stop() {
      server.child.kill();
      await server.result;
      await Promise.all([host, ...clients].map((cli) => cli.dispose()));
    },
  };
}

export type Team = Awaited<ReturnType<typeof startTeam>>;
