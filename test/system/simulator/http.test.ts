import { Agent } from 'node:https';
import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { multipart, rawApi, rawCluster, send } from '../../support/raw-proxmox.ts';

const guests = [{ vmid: 100, status: 'stopped' }];
const CONFIG = '/nodes/pve1/qemu/100/config';
const json = (value) => ({ body: JSON.stringify(value), headers: { 'content-type': 'application/json' } });

describe('requests', () => {
  test.each([
    ['an unknown route', 'GET', '/nothing', {}, 501, "Method 'GET /nothing' not implemented"],
    [
      'a body on DELETE',
      'DELETE',
      '/nodes/pve1/qemu/100',
      { body: 'purge=1' },
      501,
      "Unexpected content for method 'DELETE'",
    ],
    [
      'chunks',
      'PUT',
      CONFIG,
      { body: 'cores=2', headers: { 'transfer-encoding': 'chunked' } },
      501,
      'chunked transfer encoding not supported',
    ],
    ['a large body', 'PUT', CONFIG, { body: 'x'.repeat(600_000) }, 501, 'for data too large'],
    [
      'another type',
      'PUT',
      CONFIG,
      { body: 'a', headers: { 'content-type': 'text/plain' } },
      506,
      "upload 'Content-Type 'text/plain' not implemented",
    ],
    ['an unknown node', 'GET', '/nodes/pve9/qemu', {}, 500, "hostname lookup 'pve9' failed"],
  ])('refuses %s', async (_name, method, path, options, status, reason) => {
    const { api } = await rawCluster({ guests });
    const reply = await api.raw(method, path, options);
    expect(reply).toMatchObject({ status, reason: expect.stringContaining(reason), headers: { connection: 'close' } });
  });

  test('names every wrong parameter', async () => {
    const { api } = await rawCluster({ version: '8.4' });
    const params = {
      vmid: 99,
      cores: 'two',
      onboot: 'true',
      bios: 'uefi',
      corse: 1,
      'ha-managed': 1,
      net0: 'virtio,tag=0',
    };
    const unknown = 'property is not defined in schema and the schema does not allow additional properties';
    const reply = await api.call('POST /nodes/pve1/qemu', params);
    expect(reply).toMatchObject({ status: 400, reason: 'Parameter verification failed.' });
    expect(reply.errors).toEqual({
      vmid: 'invalid format - value does not look like a valid VM ID\n',
      cores: "type check ('integer') failed - got 'two'",
      onboot: "type check ('boolean') failed - got 'true'",
      bios: "value 'uefi' does not have a value in the enumeration 'seabios, ovmf'",
      corse: unknown,
      'ha-managed': unknown,
      net0: 'invalid format - format error\nnet0.tag: value must have a minimum value of 1\n',
    });
  });

  test('cuts a form at a raw ; or =, and lets the query win over a JSON body', async () => {
    const { api } = await rawCluster({ guests });
    await api.raw('PUT', CONFIG, { body: 'description=a+b=c;cores=3' });
    await api.raw('PUT', `${CONFIG}?sockets=2`, json({ sockets: 4, onboot: true, memory: 1024 }));
    expect(await api.get(CONFIG)).toMatchObject({
      description: 'a b',
      cores: 3,
      sockets: 2,
      onboot: 1,
      memory: '1024',
    });
  });

  test('keeps skiplock from a token, even one of root', async () => {
    const { sim } = await rawCluster({ guests });
    const api = rawApi(sim, sim.addToken({ id: 'root@pam!all', privsep: false }));
    expect((await api.call('DELETE /nodes/pve1/qemu/100', { skiplock: 1 })).errors).toEqual({
      skiplock: 'Only root may use this option.',
    });
  });
});

describe('uploads', () => {
  const UPLOAD = '/nodes/pve1/storage/local/upload';
  const content = ['name="content"', 'iso'];
  const file = ['name="filename"; filename="a.iso"', 'bytes'];

  test.each([
    ['a quoted boundary', multipart([content, file], '"XyZ"'), 500, 'upload failed'],
    [
      'another field name',
      multipart([content, ['name="file"; filename="a.iso"', 'x']]),
      500,
      "wrong field name 'file'",
    ],
    ['the file first', multipart([file, content]), 400, 'property is missing'],
    [
      'a wrong extension',
      multipart([content, ['name="filename"; filename="a.txt"', 'x']]),
      400,
      'wrong file extension',
    ],
  ])('refuses %s', async (_name, body, status, text) => {
    const { api } = await rawCluster();
    expect(await api.raw('POST', UPLOAD, body)).toMatchObject({ status, text: expect.stringContaining(text) });
  });

  test('takes a part after the file as more of the file', async () => {
    const { sim, api } = await rawCluster();
    await api.ended((await api.raw('POST', UPLOAD, multipart([content, file, ['name="checksum"', 'ab']]))).data);
    expect(sim.readVolume('local:iso/a.iso').toString()).toMatch(/^bytes.*checksum.*ab$/s);
  });
});

describe('logins', () => {
  test.each([
    ['9.0', 'invalid token value!'],
    ['9.1', 'Authentication failed!'],
  ])('on %s a wrong secret gets a late, empty 401', async (version, reason) => {
    const { sim } = await rawCluster({ version, seconds: { authDelay: 0.2 } });
    const started = performance.now();
    const reply = await rawApi(sim, { tokenId: sim.tokenId, secret: 'wrong' }).call('GET /version');
    expect(reply).toMatchObject({ status: 401, reason, text: '' });
    expect(performance.now() - started).toBeGreaterThan(190);
  });

  test('a ticket needs its CSRF token for writes, and the password is not logged', async () => {
    const { sim } = await rawCluster({ guests, users: [{ id: 'ann@pve', password: 'hunter2', acl: { '/': ['*'] } }] });
    const logIn = (body) => send(sim, 'POST', '/access/ticket', { body });
    expect(await send(sim, 'GET', '/version')).toMatchObject({ status: 401, reason: 'No ticket' });
    expect(await logIn('username=ann@pve&password=no')).toMatchObject({
      status: 401,
      reason: 'authentication failure',
    });
    expect((await logIn('username=root@pam&password=')).status).toBe(401);

    const { ticket, CSRFPreventionToken } = (await logIn('username=ann&realm=pve&password=hunter2')).data;
    const cookie = `PVEAuthCookie=${ticket}`;
    const put = (headers) => send(sim, 'PUT', CONFIG, { body: 'cores=2', headers });
    expect((await send(sim, 'GET', CONFIG, { headers: { cookie } })).status).toBe(200);
    expect((await put({ cookie })).reason).toBe('Permission denied - invalid csrf token');
    expect((await put({ cookie, CSRFPreventionToken })).status).toBe(200);
    expect(JSON.stringify(sim.requests)).not.toContain('hunter2');
  });
});

describe('connections', () => {
  test('each node has a certificate of its own, and an endpoint that can go and come back', async () => {
    const { sim, api } = await rawCluster();
    const fingerprints = (await api.get('/nodes')).map((node) => node.ssl_fingerprint);
    expect(fingerprints).toEqual(sim.endpoints.map((endpoint) => endpoint.fingerprint));
    expect(new Set(fingerprints).size).toBe(3);

    const second = sim.endpoint('pve2');
    await second.down();
    await expect(api.raw('GET', '/version', { url: second.url })).rejects.toThrow('ECONNREFUSED');
    expect(await api.get('/nodes/pve2/qemu')).toEqual([]);
    await second.up();
    expect((await api.raw('GET', '/version', { url: second.url })).status).toBe(200);
  });

  test('one is closed after 100 requests', async () => {
    const { sim, api } = await rawCluster();
    for (let count = 0; count < 101; count++) await api.get('/version');
    expect(sim.endpoint().accepted).toBe(2);
  });

  test('an idle one is dropped without warning', async () => {
    const { sim, api } = await rawCluster();
    const agent = new Agent({ keepAlive: true });
    await api.raw('GET', '/version', { agent });
    sim.setSeconds({ idle: 0.05 });
    expect((await api.raw('GET', '/version', { agent })).headers).not.toHaveProperty('keep-alive');
    await expect.poll(() => ({ ...agent.freeSockets, ...agent.sockets })).toEqual({});
  });

  test('a list of 3,000 guests arrives whole, and compressed on request', async () => {
    const many = Array.from({ length: 3000 }, (_, index) => ({ vmid: 100 + index, node: `pve${(index % 3) + 1}` }));
    const { api } = await rawCluster({ guests: many });
    const { bytes } = await api.raw('GET', '/cluster/resources?type=vm', { headers: { 'accept-encoding': 'gzip' } });
    expect(JSON.parse(gunzipSync(bytes).toString()).data).toHaveLength(3000);
    expect(await api.get('/cluster/nextid')).toBe('3100');
  });

  test('three silent agents stall the other calls of their host, which end in 596', async () => {
    const { sim, api } = await rawCluster({
      guests: [{ vmid: 100, agent: 'absent', config: { agent: 1 } }],
      seconds: { agentPing: 600, proxyTimeout: 0.05 },
    });
    await Promise.all([1, 2, 3].map(() => api.call('POST /nodes/pve1/qemu/100/agent/ping')));
    expect(await api.call('GET /nodes/pve1/storage')).toMatchObject({ status: 596, text: '' });
    sim.setSeconds({ proxyTimeout: 30 });
    expect((await api.call(`GET ${CONFIG}`)).status).toBe(200);
    expect((await api.call('GET /nodes/pve2/storage')).status).toBe(200);
  });
});
