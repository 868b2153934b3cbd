// The measurements. Each returns plain figures; bench/index.js compares them with the targets.
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { place } from '../dist/scheduler/index.js';
import { counted, expectRunning, IMAGE, inProject, PARALLEL, startCluster, timed, withRig } from './rig.js';

const INSTANT = Object.fromEntries(
  ['download', 'import', 'clone', 'upload', 'resize', 'start', 'boot', 'stop', 'destroy'].map((task) => [task, 0]),
);

/** The least time that the simulator's tasks allow. A seed's upload can hide behind any of them. */
export function limitOf({ hosts, seconds }, count, { download = true, template = false } = {}) {
  const waves = Math.ceil(count / hosts / PARALLEL);
  const disks = template ? seconds.import + seconds.clone : waves * seconds.import;
  return (download ? seconds.download : 0) + disks + seconds.resize + seconds.start;
}

export async function baseline(cluster, count, width, { warm = false } = {}) {
  const simulator = await startCluster(cluster);
  const { url, ca, tokenId, secret } = simulator;
  const run = (action, more) => {
    const settings = { url, ca, tokenId, secret, image: IMAGE, hosts: cluster.hosts, count, width, ...more };
    return counted(simulator, () => timed([inProject('bench/baseline.js'), action, JSON.stringify(settings)]));
  };
  try {
    if (warm) await run('create', { firstVmid: 90_000, download: true });
    const create = await run('create', { firstVmid: 10_000, download: !warm });
    expectRunning(simulator, warm ? 2 * count : count);
    return { width, create, remove: await run('delete', { firstVmid: 10_000 }) };
  } finally {
    await simulator.close();
  }
}

export const oneMachine = (cluster) =>
  withRig(cluster, async ({ simulator, apply }) => {
    await apply(1);
    const result = await apply(1, { from: 1 });
    expectRunning(simulator, 2);
    return result;
  });

export const batch = (cluster, count, { image, andDelete = false } = {}) =>
  withRig(cluster, async ({ simulator, apply, remove }) => {
    const create = await apply(count, { image });
    expectRunning(simulator, count);
    const removeSeconds = andDelete ? await remove(count) : undefined;
    if (andDelete) expectRunning(simulator, 0);
    return { ...create, removeSeconds };
  });

/** With instant tasks, so that only Slipway's own time shows. */
export const atSize = (hosts, count, { idleSeconds, repeats }) =>
  withRig({ hosts, seconds: INSTANT }, async ({ simulator, service, slipway, apply }) => {
    const { seconds } = await apply(count);
    expectRunning(simulator, count);
    await slipway('get', 'machines');
    const client = new Client({ connection: await Connection.connect({ address: service.address }) });
    await untilQuiet(client, simulator, count);
    const [get, bareList] = await medians(repeats, [
      () => slipway('get', 'machines'),
      () => timed([inProject('bench/list.js'), service.address]),
    ]);
    const idle = idleSeconds && (await whileIdle(client, simulator, service.pid, idleSeconds));
    await client.connection.close();
    return { apply: seconds, get, bareList, idle };
  });

/** Addresses arrive after `apply` has returned. */
async function untilQuiet(client, simulator, count) {
  const addressed = async () => (await statuses(client)).filter(({ addresses }) => addresses.length > 1).length;
  while ((await addressed()) < count) await sleep(2000);
  await simulator.tasksDone();
}

async function machineRuns(client) {
  const runs = [];
  for await (const run of client.workflow.list({ query: "WorkflowType = 'machine'", pageSize: 1000 })) runs.push(run);
  return runs;
}

const statuses = async (client) => (await machineRuns(client)).map(({ memo }) => memo.status);

async function whileIdle(client, simulator, pid, seconds) {
  async function events() {
    let sum = 0;
    for (const { workflowId } of await machineRuns(client)) {
      sum += (await client.workflow.getHandle(workflowId).describe()).historyLength;
    }
    return sum;
  }
  const before = await events();
  const { calls, polls } = await counted(simulator, () => sleep(seconds * 1000));
  const megabytes = (Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)])) * 1024) / 1e6;
  return { callsPerSecond: (calls + polls) / seconds, newEvents: (await events()) - before, megabytes };
}

/** Takes turns, so that a busy moment hits each alike. */
async function medians(repeats, measures) {
  const samples = measures.map(() => []);
  for (let round = 0; round < repeats; round++) {
    for (const [index, measure] of measures.entries()) samples[index].push(await measure());
  }
  return samples.map((values) => values.sort((a, b) => a - b)[Math.floor(repeats / 2)]);
}

export const startUp = (repeats) =>
  medians(repeats, [() => timed([inProject('dist/cli/main.js'), '--help']), () => timed(['-e', ''])]);

export function scheduler(hostCount, counts) {
  const GiB = 2 ** 30;
  const storage = { type: 'dir', active: true, enabled: true, shared: false, totalBytes: 5e13, availableBytes: 5e13 };
  const hosts = Array.from({ length: hostCount }, (_, index) => ({
    ...{ name: `pve${index}`, cpus: 256, memoryBytes: 2048 * GiB, cpuLoad: 0, memoryUsedBytes: 0, bridges: ['vmbr0'] },
    storages: [{ ...storage, name: 'local', content: ['iso', 'import', 'images'] }],
  }));
  const demand = {
    cpus: 2,
    memoryBytes: 4 * GiB,
    diskBytes: 20 * GiB,
    otherDisks: [],
    bridges: ['vmbr0'],
    pciMappings: [],
  };
  const measure = (count) => () => {
    const requests = Array.from({ length: count }, (_, index) => ({
      ...{ machine: `m-${index}`, demand, rules: {}, fileStorage: {}, avoidVmids: [] },
    }));
    const started = performance.now();
    const decisions = place({ hosts, guests: [], nextId: 100 }, [], requests, {});
    const seconds = (performance.now() - started) / 1000;
    if (!decisions.every(({ placement }) => placement)) throw new Error('The scheduler left a machine unplaced.');
    return seconds;
  };
  return medians(21, counts.map(measure));
}
