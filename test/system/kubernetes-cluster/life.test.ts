// One KubernetesCluster from its first file to its deletion, on simulated guests. Each test goes on from the one before.
import { renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Metrics } from '../../../src/worker/metrics.ts';
import { createCli, type Cli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { findRestoreTool } from '../../support/kubeadm/etcd.ts';
import { COREDNS, corednsOf, KUBE_PROXY, NODES } from '../../support/kubeadm/objects.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { startTeam } from '../../support/team.ts';
import { pageOf } from '../../support/temporal-ui.ts';
import {
  CONFIG_MAPS,
  hasManyLoopbacks,
  inOrder,
  namesOf,
  NEW,
  OLD,
  servers,
  startProd,
  workers,
  type Prod,
} from './prod.ts';

/** The activities of a worker that is killed go on only after their timeouts, which the quick tests cannot wait for. */
const SIGNAL = process.env.SLIPWAY_QUICK_TESTS ? 'SIGTERM' : 'SIGKILL';

describe.runIf(hasManyLoopbacks)('a cluster of three servers and a pool', () => {
  const lab = labForFile({ worker: false });
  let prod: Prod, cli: Cli, worker: ReturnType<Cli['start']>;

  async function startWorker() {
    worker = cli.start(['worker']);
    await eventually(() => worker.output.stderr).toContain('The worker is ready');
  }

  /** Ends the worker as this guest boots, and starts another. The guest does not wait for that. */
  async function interruptAt(name: string) {
    await eventually(() => prod.guests.named(name)).toBeDefined();
    worker.child.kill(SIGNAL);
    await worker.result;
    await startWorker();
  }

  async function slipway(command: string, code = 0) {
    cli.write('prod.yaml', prod.site.manifest({}));
    const { stdout, stderr, ...result } = await cli.run([...command.split(' '), '-n', prod.site.namespace]);
    expect(result.code, stdout + stderr).toBe(code);
    return stdout + stderr;
  }

  const imageOf = async (path: string) => (await prod.kube('GET', path)).spec.template.spec.containers[0].image;
  const founders = () => prod.events(/ (founded|restored)$/);

  beforeAll(async () => {
    cli = createCli(lab.env);
    [prod] = await Promise.all([startProd(lab, { servers: 3, workers: 1 }), startWorker()]);
  });
  inOrder(() => prod);
  afterAll(() => Promise.all([cli.dispose(), prod.guests.stop()]));

  test('a dry run makes no VM and no keys', async () => {
    expect(await slipway('apply -f prod.yaml --dry-run')).toContain('Would first bake a template for kubernetes/prod');
    expect(prod.site.writes()).toEqual([]);
    await expect(prod.kube('GET', NODES)).rejects.toThrow('This home has no keys of kubernetes/prod');
  });

  test("a bake that fails quotes its guest's error, and leaves no VM", async () => {
    const error = 'Downloading Kubernetes failed: curl: (22) The requested URL returned error: 503';
    prod.guests.failureOf = () => error;
    expect(await slipway('apply -f prod.yaml', 1)).toContain(error);
    expect(await prod.status()).toMatchObject({ phase: 'Halted', reason: 'BakeFailed' });
    expect(prod.site.leftovers()).toEqual([]);
    prod.guests.failureOf = () => undefined;
  });

  test('`apply` ends with every Node Ready and one founder, though the worker is interrupted', async () => {
    await Promise.all([slipway('apply -f prod.yaml'), interruptAt('prod-cp-1')]);
    await prod.expectCluster(servers(1, 2, 3), workers(1));
    expect(founders()).toEqual(['prod-cp-1 founded']);
    expect(JSON.stringify(await prod.list('/apis/apps/v1/daemonsets'))).toContain('flannel');
  });

  test('Kubernetes is baked once, and the nodes are linked clones that keep no seed', async () => {
    const all = prod.guests.all.filter(({ failure }) => !failure);
    expect(all.map(({ seed }) => seed.action)).toEqual(['bake', 'found', 'join', 'join', 'join']);
    expect(all.map(({ installed }) => installed)).toEqual([undefined, OLD, OLD, OLD, OLD]);
    expect(prod.vms().filter(({ config }) => !config.scsi0.includes('base-'))).toEqual([]);
    await eventually(() => prod.site.files().filter(({ content }) => content === 'iso')).toEqual([]);
  });

  test("only servers are given the cluster's keys, and a token lasts an hour at most", () => {
    const [bake, founder, ...joiners] = prod.guests.all.filter(({ failure }) => !failure);
    const keys = Object.entries(founder.seed.files).filter(([path]) => /^\/etc\/kubernetes\/.*\.key$/.test(path));
    const keysIn = ({ seed }) => keys.filter(([, pem]) => Object.values(seed.files).includes(pem)).length;
    expect([founder, bake, prod.guests.named('prod-general-1')].map(keysIn)).toEqual([4, 0, 0]);
    for (const { tokenMs } of joiners) expect(tokenMs).toBeLessThanOrEqual(3_600_000);
  });

  test('`get`, `describe` and `diff` know it', async () => {
    expect(await slipway('get kubernetes')).toMatch(/prod .*Ready/);
    expect(await slipway('describe kubernetes/prod')).toContain(prod.spec.network.api);
    expect(await prod.site.diff({})).toEqual([]);
  });

  test.each([
    { api: 9, first: 60, refusal: 'spec.network.api: is the address of kubernetes/prod' },
    { api: 40, first: 60, refusal: "spec.network.api: is among the nodes' addresses of kubernetes/prod" },
    { api: 200, first: 5, refusal: "the API's address of kubernetes/prod" },
  ])('a second cluster is refused where $refusal', async ({ api, first, refusal }) => {
    const on = (number: number) => prod.spec.network.api.replace(/\d+$/, String(number));
    const network = { ...prod.spec.network, api: on(api), addresses: [`${on(first)}-${on(99)}`] };
    const [object] = prod.site.extras;
    cli.write('test.yaml', JSON.stringify({ ...object, metadata: { name: 'test' }, spec: { ...prod.spec, network } }));
    expect((await slipway('apply -f test.yaml', 2)).replace(/\s+/g, ' ')).toContain(refusal);
  });

  test('another home makes no keys for it', async () => {
    const other = createCli();
    onTestFinished(() => other.dispose());
    const file = other.write('prod.yaml', prod.site.manifest({}));
    const { code, stderr } = await other.run(['apply', '-f', file, '--adopt', '-n', prod.site.namespace]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/this home lacks its keys.*--keys-only/s)]);
    expect(await other.run(['kubeconfig', 'prod', '-n', prod.site.namespace])).toMatchObject({ code: 2, stdout: '' });
  });

  test('labels and taints change on the live Nodes, and come off again', async () => {
    const [pool] = prod.spec.pools;
    const taint = { key: 'example.com/slow', effect: 'PreferNoSchedule' };
    const shown = async () => {
      const { metadata, spec } = await prod.kube('GET', `${NODES}/prod-general-1`);
      return [metadata.labels.tier, spec.taints?.filter(({ key }) => key === taint.key) ?? []];
    };
    Object.assign(pool, { labels: { tier: 'web' }, taints: [taint] });
    expect(await slipway('diff -f prod.yaml', 1)).toContain('tier');
    await prod.apply();
    expect(await shown()).toEqual(['web', [taint]]);
    Object.assign(pool, { labels: {}, taints: [] });
    await prod.apply();
    expect(await shown()).toEqual([undefined, []]);
    await prod.expectCluster(servers(1, 2, 3), workers(1));
  });

  test.for([
    { version: 'v1.35.0', cure: 'Upgrade to v1.34 first' },
    { version: 'v1.32.9', cure: 'cannot go back to v1.32.9' },
  ])('a change to $version is refused, and nothing is built', async ({ version, cure }) => {
    const before = prod.guests.all.length;
    prod.spec.version = version;
    expect(await slipway('apply -f prod.yaml --yes', 2)).toContain(cure);
    expect(await slipway('diff -f prod.yaml', 1)).toContain(version);
    prod.spec.version = OLD;
    expect(prod.guests.all).toHaveLength(before);
  });

  test('a pause holds an upgrade', async () => {
    const from = prod.guests.events.length;
    await slipway('pause kubernetes/prod');
    prod.spec.version = NEW;
    await prod.apply({ wait: 'none' });
    await prod.reaches({ version: NEW, reason: 'Paused', phase: 'Halted' });
    expect((await prod.status()).message).toContain('slipway resume kubernetes/prod');
    expect(prod.events(/started/, from)).toEqual([]);
  });

  test('an upgrade backs up, adds each server before it removes one, and then rolls the pool', async () => {
    const from = prod.guests.events.length;
    const [{ vmid: oldTemplate }] = prod.templates();
    let causes: string[];
    let reading: Promise<void>;
    const halfway = () =>
      (reading ??= eventually(() => pageOf(prod.site.handle('prod', 'kubernetes')).catch(String)).toMatch(
        RegExp(`^Upgrading.* [23] of 4 nodes updated. Some still run ${OLD}.*prod-general: waits for its turn`, 's'),
      ));
    prod.guests.beforeScript = async ({ name, seed }) => {
      if (seed.action === 'join') causes ??= (await prod.backups()).map(({ cause }) => cause);
      if (name === 'prod-cp-6') await halfway();
    };
    await prod.kube('POST', CONFIG_MAPS, { metadata: { name: 'before' } });
    await Promise.all([prod.site.run('resume', { names: ['kubernetes/prod'] }), interruptAt('prod-cp-5')]);
    await halfway();
    await prod.reaches({ phase: 'Ready', running: { servers: [NEW], workers: [NEW] } });

    expect(causes).toContain('upgrade');
    const steps = prod.events(/^prod-.* (started|votes|left etcd|stopped)$/, from);
    const turn = (number) => [`prod-cp-${number} started`, `prod-cp-${number} votes`, 'old left etcd', 'old stopped'];
    expect(steps.map((step) => step.replace(/prod-cp-[123]/, 'old'))).toEqual([
      ...[4, 5, 6].flatMap(turn),
      ...['prod-general-2 started', 'prod-general-1 stopped'],
    ]);
    await prod.expectCluster(servers(4, 5, 6), workers(2));
    expect(servers(4, 5, 6).map((name) => prod.guests.named(name).serves)).toEqual([NEW, NEW, NEW]);
    expect(await imageOf(KUBE_PROXY)).toBe(`registry.k8s.io/kube-proxy:${NEW}`);
    expect(await imageOf(COREDNS)).toBe(corednsOf(NEW));
    expect(prod.templates().map(({ vmid }) => vmid === oldTemplate)).toEqual([false]);
    expect(founders()).toEqual(['prod-cp-1 founded']);
  });

  test('a server that hangs leaves etcd before its successor joins', async () => {
    const from = prod.guests.events.length;
    prod.spec.controlPlane.healAfter = '2s';
    await prod.apply();
    await prod.guests.hang('prod-cp-4');
    await eventually(() => prod.events(/left etcd/, from)).toEqual(['prod-cp-4 left etcd']);
    prod.spec.controlPlane.healAfter = '10m';
    expect(await prod.apply()).toMatchObject({ phase: 'Ready', servers: { available: 3 } });
    const steps = prod.events(/(left etcd|stopped|votes)$/, from);
    expect(steps).toEqual(['prod-cp-4 left etcd', 'prod-cp-4 stopped', 'prod-cp-7 votes']);
    await prod.expectCluster(servers(5, 6, 7), workers(2));
  });

  test('`backup` writes a file, and `scale` adds a worker that it does not know', async () => {
    await slipway('backup prod -o prod.tar.gz');
    await prod.kube('POST', CONFIG_MAPS, { metadata: { name: 'after' } });
    await slipway('scale pool/prod-general --replicas 2');
    await prod.expectCluster(servers(5, 6, 7), workers(2, 3));
    expect(await slipway('get backups')).toContain('request');
    await prod.reaches({ phase: 'Ready', workers: { replicas: 2 } });
    await eventually(async () => (await prod.site.diff({}))[0]?.drift).toMatchObject([
      { field: 'spec.pools.general.replicas', old: 2, new: 1 },
    ]);
  });

  test('a backup that fails is an event for a person, and shows in the metrics until one succeeds', async () => {
    const backups = join(lab.env.SLIPWAY_HOME, 'backups');
    const ask = () => prod.site.handle('prod', 'kubernetes').signal('backup');
    const latest = async () =>
      (await prod.site.run('events', { name: 'prod' })).findLast(({ event }) => /^Back/.test(event));
    async function metrics() {
      const own = new Metrics();
      own.describeSource(lab.temporal.client, 'file');
      return own.registry.metrics().finally(() => own.close());
    }
    const labels = `source="file",namespace="${prod.site.namespace}",name="prod"`;

    renameSync(backups, `${backups}.aside`);
    writeFileSync(backups, '');
    await ask();
    await eventually(latest).toMatchObject({ event: 'BackupFailed', needsPerson: true });
    await eventually(metrics).toContain(`slipway_backup_failing{${labels}} 1`);
    rmSync(backups);
    renameSync(`${backups}.aside`, backups);
    await ask();
    await eventually(latest).toMatchObject({ event: 'BackedUp' });
    await eventually(metrics).toContain(`slipway_backup_failing{${labels}} 0`);
    expect(await metrics()).toContain(`slipway_kubernetes_nodes{${labels},role="server",state="available"} 3`);
  });

  test("a server's client gets a kubeconfig and a backup's file, and can send that back", async () => {
    const team = await startTeam({ env: lab.env });
    onTestFinished(() => team.stop());
    const client = await team.client('alice');
    const run = (line: string) => client.run([...line.split(' '), '-n', prod.site.namespace]);
    expect((await run('kubeconfig prod')).stdout).toContain('client-key-data');
    expect(await run('backup prod -o copy.tar.gz')).toMatchObject({ code: 0 });
    expect(statSync(join(client.folder, 'copy.tar.gz')).mode & 0o777).toBe(0o600);
    expect(await run('restore prod --keys-only --from copy.tar.gz')).toMatchObject({ code: 0 });
    const refusal = await run(`restore prod --keys-only --from ${client.write('odd.tar.gz', 'odd')}`);
    expect(refusal).toMatchObject({ code: 2, stderr: expect.stringContaining('error: odd.tar.gz is no whole backup') });
  });

  test('with no majority nothing is destroyed, and the status names `restore`', async () => {
    const before = prod.vmNames();
    await Promise.all(servers(5, 6).map((name) => prod.site.sim.stopGuest(prod.site.vm(name).vmid)));
    await prod.reaches({ reason: 'NoMajority', message: expect.stringContaining('slipway restore prod') });
    expect(prod.vmNames()).toEqual(before);
  });

  test('`restore` brings the backup back on new servers, and the workers rejoin, though the worker is interrupted', async ({
    skip,
  }) => {
    skip(!(await findRestoreTool()), 'it needs etcdutl or etcdctl beside etcd');
    const file = join(cli.folder, 'prod.tar.gz');
    await Promise.all([slipway(`restore prod --from ${file} --yes`), interruptAt('prod-cp-8')]);
    await prod.expectCluster(servers(8, 9, 10), workers(2, 3));
    expect(founders()).toEqual(['prod-cp-1 founded', 'prod-cp-8 restored']);
    expect(namesOf(await prod.list(CONFIG_MAPS))).toEqual(['before']);
  });

  test('`delete` leaves no VM, disk, template or seed', async () => {
    await slipway('delete kubernetes/prod --yes');
    expect(prod.site.leftovers()).toEqual([]);
  });

  test('its events outlive it', async () => {
    const events = await prod.site.run('events', { name: 'kubernetes/prod' });
    const own = events.filter(({ kind }) => kind === 'kubernetes');
    expect(own.map(({ event }) => event)).toEqual(
      expect.arrayContaining(['Created', 'Upgrading', 'BackedUp', 'Deleted']),
    );
    expect(own.filter(({ needsPerson }) => needsPerson).map(({ reason }) => reason)).toEqual(
      expect.arrayContaining(['BakeFailed', 'NoMajority']),
    );
    expect(events).toContainEqual(
      expect.objectContaining({ name: 'prod-cp-4', event: 'Built', by: own[0].by, via: 'command' }),
    );
  });

  test('no seed alone gives a key or a join token away, and no two nodes have the same key to theirs', () => {
    const seeds = prod.guests.all.map(({ seed }) => seed);
    expect(prod.secrets().filter((secret) => seeds.some(({ text }) => text.includes(secret)))).toEqual([]);
    const serials = seeds.filter(({ action }) => action !== 'bake').map(({ serial }) => serial);
    expect(new Set(serials).size).toBe(serials.length);
  });

  test('no history or output holds a key or a join token', async () => {
    const { output } = worker;
    lab.output.push(...cli.transcript, output.stdout, output.stderr);
    const text = [await lab.temporal.histories(), ...lab.output].join('\n');
    expect(prod.secrets().length).toBeGreaterThan(20);
    expect(prod.secrets().filter((secret) => text.includes(secret))).toEqual([]);
  });

  auditLab(lab);
});
