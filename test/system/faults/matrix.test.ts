// Each job is first run with no fault. Every request and activity of that run then gets a row of faults.
import { spawnSync } from 'node:child_process';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { ProxmoxApi } from '../../../src/proxmox/client/api.ts';
import { eventually } from '../../support/eventually.ts';
import { replayFailures } from '../../support/histories.ts';
import { compress, qcow2, serveFiles, sha256 } from '../../support/images.ts';
import { startLab } from '../../support/lab.ts';
import { IMAGE_URL, ipPoolOf, SHARED_STORAGES } from '../../support/site.ts';
import { reportStallsOnFailure } from '../../support/stalls.ts';
import { dataOf, isHolder, keptData, usersOf } from '../../support/volumes.ts';
import { Bystanders, TEMPLATE } from './bystanders.ts';
import { MAINTENANCE_JOBS } from './maintenance-jobs.ts';
import { tamperingFor, tamperWith } from './tampering.ts';

vi.mock('../../../src/activities/index.ts', async (original) => {
  const { createActivities } = await original();
  return { createActivities: (dependencies) => tamperWith(createActivities(dependencies)) };
});
// With the cluster's identity cached for some seconds, how often it is read would be a matter of chance.
const { clusterId } = ProxmoxApi.prototype;
ProxmoxApi.prototype.clusterId = function () {
  return clusterId.call(this, { fresh: true });
};
vi.setConfig({ maxConcurrency: 20 });

const lab = await startLab();
afterAll(() => lab.stop());
reportStallsOnFailure(() => lab.temporal);

const disk = qcow2();
const images = await serveFiles({ 'os.qcow2.gz': compress(disk, 'gz') });
let subnets = 0;

const WITH_VOLUME = { hardware: { extraDisks: [{ name: 'data', size: '1G' }] } };

async function applyDisks(site, extraDisks: object[]) {
  const { spec } = await site.record('a');
  spec.vm.hardware.extraDisks = extraDisks;
  await site.handle('a').signal('apply', { spec });
}

/** In each, `site.data` is the volume's data from before the job. */
const VOLUME_JOBS = [
  {
    name: 'create with a new volume',
    spec: WITH_VOLUME,
    expectDone: (site) => expect(dataOf(site, 'a')).toBeDefined(),
  },
  {
    name: 'create with a kept volume',
    spec: WITH_VOLUME,
    async before(site, machines) {
      await site.apply(machines);
      site.data = dataOf(site, 'a');
      await site.delete(['a']);
    },
    expectDone: (site) => expect(dataOf(site, 'a')).toBe(site.data),
  },
  { name: 'delete with a volume', spec: WITH_VOLUME, deletes: true },
  {
    name: 'drop a volume',
    spec: WITH_VOLUME,
    isKept: true,
    ask: (site) => applyDisks(site, []),
    expectDone: (site, vm) =>
      expect(Object.keys(vm.config).filter((key) => /^(scsi1|unused\d+)$/.test(key))).toEqual([]),
  },
].map((job) => ({ ...job, hasVolume: true }));

const JOBS = [
  { name: 'create by import', spec: {} },
  { name: 'create by clone', spec: { image: { template: TEMPLATE.vmid } } },
  { name: 'create with cache: template', spec: { image: { url: IMAGE_URL, cache: 'template' } }, templates: 1 },
  {
    name: 'create with an address from a pool',
    spec: { network: {}, annotations: { 'slipway/ip-pool': 'InClusterIPPool/nodes' } },
    expectDone(site, vm) {
      const { ipv4 } = parse(String(site.seed('a', vm)['meta-data']));
      expect([ipv4, vm.config.tags]).toEqual([site.firstAddress, expect.stringContaining(`net0-${ipv4}`)]);
    },
  },
  {
    name: 'create by upload',
    spec: { image: { url: `${images.url}/os.qcow2.gz` } },
    expectDone(site) {
      const uploads = site.sim.state().volumes.filter(({ content }) => content === 'import');
      expect(uploads.map(({ volid, node }) => sha256(site.sim.readVolume(volid, node)))).toEqual([sha256(disk)]);
    },
  },
  { name: 'delete', spec: {}, deletes: true },
  {
    name: 'change',
    spec: {},
    async ask(site) {
      const { spec } = await site.record('a');
      Object.assign(spec.vm.hardware, { memory: 8192, disk: '60G', extraDisks: [{ size: '1G' }] });
      await site.handle('a').signal('apply', { spec });
    },
    expectDone(site) {
      expect(site.vm('a')).toMatchObject({
        pending: { memory: '8192' },
        config: { scsi0: expect.stringContaining('60G') },
      });
      expect(
        site.files().filter(({ content, vmid }) => content === 'images' && vmid === site.vm('a').vmid),
      ).toHaveLength(2);
    },
  },
  {
    name: 'change of storage',
    spec: { hardware: { extraDisks: [{ size: '1G' }] } },
    storages: [...SHARED_STORAGES.slice(0, 2), { name: 'zfs', type: 'zfspool' }],
    async ask(site) {
      const { spec } = await site.record('a');
      spec.vm.hardware.extraDisks[0].storage = 'zfs';
      await site.handle('a').signal('apply', { spec });
    },
    expectDone(site) {
      expect(site.vm('a').config.scsi1).toMatch(/^zfs:/);
      expect(succeeded(site, 'qmmove')).toHaveLength(1);
    },
  },
  {
    name: 'restart',
    spec: {},
    ask: (site) => site.handle('a').signal('restart'),
    expectDone: (site) => expect(succeeded(site, 'qmstart')).toHaveLength(2),
  },
  {
    name: 'migrate',
    spec: {},
    hosts: ['pve1', 'pve2', 'pve3'],
    async ask(site) {
      site.from ??= site.vm('a').node;
      await site.handle('a').signal('migrate', { from: site.from });
    },
    expectDone(site) {
      expect(succeeded(site, 'qmigrate')).toHaveLength(1);
      expect(site.vm('a').config.scsi30).toContain(':iso/slipway-');
    },
  },
  ...MAINTENANCE_JOBS,
  ...VOLUME_JOBS,
];

const succeeded = (site, type: string) =>
  site.sim.state().tasks.filter((task) => task.type === type && task.exitstatus === 'OK');

/** One job on a cluster of its own, up to the moment when a fault can be set. */
async function begin({ spec, deletes = false, templates = 0, hosts = ['pve1'], ask, expectDone, ...job }) {
  const site = await lab.site({
    nodes: hosts.map((name) => ({ name })),
    storages: job.storages,
    guests: [{ vmid: 100, name: 'a' }, TEMPLATE],
  });
  const bystanders = new Bystanders(site);
  if (!job.leavesVmidsFree) bystanders.takeFreedVmids('a');
  const tampering = tamperingFor(site);
  // With a static address nothing asks the guest agent afterwards.
  const machines = { a: { network: { ipConfig: { ip: '192.0.2.10/24' } }, ...spec } };
  site.firstAddress = `10.${++subnets >> 8}.${subnets & 255}.8`;
  site.extras = [ipPoolOf('nodes', { addresses: [`${site.firstAddress}/30`] })];
  await job.before?.(site, machines);
  if (deletes || ask) await site.apply(machines);
  if (job.hasVolume && (deletes || ask)) site.data = dataOf(site, 'a');
  const attachedTwice = [];
  if (site.data) site.sim.onRequest(() => usersOf(site, site.data).length > 1 && attachedTwice.push(site.vms()));
  await job.prepare?.(site);
  tampering.activities.length = 0;

  const start = () => (ask ? ask(site) : site.apply(machines, { wait: 'none' }));

  /** Returns whether the attempt that `request` leads to has succeeded. */
  async function operate(request: () => Promise<unknown>) {
    const before = (await site.status('a')).attempt;
    await request();
    const isOver = ({ attempt, operation }) => attempt > before && !operation;
    await eventually(async () => isOver(await site.status('a'))).toBe(true);
    return (await site.record('a')).attempts.at(-1).outcome === 'Succeeded';
  }

  /** Does the job as an operator would, who tries once more after a failure. */
  async function finish(deleting = deletes) {
    await job.finish?.(site);
    if (deleting) {
      if ((await site.delete(['a']))[0] === 'failed') await site.handle('a').signal('retry');
      return site.handle('a').result();
    }
    if (job.finish) return;
    if (ask) {
      // A migration that failed is asked for again, by the next drain.
      const again = async () => ((await site.status('a')).failedOperation ? site.handle('a').signal('retry') : start());
      return expect((await operate(start)) || (await operate(again))).toBe(true);
    }
    const [first] = await site.apply(machines);
    expect(first.phase === 'Failed' ? (await site.retry('a'))[0] : first).toMatchObject({ phase: 'Running' });
  }

  async function check(deleted = deletes) {
    const ids = [...tampering.workflowIds];
    const ledger = lab.temporal.client.workflow.getHandle(ids.find((id) => id.startsWith('placement/')) ?? 'none');
    // A built VM's lease ends by itself, once the inventory shows that VM.
    const isStray = ({ state, reservation }) =>
      !['built', 'pending'].includes(state) || (deleted && reservation.machine === site.workflowId('a'));
    if (ledger.workflowId !== 'none')
      await eventually(async () => (await ledger.query('ledger')).leases.filter(isStray)).toEqual([]);
    await site.sim.tasksDone();

    expect(attachedTwice).toEqual([]);
    if (site.data) expect(usersOf(site, site.data)).toHaveLength(1);
    // A machine that is deleted in the middle of its first build may have its volume by then.
    if (site.data || !deleted) expect(keptData(site)).toEqual(deleted || job.isKept ? [site.data] : []);
    const vms = bystanders.ourVms().filter((vm) => !isHolder(vm));
    const built = vms.filter(({ config }) => !config.name?.startsWith('slipway-'));
    const { providerID } = deleted ? {} : await site.status('a');
    const found = built.map(({ status, config }) => [status, config.smbios1.replace('uuid=', 'proxmox://')]);
    expect(found).toEqual(deleted ? [] : [['running', providerID]]);
    expect(deleted ? [0, templates] : [templates]).toContain(vms.length - built.length);
    expect(bystanders.strayFiles()).toEqual([]);
    bystanders.expectUnharmed();
    if (!deleted) expectDone?.(site, built[0]);

    // They would only slow the other cells, with their timers and in every list of machines.
    const shared = [site.workflowId('a'), ...ids.filter((id) => /^(placement|image|template)\//.test(id))];
    await Promise.allSettled(shared.map((id) => lab.temporal.client.workflow.getHandle(id).terminate()));
  }

  return { job, site, bystanders, tampering, start, finish, check, from: site.sim.requests.length };
}

/** What a request is, whichever machine, task or file it is about. */
const kindOf = ({ method, route, params }) => `${method} ${route} ${params.upid?.split(':')[5] ?? ''}`.trim();

const numbered = (names: string[]) =>
  names.map((name, index) => ({ name, nth: names.slice(0, index + 1).filter((one) => one === name).length }));

async function record(job) {
  const run = await begin(job);
  await run.finish();
  const activities = numbered(run.tampering.activities).filter((activity) => job.repeats?.(activity) ?? true);
  const made = run.site.sim.requests.slice(run.from);
  const requests = numbered(made.map(kindOf))
    .map((request, index) => ({ ...request, ...made[index] }))
    // How often a task is polled is a matter of chance.
    .filter(({ route, nth }) => nth === 1 || !route.includes('/tasks'))
    // Nearly every step begins with this one read.
    .filter(({ route, nth }) => nth <= 2 || !route.endsWith('/certificates/info'))
    .filter((request) => job.meets?.(request) ?? true);
  await run.check();
  return { ...job, requests, activities };
}

const matchOf = ({ name, nth }) => ({ nth, when: (request) => kindOf(request) === name });

const striking = (fault: object) => async (run, request) => {
  const injected = run.site.sim.inject({ match: matchOf(request), fault });
  await run.finish();
  expect(injected.fired).toBe(1);
  await run.check();
};

/** The request hangs until its activity has timed out and the workflow has gone on, and then lands. */
async function landsLate({ job, site, tampering, finish, check }, request) {
  const injected = site.sim.inject({ match: matchOf(request), fault: { kind: 'landLate' } });
  const finished = finish();
  await eventually(() => injected.fired).toBe(1);
  tampering.silence();
  const begun = tampering.activities.length;
  const wentOn = async () =>
    tampering.activities.length > begun || (await site.status('a')).reason === 'AwaitingLateWrites';
  await eventually(wentOn).toBe(true);
  if ((await site.status('a')).reason !== 'AwaitingLateWrites' && !job.awaits?.(request)) await finished;
  await injected.release();
  await finished;
  await check();
}

async function meetsDelete({ site, start, finish, check }, request) {
  const injected = site.sim.inject({ match: matchOf(request), fault: { kind: 'landLate' } });
  await start();
  await eventually(() => injected.fired).toBe(1);
  await site.handle('a').signal('delete');
  // A query is answered only once the signal has been acted on, and not at all while a local activity hangs.
  if (request.nth > 1 || !request.route.endsWith('/certificates/info')) await site.record('a');
  await injected.release();
  await finish(true);
  await check(true);
}

async function losesVmid({ site, bystanders, finish, check }, request) {
  let taken = false;
  const take = ({ params }) => (taken ||= bystanders.take(Number(params.newid ?? params.vmid), 'pve1', 'a'));
  let seen = 0;
  const when = (one) => kindOf(one) === request.name && ++seen === request.nth && !take(one);
  site.sim.inject({ match: { when }, fault: { kind: 'refuse', message: 'the VMID was not free' } });
  await finish();
  expect(taken).toBe(true);
  await check();
}

const FAULTS = [
  { name: 'is refused', play: striking({ kind: 'refuse', message: 'out of luck' }) },
  { name: 'loses its reply', play: striking({ kind: 'loseReply' }) },
  { name: 'lands late', play: landsLate },
  {
    name: 'has its task fail',
    play: striking({ kind: 'taskFails', message: 'out of luck' }),
    only: ({ upid }) => upid,
  },
  ...['work', 'afterRename', 'afterRelease'].map((at) => ({
    name: `has its task die (${at})`,
    play: striking({ kind: 'taskDies', at }),
    only: ({ params }) => params['target-vmid'],
  })),
  { name: 'meets a delete', play: meetsDelete, only: (_, job) => !job.deletes },
  { name: 'finds its VMID taken', play: losesVmid, only: ({ name }) => /^POST .*\/(qemu|clone)$/.test(name) },
];

const jobs = await Promise.all(JOBS.map(record));

/** Decides which cells `npm test` runs, so that over a few commits it runs them all. */
const SHARE = Number(process.env.SLIPWAY_MATRIX_SHARE ?? shareOfCommit());

function shareOfCommit() {
  const { stdout } = spawnSync('git', ['rev-parse', 'HEAD'], { encoding: 'utf8' });
  return parseInt(stdout?.slice(0, 4), 16) || 0;
}

/** To save minutes, each read gets only one of the faults, in rotation, and in one build only. Writes get all. */
function isInRun(fault, job, request) {
  if (process.env.SLIPWAY_WHOLE_MATRIX || request.method !== 'GET') return true;
  const earlier = job.deletes || job.ask ? [] : jobs.slice(0, jobs.indexOf(job)).flatMap(({ requests }) => requests);
  if (earlier.some(({ name, nth }) => name === request.name && nth === request.nth)) return false;
  const fitting = FAULTS.filter(({ only = () => true }) => only(request, job));
  return fault === fitting[(jobs.indexOf(job) + job.requests.indexOf(request) + SHARE) % fitting.length];
}

describe.concurrent(`the promises hold (SLIPWAY_MATRIX_SHARE=${SHARE})`, () => {
  let cells = SHARE;
  /** `npm test` runs every seventh cell, and a quarter as many of those with a volume. */
  const cell = (name: string, play: () => Promise<void>) =>
    test.skipIf(process.env.SLIPWAY_QUICK_TESTS && cells++ % (name.includes(' volume:') ? 28 : 7))(name, play);

  for (const fault of FAULTS) {
    const { play, only = () => true } = fault;
    for (const job of jobs) {
      for (const request of job.requests.filter((one) => only(one, job) && isInRun(fault, job, one))) {
        cell(`${job.name}: ${request.name} #${request.nth} ${fault.name}`, async () => play(await begin(job), request));
      }
    }
  }

  for (const job of jobs) {
    for (const activity of job.activities) {
      cell(`${job.name}: ${activity.name} #${activity.nth} runs twice`, async () => {
        const { tampering, finish, check } = await begin(job);
        tampering.twice = { ...activity };
        await finish();
        expect(tampering.twice.done).toBe(true);
        await check();
      });
    }
  }
});

test('no fault brought a secret into a history, a log line or a result', async () => {
  expect(await lab.leakedSecrets()).toEqual([]);
});

test('every history replays, as it must on the next worker', { timeout: 1_800_000 }, async () => {
  expect(await replayFailures(lab.temporal.client.workflow.list().intoHistories())).toEqual([]);
});
