// Speaks to the simulator with nothing but node:https, so that its tests owe nothing to our client.
import { Agent, request } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { simulatorForTest } from './simulator.ts';

export const IMAGE_URL = 'https://images.example/noble.img';
export const IMAGE = 'local:import/noble.qcow2';

export function send(sim, method, path, { headers = {}, body = undefined, url = sim.url, agent = false } = {}) {
  return new Promise((resolve, reject) => {
    const length =
      body === undefined || headers['transfer-encoding'] ? {} : { 'content-length': Buffer.byteLength(body) };
    const options = { method, headers: { ...length, ...headers }, ca: sim.ca, agent };
    const outgoing = request(url + path, options, async (reply) => {
      const bytes = await buffer(reply);
      const isJson = reply.headers['content-type']?.includes('json') && !reply.headers['content-encoding'];
      const head = { status: reply.statusCode, reason: reply.statusMessage, headers: reply.headers };
      resolve({ ...head, bytes, text: bytes.toString(), ...(isJson ? JSON.parse(bytes.toString()) : {}) });
    });
    outgoing.on('error', reject).end(body);
  });
}

export function multipart(parts: [disposition: string, content: string][], boundary = 'XyZ') {
  const body = parts.map(([name, content]) => `--XyZ\r\nContent-Disposition: form-data; ${name}\r\n\r\n${content}\r\n`);
  return {
    body: `${body.join('')}--XyZ--\r\n`,
    headers: { 'content-type': `multipart/form-data; boundary=${boundary}` },
  };
}

export function rawApi(sim, { tokenId, secret } = sim) {
  const authorization = `PVEAPIToken=${tokenId}=${secret}`;
  const agent = new Agent({ keepAlive: true, timeout: 2000 });
  const raw = (method, path, options = {}) =>
    send(sim, method, path, { agent, ...options, headers: { authorization, ...options.headers } });

  /** `signature` is such as `GET /version`. */
  function call(signature: string, params = {}) {
    const [method, path] = signature.split(' ');
    const form = new URLSearchParams(params).toString();
    return method === 'GET' || method === 'DELETE' ? raw(method, `${path}?${form}`) : raw(method, path, { body: form });
  }

  async function data(signature: string, params = {}) {
    const reply = await call(signature, params);
    if (reply.status !== 200) throw new Error(`${signature}: ${reply.status} ${reply.text}`);
    return reply.data;
  }

  async function ended(upid: string) {
    const path = `/nodes/${upid.split(':')[1]}/tasks/${encodeURIComponent(upid)}`;
    let status = await data(`GET ${path}/status`);
    while (status.status === 'running') status = await data(`GET ${path}/status`);
    const log = (await data(`GET ${path}/log`, { limit: 0 })).map((line) => line.t).join('\n');
    return { ...status, log };
  }

  const task = async (signature: string, params = {}) => ended(await data(signature, params));
  return {
    raw,
    call,
    data,
    ended,
    task,
    get: (path: string, params = {}) => data(`GET ${path}`, params),
    exit: async (signature: string, params = {}) => (await task(signature, params)).exitstatus,
    upload: (node: string, name: string, content: string) =>
      raw(
        'POST',
        `/nodes/${node}/storage/local/upload`,
        multipart([
          ['name="content"', 'iso'],
          [`name="filename"; filename="${name}"`, content],
        ]),
      ),
  };
}

/** A simulator for one test, with an image on pve1, and the API as its all-powerful token sees it. */
export async function rawCluster(config = {}, options = {}) {
  const sim = await simulatorForTest({ volumes: [{ volid: IMAGE }], ...config }, options);
  return { sim, api: rawApi(sim) };
}
