import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';

export const sha256 = (bytes: Uint8Array) => createHash('sha256').update(bytes).digest('hex');

/** Enough of a qcow2 of 1 GiB for the simulator, with data between runs of zeros. */
export function qcow2() {
  const image = Buffer.alloc(1 << 20);
  image.write('QFI\xfb', 'latin1');
  image.writeBigUInt64BE(1n << 30n, 24);
  for (let at = 300_000; at < 500_000; at += 32) createHash('sha256').update(String(at)).digest().copy(image, at);
  return image;
}

const PROGRAMS = { xz: 'xz', zst: 'zstd', gz: 'gzip', bz2: 'bzip2' };

export const compress = (input: Buffer, extension: string) => execFileSync(PROGRAMS[extension], ['-c'], { input });

/** Serves bytes by path, or lets a function answer. It does not keep the process alive. */
export async function serveFiles(files: Record<string, unknown>) {
  const requests: string[] = [];
  const server = createServer(({ url }, response) => {
    const file = files[url.slice(1).split('?')[0]];
    requests.push(url);
    if (typeof file === 'function') file(response);
    else response.writeHead(file ? 200 : 404, { 'content-length': file?.length ?? 0 }).end(file);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { url: `http://127.0.0.1:${server.address().port}`, requests, close: () => void server.close() };
}
