// The measurements. Each returns plain figures; bench/index.js compares them with the targets.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { place } from '../dist/core/scheduler/place.js';
import { EVENT_SEARCHES, writeEvents } from './events.js';
import { IMAGE, machines } from './manifests.js';
import {
  counted,
  expectRunning,
  inProject,
  INSTANT,
  machineRuns,
  megabytesOf,
  PARALLEL,
  startCluster,
  timed,
  until,
  withRig,
  withServer,
} from './rig.js';

/** The least time that the simulator's tasks allow. A seed's upload can hide behind any of them. */
export function limitOf({ hosts, seconds }, count, { download = true, template = false } = {}) {
  const waves = Math.ceil(count / hosts / PARALLEL);
  const disks = template ? seconds.import + seconds.clone : waves * seconds.import;
  return (download ? seconds.download : 0) + disks + seconds.resize + seconds.start;
}

export async function baseline(cluster, count, width, { warm = false } = {}) {
  const simulator = await startCluster(cluster);
  const { endpoints, ca, tokenId, secret } = simulator;
  const urls = Object.fromEntries(endpoints.map(({ node, url }) => [node, url]));
  const run = (action, more) => {
    const settings = { urls, ca, tokenId, secret, image: IMAGE, hosts: cluster.hosts, count, width, ...more };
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

export const oneMachine = (cluster, repeats) =>
  withRig(cluster, async ({ simulator, apply }) => {
    let from = 0;
    const next = async () => (await apply(machines(1, { from: from++ }))).seconds;
    await next();
    const [seconds] = await medians(repeats, [next]);
    expectRunning(simulator, 1 + repeats);
    return seconds;
  });

/** Addresses arrive after `apply` has returned. */
const untilAddressed = ({ statuses }, count) =>
  until(async () => (await statuses()).filter(({ addresses }) => addresses.length > 1).length === count, 2000);

/** `afterwards` gets the rig, and the path of the file that was applied. What it returns is added to the result. */
export const batch = (cluster, count, { image, afterwards } = {}) =>
  withRig(cluster, async (rig) => {
    const { simulator, apply, file, cpu } = rig;
    const before = cpu();
    const create = await apply(machines(count, { image }));
    expectRunning(simulator, count);
    await untilAddressed(rig, count);
    const cpuSeconds = cpu().worker + cpu().temporal - before.worker - before.temporal;
    return { ...create, cpuSeconds, ...(await afterwards?.(rig, file(machines(count, { image })))) };
  });

export async function diffAndDelete({ simulator, slipway }, file) {
  const from = simulator.requests.length;
  const diffSeconds = await slipway('diff', '-f', file);
  // The observer's calls go on meanwhile, and name no VM.
  const diffCalls = simulator.requests.slice(from).filter(({ route }) => route.includes('{vmid}')).length;
  const removeSeconds = await slipway('delete', '--yes', '-f', file);
  expectRunning(simulator, 0);
  return { diffSeconds, diffCalls, removeSeconds };
}

/** Builds `count` machines on the first host while the others are cordoned, and then drains it. */
export const drain = ({ hosts, guests, seconds }, count) =>
  withRig({ hosts, guests, seconds: { migrate: seconds.migrate, import: 0 } }, async (rig) => {
    const { simulator, slipway, apply } = rig;
    const others = simulator.endpoints.slice(1).map(({ node }) => node);
    await apply([]);
    for (const host of others) await slipway('cordon', host);
    await apply(machines(count));
    for (const host of others) await slipway('uncordon', host);
    await untilAddressed(rig, count);
    const onFirst = async () => (await rig.statuses()).filter(({ host }) => host === 'pve1').length;
    assert.equal(await onFirst(), count);
    const taken = await slipway('drain', 'pve1', '--yes', '--timeout=1h');
    await until(async () => (await onFirst()) === 0);
    expectRunning(simulator, count);
    return taken;
  });

/** `seconds.reboot` is from the request until the host is back. */
export const maintain = ({ hosts, seconds: { migrate, reboot } }, count) =>
  withRig({ hosts, seconds: { migrate, import: 0, reboot, rebootDelay: 0 } }, async (rig) => {
    const { simulator, slipway, apply } = rig;
    await apply(machines(count));
    await untilAddressed(rig, count);
    const layout = () => simulator.state().guests.map(({ node }) => node);
    const before = layout();
    const taken = await slipway('maintain', '--all', '--reboot', '--yes');
    assert.deepEqual([layout(), simulator.state().hosts.map(({ boots }) => boots)], [before, Array(hosts).fill(1)]);
    expectRunning(simulator, count);
    return { taken, perHost: simulator.endpoints.map(({ node }) => before.filter((one) => one === node).length) };
  });

export const atSize = (hosts, count, { idleSeconds, repeats }) =>
  withRig({ hosts, seconds: INSTANT }, async (rig) => {
    const { simulator, service, slipway, apply } = rig;
    const { seconds } = await apply(machines(count));
    expectRunning(simulator, count);
    await untilAddressed(rig, count);
    await simulator.tasksDone();
    const [get, bareList] = await medians(repeats, [
      () => slipway('get', 'machines'),
      () => timed([inProject('bench/list.js'), service.address]),
    ]);
    return { apply: seconds, get, bareList, idle: idleSeconds && (await whileIdle(rig, idleSeconds)) };
  });

async function whileIdle({ client, simulator, service }, seconds) {
  async function events() {
    let sum = 0;
    for (const { workflowId } of await machineRuns(client)) {
      sum += (await client.workflow.getHandle(workflowId).describe()).historyLength;
    }
    return sum;
  }
  const before = await events();
  const { calls, polls } = await counted(simulator, () => sleep(seconds * 1000));
  const megabytes = megabytesOf(service.pid, 'VmRSS');
  return { callsPerSecond: (calls + polls) / seconds, newEvents: (await events()) - before, megabytes };
}

/** The seconds of each of `EVENT_SEARCHES`, through the server. */
export const amongEvents = (count, repeats) =>
  withRig({ hosts: 1, seconds: INSTANT }, async (rig) => {
    await writeEvents(rig.home, count);
    return withServer(rig, (client) =>
      medians(
        repeats,
        EVENT_SEARCHES.map((flags) => () => client('events', ...flags)),
      ),
    );
  });

/** `get` of all machines and `diff` of some, each on the server's own computer and from a client. */
export const throughServer = (hosts, count, diffed, repeats) =>
  withRig({ hosts, seconds: INSTANT }, async (rig) => {
    await rig.apply(machines(count));
    // In a file of their own, or `diff` would show the others as pruned.
    const file = rig.file(machines(diffed), 'some.yaml');
    await rig.slipway('apply', '-f', file);
    await untilAddressed(rig, count);
    const commands = [
      ['get', 'machines'],
      ['diff', '-f', file],
    ];
    const [localGet, get, localDiff, diff] = await withServer(rig, (client) =>
      medians(
        repeats,
        commands.flatMap((command) => [() => rig.slipway(...command), () => client(...command)]),
      ),
    );
    return { localGet, get, localDiff, diff };
  });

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
