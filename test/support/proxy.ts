import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';

/** An HTTP proxy that takes every host name for loopback. `tunnels` has each HOST:PORT that it was asked for. */
export async function proxyForTest(onTestFinished) {
  const [tunnels, sockets] = [[], []];
  const server = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    sockets.push(socket);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(Number(url.split(':').at(-1)), '127.0.0.1'), socket, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { url: `http://127.0.0.1:${server.address().port}`, tunnels };
}
