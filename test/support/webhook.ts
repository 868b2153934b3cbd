import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

/** A chat's incoming webhook on loopback. It answers with each of `refusals` once before it takes a message. */
export async function startWebhook() {
  const hook = { key: 'B0T/hook-key-51c7e2', url: '', messages: [], refusals: [] as number[], close: () => {} };
  const server = createServer(async (request, response) => {
    const message = await json(request);
    const status = request.url === `/${hook.key}` ? (hook.refusals.shift() ?? 200) : 404;
    if (status === 200) hook.messages.push(message);
    response.writeHead(status).end(`No hook at ${request.url}`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  hook.url = `http://127.0.0.1:${server.address().port}/${hook.key}`;
  hook.close = () => server.close().closeAllConnections();
  return hook;
}
