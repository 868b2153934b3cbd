import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { cached } from './cache.ts';
import { MIRROR_ADDRESS } from './lan.ts';
import { Registry } from './registry.ts';

const ORIGIN = `http://${MIRROR_ADDRESS}`;
const IMAGE_NAME = 'debian-13-genericcloud-amd64.qcow2';
const IMAGE = Buffer.from('Guests boot the stock tree instead.');
const checksum = createHash('sha512').update(IMAGE).digest('hex');

/** Every download of a guest: over HTTP at its own address, and over HTTP and HTTPS under the upstream names. */
export async function startMirror() {
  const registry = new Registry();
  const [apt, pkgs, kubernetes, keys] = [cached('apt'), cached('pkgs'), cached('kubernetes'), cached('keys')];
  const downloads: string[] = [];
  let failing: RegExp | undefined;

  function find(path) {
    if (path.startsWith('/v2/')) return registry.find(path);
    if (path === `/images/${IMAGE_NAME}`) return { bytes: IMAGE };
    if (path === '/images/SHA512SUMS') return { bytes: Buffer.from(`${checksum}  ${IMAGE_NAME}\n`) };
    const [, version, program] = /^\/release\/(v[\d.]+)\/bin\/linux\/amd64\/([\w.]+)$/.exec(path) ?? [];
    const file = program
      ? join(kubernetes, version, 'bin', program)
      : join(path.startsWith('/core:') ? pkgs : apt, path);
    return statSync(file, { throwIfNoEntry: false })?.isFile() ? { file } : undefined;
  }

  function serve(request, response) {
    const path = join('/', decodeURIComponent(new URL(request.url, ORIGIN).pathname));
    if (failing && path.search(failing) >= 0) return void response.writeHead(503).end();
    const found = find(path);
    if (!found) return void response.writeHead(404).end();
    const { bytes, file, headers } = found;
    response.writeHead(200, { ...headers, 'content-length': bytes?.length ?? statSync(file).size });
    if (request.method === 'HEAD') return void response.end();
    downloads.push(path);
    // A guest can be stopped in the middle of a download.
    pipeline(file ? createReadStream(file, { highWaterMark: 1 << 20 }) : [bytes], response).catch(() => {});
  }

  const tls = { key: readFileSync(join(keys, 'tls.key')), cert: readFileSync(join(keys, 'tls.crt')) };
  const servers = [createServer(serve).listen(80, '0.0.0.0'), createTlsServer(tls, serve).listen(443, '0.0.0.0')];
  await Promise.all(servers.map((server) => once(server, 'listening')));
  return {
    urls: { packages: `${ORIGIN}/debian`, programs: ORIGIN, images: ORIGIN },
    image: { url: `${ORIGIN}/images/${IMAGE_NAME}`, checksum },
    registry,
    downloads,
    fail: (paths: RegExp | undefined) => void (failing = paths),
    async stop() {
      for (const server of servers) server.close().closeAllConnections();
      await Promise.all(servers.map((server) => once(server, 'close')));
    },
  };
}
