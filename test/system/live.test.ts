// Runs `test:live` against the simulator, so that it cannot rot.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, expect, test } from 'vitest';
import { Belongings, takeInventory } from '../live/belongings.js';
import { callProxmox } from '../live/https.js';
import { createProxmox } from '../live/proxmox.js';
import { cleanUp } from '../live/steps/clean-up.js';
import { compare } from '../live/steps/compare.js';
import { createUntil } from '../live/until.js';
import { createCli } from '../support/cli.ts';
import { eventually } from '../support/eventually.ts';
import { IMAGE_URL, labManifest } from '../support/manifests.ts';
import { aclsAfter, shellLinesOf, storagesAfter } from '../support/pveum.ts';
import { instantSeconds, simulatorForTest } from '../support/simulator.ts';

const [USER, TOKEN, SECRET] = ['slipway@pve', 'slipway@pve!cli', 'secret-of-the-least-role'];
const CHECKSUM = 'ab'.repeat(32);
/** Where a user's Slipway keeps IMAGE_URL with that checksum. */
const USERS_IMAGE = 'slipway:import/slipway-ubuntu-2967b78e7fd132da.qcow2';

/** The storages and the role of docs/proxmox.md with no guest agent, and VM.Clone. */
function leastRole() {
  const lines = shellLinesOf(readFileSync('docs/proxmox.md', 'utf8'), /# Proxmox VE \d/);
  const acl = aclsAfter(lines)[TOKEN];
  acl['/vms'].push('VM.Clone');
  return { storages: storagesAfter(lines), users: [{ id: USER, acl }], tokens: [{ id: TOKEN, secret: SECRET, acl }] };
}

const envFor = ({ url, fingerprint }) => ({
  PROXMOX_URL: url,
  PROXMOX_TOKENID: TOKEN,
  PROXMOX_SECRET: SECRET,
  PROXMOX_FINGERPRINT: fingerprint,
  SLIPWAY_LIVE_IMAGE_URL: IMAGE_URL,
});

/** Passes on only what finds programs, so that no Proxmox of the developer's is ever reached. */
function startLive(env, onTestFinished) {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-live-test-'));
  const inherited = Object.entries(process.env).filter(([name]) => !/^(PROXMOX|SLIPWAY|TEMPORAL)_/.test(name));
  const child = spawn(process.execPath, ['test/live/main.js'], {
    env: { ...Object.fromEntries(inherited), TMPDIR: folder, SLIPWAY_TRUST_LOCAL_USERS: '1', ...env },
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const result = once(child, 'close').then(([code]) => {
    const rows = output.stdout.match(/^\|.*/gm)?.slice(2) ?? [];
    const cells = rows.map((row) => row.split(' | ').map((cell) => cell.replace(/^\| | \|$/g, '').trim()));
    const column = (index) => Object.fromEntries(cells.map((row) => [row[0], row[index]]));
    const localLeftovers = [...readdirSync(folder), ...processesIn(folder)];
    return { code, ...output, results: column(1), details: column(3), localLeftovers };
  });
  onTestFinished(async () => {
    child.kill();
    await result;
    rmSync(folder, { recursive: true });
  }, 180_000);
  return { child, folder, result };
}

/** Each process of a run has the run's folder as its TMPDIR. */
const processesIn = (folder) =>
  readdirSync('/proc').filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/environ`, 'utf8').includes(`TMPDIR=${folder}\0`);
    } catch {
      return false;
    }
  });

const contentsOf = (simulator) => {
  const { guests, volumes } = simulator.state();
  return { guests, volumes };
};

/** Every VM's config and state, and every volume, as a token with all rights sees them. */
async function readEverything(access, hosts) {
  const get = (path, params = {}) => callProxmox(access, 'GET', path, params);
  const everything = [];
  for (const host of hosts) {
    for (const { vmid, status } of await get(`/nodes/${host}/qemu`)) {
      const tasks = await get(`/nodes/${host}/tasks`, { vmid, source: 'all' });
      const changes = tasks.map(({ upid }) => upid);
      everything.push({ vmid, status, changes, config: await get(`/nodes/${host}/qemu/${vmid}/config`) });
    }
    for (const storage of ['slipway', 'local-lvm']) {
      everything.push(...(await get(`/nodes/${host}/storage/${storage}/content`)));
    }
  }
  return everything;
}

// A whole run starts some forty commands, which takes minutes on a busy computer.
const slowTest = test.skipIf(process.env.SLIPWAY_QUICK_TESTS);

describe.concurrent('test:live', { timeout: 600_000 }, () => {
  test("passes on two hosts with the least role, and leaves alone other people's machines", async (context) => {
    const user = createCli();
    const config = {
      ...leastRole(),
      nodes: [{ name: 'pve1' }, { name: 'pve2' }],
      guests: [
        { vmid: 100, name: 'database', status: 'running' },
        { vmid: 101, node: 'pve2', name: 'spare' },
      ],
      // The kill must find a create under way.
      seconds: { ...instantSeconds, import: 1 },
    };
    const served = user.start(['sim', 'proxmox', '--config', user.write('sim.json', JSON.stringify(config))]);
    context.onTestFinished(() => user.dispose());
    const [line] = await once(createInterface(served.child.stdout), 'line');
    const access = JSON.parse(line);

    const manifest = labManifest(access, { web: { image: { url: IMAGE_URL, cache: 'template' } } });
    expect(await user.run(['apply', '-f', '-'], { input: manifest })).toMatchObject({ code: 0 });
    await user.run(['down']);
    const before = await readEverything(access, ['pve1', 'pve2']);

    const usersOwn = { SLIPWAY_HOME: user.home, TEMPORAL_ADDRESS: 'not an address' };
    const live = await startLive({ ...envFor(access), ...usersOwn }, context.onTestFinished).result;

    expect(live.code, live.stdout).toBe(0);
    expect(Object.entries(live.results), live.stdout).toEqual(
      [
        ...['connect', 'doctor', 'image by URL', 'change', 'power', 'drain', 'template clone', 'linked clone'],
        ...[
          'volume',
          'pool rollout',
          'killed worker',
          'adopt',
          'orphans: a VM',
          'delete',
          'orphans: the cache',
          'clean up',
          'nothing left',
        ],
      ].map((step) => [step, 'passed']),
    );
    expect(live.stdout).toMatch(/Slipway \d.* Node \d.*\n.*Proxmox VE 9.*\n.*local-lvm \(lvmthin\), slipway \(dir\)/);
    expect(await readEverything(access, ['pve1', 'pve2'])).toEqual(before);
    expect(live.localLeftovers).toEqual([]);
  });

  slowTest('a step that fails is red, shows no secret, and what Slipway cannot delete is removed', async (context) => {
    const simulator = await simulatorForTest(
      {
        ...leastRole(),
        version: '8.4',
        volumes: [{ volid: USERS_IMAGE, node: 'pve1' }],
        guests: [
          { vmid: 9000, name: 'golden', template: true, config: { scsi0: 'local-lvm:base-9000-disk-0,size=2G' } },
        ],
        faults: [
          {
            match: { method: 'POST', path: /status\/start$/, nth: 4 },
            times: Infinity,
            fault: { kind: 'taskFails', message: `no start | with ${SECRET}` },
          },
        ],
      },
      {},
      context.onTestFinished,
    );
    const before = contentsOf(simulator);
    const settings = {
      SLIPWAY_LIVE_IMAGE_CHECKSUM: CHECKSUM,
      SLIPWAY_LIVE_TEMPLATE: 'golden',
      SLIPWAY_LIVE_VMIDS: '200-219',
      SLIPWAY_LIVE_KVM: 'false',
    };

    const { folder, result } = startLive({ ...envFor(simulator), ...settings }, context.onTestFinished);
    const slipwayRuns = () => processesIn(folder).length > 1;
    simulator.inject({
      match: { method: 'POST', path: /status\/stop$/, when: slipwayRuns },
      times: Infinity,
      fault: { kind: 'refuse', status: 403, message: 'Permission check failed (/vms/200, VM.PowerMgmt)' },
    });
    const live = await result;

    expect(live.code).toBe(1);
    expect(live.results, live.stdout).toMatchObject({
      'image by URL': 'passed',
      'template clone': 'FAILED',
      'linked clone': 'not run',
      'nothing left': 'passed',
    });
    expect(live.details['template clone']).toContain('no start \\| with');
    expect(live.details['clean up']).toContain('Removed directly: VM 200');
    expect(live.stdout + live.stderr).not.toContain(SECRET);
    const sent = (path) => simulator.requests.find((one) => one.method === 'POST' && one.path.endsWith(path)).params;
    expect(sent('/qemu')).toMatchObject({ vmid: '200', kvm: '0', cpu: 'qemu64' });
    expect(sent('/download-url').checksum).toBe(CHECKSUM);
    expect(decodeURI(sent('/download-url').url)).toBe(IMAGE_URL);
    expect(contentsOf(simulator)).toEqual(before);
    expect(live.localLeftovers).toEqual([]);
  });

  slowTest('Ctrl-C during a create cleans up, and a disk that Proxmox keeps is named', async (context) => {
    const simulator = await simulatorForTest(leastRole(), {}, context.onTestFinished);
    const create = simulator.inject({ match: { method: 'POST', path: /\/qemu$/ }, fault: { kind: 'taskHeld' } });
    simulator.inject({ match: { method: 'DELETE', path: /\/qemu\/\d+$/ }, fault: { kind: 'leaveDisk' } });
    const { child, folder, result } = startLive(envFor(simulator), context.onTestFinished);
    await eventually(() => create.fired).toBe(1);
    expect(processesIn(folder).length).toBeGreaterThan(1);

    child.kill('SIGINT');
    await once(child.stderr, 'data');
    child.kill('SIGINT');
    await create.release();
    const live = await result;

    expect(live.code).toBe(1);
    expect(live.details, live.stdout).toMatchObject({
      'image by URL': 'Interrupted by SIGINT.',
      'nothing left': expect.stringMatching(/^Still there: local-lvm:vm-100-disk-0 on pve\d\.$/),
    });
    expect(live.results['nothing left']).toBe('FAILED');
    expect(contentsOf(simulator)).toMatchObject({ guests: [], volumes: [{ volid: 'local-lvm:vm-100-disk-0' }] });
    expect(live.localLeftovers).toEqual([]);
  });

  test("the clean-up removes the VM that keeps the run's volume, and no other's", async ({ onTestFinished }) => {
    const holder = (vmid: number, name: string) => ({
      ...{ vmid, name: `slipway-volume-${name}-db-data`, status: 'stopped' },
      config: { protection: '1', scsi0: 'local-lvm:1' },
    });
    const guests = [holder(900_000_001, 'live-1'), holder(900_000_002, 'live-2')];
    const simulator = await simulatorForTest({ ...leastRole(), guests }, {}, onTestFinished);
    const { url, fingerprint } = simulator;
    const proxmox = createProxmox({ url, fingerprint, tokenId: TOKEN, secret: SECRET }, createUntil(1));
    const belongings = new Belongings('live-1', { url: IMAGE_URL }, await takeInventory(proxmox));
    const run = { proxmox, belongings, applied: new Map(), home: { stopService: async () => undefined } };

    await expect(compare(run)).rejects.toThrow('Still there: VM 900000001.');
    expect(await cleanUp(run)).toBe('Removed directly: VM 900000001.');
    expect(contentsOf(simulator)).toMatchObject({
      guests: [{ vmid: 900_000_002 }],
      volumes: [{ volid: 'local-lvm:vm-900000002-disk-0' }],
    });
  });

  test('refuses to run without a Proxmox, and names all that is missing or wrong', async ({ onTestFinished }) => {
    const env = { PROXMOX_TOKENID: SECRET, PROXMOX_SECRET: '', SLIPWAY_LIVE_VMIDS: '100', SLIPWAY_LIVE_BRIGDE: 'a' };
    const live = await startLive(env, onTestFinished).result;

    expect(live).toMatchObject({ code: 1, stdout: '', localLeftovers: [] });
    expect(live.stderr.match(/(?<=^ {2})\w+ \w+ \w+/gm)).toEqual([
      'PROXMOX_URL is not',
      'PROXMOX_TOKENID must be',
      'PROXMOX_SECRET is not',
      'PROXMOX_FINGERPRINT is not',
      'SLIPWAY_LIVE_VMIDS must be',
      'SLIPWAY_LIVE_BRIGDE is not',
    ]);
    expect(live.stderr).not.toContain(SECRET);
  });

  test('sends nothing to a server with another certificate', async ({ onTestFinished }) => {
    const simulator = await simulatorForTest(leastRole(), {}, onTestFinished);
    const live = await startLive({ ...envFor(simulator), PROXMOX_FINGERPRINT: 'AB'.repeat(32) }, onTestFinished).result;

    expect(live).toMatchObject({ code: 1, results: { connect: 'FAILED', doctor: 'not run' }, localLeftovers: [] });
    expect(live.details.connect).toContain(simulator.fingerprint);
    expect(simulator.requests).toEqual([]);
  });
});
