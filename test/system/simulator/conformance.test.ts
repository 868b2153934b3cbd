// Replays requests that Proxmox's own server code answered, in their order, and compares every answer.
import { existsSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { multipart, rawApi } from '../../support/raw-proxmox.ts';
import { startSimulator } from '../../support/simulator.ts';
import { readUpstream, upstreamPath } from '../../support/upstream.ts';

const token = { tokenId: 'slipway@pve!cli', secret: 'right' };
const configRights = ['CDROM', 'CPU', 'Disk', 'HWType', 'Memory', 'Network', 'Options'].map((name) => `Config.${name}`);
const IMAGES = 'http://127.0.0.1:8080';
const UPLOADED = 'x'.repeat(4096);

/** The host as it was when the replies were recorded. */
const recordedHost = (version: string) => ({
  version,
  clusterName: null,
  agent: 'absent',
  nodes: [{ name: 'pve1' }],
  storages: [
    { name: 'local', content: ['backup', 'iso', 'vztmpl', 'import'] },
    { name: 'local-lvm', path: '/srv/disks' },
  ],
  guests: [
    { vmid: 500, status: 'stopped', config: { lock: 'backup' } },
    ...[108, 9000].map((vmid) => ({ vmid, template: true, config: { tags: 'gold' } })),
  ],
  urls: {
    [`${IMAGES}/idle.qcow2`]: {
      checksum: '66ad7005940f96cde95acdb39ed5f9a58efa671a327e0a5fa5a6fa955e3fe099',
      virtualSizeGiB: 1 / 16,
    },
    [`${IMAGES}/none.qcow2`]: { httpError: 404 },
    [`${IMAGES}/rawinside.img`]: { format: 'raw' },
  },
  tokens: [
    {
      id: token.tokenId,
      secret: token.secret,
      acl: {
        '/vms': [
          'Allocate',
          'Audit',
          'Clone',
          'PowerMgmt',
          ...configRights,
          version === '8.4' ? 'Monitor' : 'GuestAgent.Audit',
        ].map((name) => `VM.${name}`),
        '/nodes': ['Sys.Audit', 'Sys.AccessNetwork'],
        '/storage/local-lvm': ['Datastore.AllocateSpace', 'Datastore.Audit'],
        '/storage/local': ['Datastore.Allocate', 'Datastore.AllocateTemplate', 'Datastore.Audit'],
        '/sdn/zones/localnetwork/vmbr0': ['SDN.Use'],
      },
    },
  ],
  seconds: { sample: 600 },
});

/** Keys and types, without the values. A list has the distinct shapes of its items, in no order. */
function shapeOf(value) {
  if (Array.isArray(value))
    return [...new Set(value.map((item) => JSON.stringify(shapeOf(item))))].sort().map((shape) => JSON.parse(shape));
  if (value === null) return 'null';
  if (typeof value !== 'object') return typeof value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((key) => [key, shapeOf(value[key])]),
  );
}

/** Takes out what differs from run to run: times, process IDs and random names. */
const steady = (text: string) =>
  text
    .replace(/\d{4}-\d\d-\d\d \d\d:\d\d:\d\d/g, 'TIME')
    .replace(/tmp_dwnl\.\d+|pveupload-\w+/g, 'TEMPORARY')
    .replace(/uuid=[\w-]+/, 'UUID')
    .replace(/BC:24:11[\w:]+/, 'MAC');

function steadyConfig({ digest, meta, vmgenid, ...config }) {
  return JSON.parse(steady(JSON.stringify(config)));
}

function replay(sim, { case: name, method, path, params, file }) {
  const api = rawApi(sim, name === 'wrong secret' ? { ...token, secret: 'wrong' } : token);
  if (!file) return api.call(`${method} ${path}`, params);
  const fields = Object.entries(params).map(([key, value]) => [`name="${key}"`, value]);
  return api.raw(method, path, multipart([...fields, [`name="filename"; filename="${file}"`, UPLOADED]]));
}

for (const version of ['8.4.21', '9.1.5', '9.2.11']) {
  const file = `proxmox/replies-${version}.jsonl`;
  const records = existsSync(upstreamPath(file))
    ? readUpstream(file)
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line))
    : [];

  describe.skipIf(records.length === 0)(`the simulator answers as Proxmox VE ${version} did`, () => {
    let sim;
    beforeAll(async () => void (sim = await startSimulator(recordedHost(version.slice(0, 3)))));
    afterAll(() => sim.close());

    test('there are 105 requests', () => expect(records).toHaveLength(105));

    test.for(records)('$case', async (record) => {
      // Whether the status daemon had seen the newest VMs was chance, so the record decides. It had seen the first one.
      const sawAll = record.case === 'resources' && record.body.data.every(({ name }) => name);
      if (record.case === 'stop' || sawAll) sim.sample();
      const reply = await replay(sim, record);
      const ended = record.task && reply.data && (await rawApi(sim, token).ended(reply.data));

      const body = reply.text && JSON.parse(reply.text);
      expect([reply.status, reply.reason]).toEqual([record.status, record.reason]);
      if (record.status !== 200) return expect(body).toEqual(record.body);
      // These hosts ran Debian's QEMU. Proxmox first asks it what only its own build knows, and then asks no more.
      if (record.case === 'status running') delete body.data.blockstat;
      expect(shapeOf(body)).toEqual(shapeOf(record.body));
      if (record.method === 'GET' && record.path.endsWith('/config')) {
        expect(steadyConfig(body.data)).toEqual(steadyConfig(record.body.data));
      }
      if (!record.task) return;
      const { type, id, user, exitstatus, log } = record.task;
      expect({ ...ended, exitstatus: steady(ended.exitstatus) }).toMatchObject({
        type,
        id,
        user,
        exitstatus: steady(exitstatus),
      });
      // The simulator's logs are shorter, but say nothing that the real ones did not, and keep each line about an error.
      const [simulated, real] = [steady(ended.log).split('\n'), log.map(steady)];
      expect(real).toEqual(expect.arrayContaining(simulated));
      expect(simulated).toEqual(
        expect.arrayContaining(real.filter((line) => /ERROR|WARN|does not exist|cannot/.test(line))),
      );
    });
  });
}
