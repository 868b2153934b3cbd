// What happened and who asked, as `slipway worker` records it on a Temporal service of one's own.
import { randomUUID } from 'node:crypto';
import { userInfo } from 'node:os';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { askingAs } from '../../../src/temporal/client.ts';
import { createCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { builtPool, onImage } from '../../support/pools.ts';
import { freePort } from '../../support/servers.ts';
import { ROUTES, several } from '../../support/site.ts';
import { startWebhook } from '../../support/webhook.ts';

const lab = labForFile({ worker: false });
const ME = userInfo().username;
const SMALL = { hardware: { cpu: 1, memory: 512, disk: '10G', extraDisks: [] } };
let cli, hook, worker, health;

async function startWorker() {
  health = `127.0.0.1:${await freePort()}`;
  worker = cli.start(['worker', '--health-address', health], { env: { SLIPWAY_WEBHOOK_URL: hook.url } });
  await eventually(() => worker.output.stderr).toContain('The worker is ready');
}

async function killWorker() {
  worker.child.kill('SIGKILL');
  await worker.result;
}

beforeAll(async () => {
  [cli, hook] = [createCli(lab.env), await startWebhook()];
  await startWorker();
});
afterAll(() => cli.dispose().then(hook.close));

/** Such as `Built by alice`. */
const story = async (site, name: string, kind?: string) =>
  (await site.run('events', { name }))
    .filter((event) => !kind || event.kind === kind)
    .map(({ event, by }) => (by ? `${event} by ${by}` : event));

const as = (by: string, via = 'ui') => askingAs(lab.temporal.client, { by, via });
const messagesOf = (site) =>
  hook.messages.filter(({ events }) => events.some((one) => one.namespace === site.namespace));

describe.concurrent('events', () => {
  test('name who asked for each thing, and nobody for what was done outside', async ({ expect }) => {
    const site = await lab.site();
    await site.apply({ web: SMALL });
    const watch = cli.start(['events', 'web', '-n', site.namespace, '--watch']);
    await as('alice').workflow.getHandle(site.workflowId('web')).signal('restart');
    await eventually(() => story(site, 'web')).toContain('Restarted by alice');
    await site.sim.stopGuest(site.vm('web').vmid);
    await site.reaches('web', { reason: 'VmStopped' });
    await site.handle('web').signal('start');
    await eventually(() => watch.output.stdout).toMatch(/machine\/web +Started +- /);
    await site.delete(['web'], { forget: true });

    expect(await story(site, 'web')).toEqual([
      ...[`Created by ${ME}`, `Built by ${ME}`, 'Asked by alice', 'Restarted by alice'],
      ...['Stopped', 'Asked', 'Started', `Asked by ${ME}`, `Forgotten by ${ME}`],
    ]);
    expect(watch.output.stdout.match(/Restarted +alice via ui/g)).toHaveLength(1);
    expect(await story(site, 'secret/pve')).toEqual([`Applied by ${ME}`]);
    expect(await story(site, 'cluster/lab', 'cluster')).toEqual([`Applied by ${ME}`]);
  });

  test("give a pool's members the asker of the pool's request, or healing", async ({ expect }) => {
    const annotations = { 'slipway/heal-after': '1s', 'slipway/boot-time': '0s' };
    const { site, names, status } = await builtPool(lab, { replicas: 2, annotations, spec: SMALL });
    await as('autoscaler', 'api').workflow.getHandle(site.workflowId('web', 'pool')).signal('scale', 3);
    await eventually(status).toMatchObject({ phase: 'Ready', available: 3 });
    expect((await site.handle('web', 'pool').describe()).memo.heals).toBe(true);
    const [first, , third] = names();
    expect(await story(site, third)).toEqual(['Created by autoscaler', 'Built by autoscaler']);

    await site.sim.removeGuest(site.vm(first).vmid);
    await eventually(() => story(site, first)).toContain('Deleted by healing');
    await eventually(status).toMatchObject({ phase: 'Ready', available: 3 });
    expect(await story(site, names()[2])).toEqual(['Created by healing', 'Built by healing']);
    expect(await story(site, first)).toContain('Healed by healing');
    await eventually(() =>
      messagesOf(site)
        .map(({ text }) => text)
        .join(),
    ).toContain(`${first} was replaced`);
  });

  test('tell of a halted rollout, and so do the metrics', async ({ expect }) => {
    const { site, apply } = await builtPool(lab, { replicas: 1, spec: SMALL });
    site.sim.inject({ match: ROUTES.download, fault: { kind: 'taskFails', message: '404 Not Found' } });
    await apply({ spec: onImage('gone') });
    expect((await story(site, 'pool/web', 'pool')).at(-1)).toBe(`Halted by ${ME}`);
    await eventually(() => messagesOf(site)).toMatchObject([{ text: expect.stringMatching(/pool\/web.*Halted/) }]);
    const labels = `source="file",namespace="${site.namespace}",name="web"`;
    const metrics = async () => (await fetch(`http://${health}/metrics`)).text();
    await eventually(metrics).toContain(`slipway_pool_status{${labels},phase="Halted"`);
    expect(await metrics()).toContain(`slipway_pool_members{${labels},state="wanted"} 1`);
  });

  test('name who has terminated, cancelled or reset a workflow', async () => {
    const site = await lab.site();
    await site.apply(several(3, SMALL));
    await as('alice').workflow.getHandle(site.workflowId('m1')).terminate('a slip');
    await as('bob').workflow.getHandle(site.workflowId('m2')).cancel();
    await as('dave').workflow.getHandle(site.workflowId('m3')).signal('pause', false);
    await eventually(() => story(site, 'm3')).toContain('Asked by dave');
    await lab.temporal.client.workflowService.resetWorkflowExecution({
      ...{ namespace: 'default', reason: 'a slip (carol via ui)', requestId: randomUUID() },
      ...{ workflowExecution: { workflowId: site.workflowId('m3') }, workflowTaskFinishEventId: 4 },
    });
    const built = [`Created by ${ME}`, `Built by ${ME}`];
    await eventually(() => story(site, 'm1')).toEqual([...built, 'Terminated by alice']);
    await eventually(() => story(site, 'm2')).toEqual([...built, 'Cancelled by bob']);
    // The reset machine then goes through its build again, and finds its VM.
    await eventually(async () => (await story(site, 'm3')).slice(0, 4)).toEqual([
      ...built,
      'Asked by dave',
      'Reset by carol',
    ]);
  });

  test("give a drain's asker to its cordon and its moves", async ({ expect }) => {
    const site = await lab.site({ nodes: [{ name: 'left' }, { name: 'right' }] });
    const [{ host }] = await site.apply({ web: SMALL });
    await site.run('drain', { host });
    expect(await story(site, `host/${host}`, 'host')).toEqual(
      ['Asked', 'Cordoned', 'DrainDone'].map((one) => `${one} by ${ME}`),
    );
    expect(await story(site, 'web')).toContain(`Moved by ${ME}`);
  });

  test('of a dead host make one message', async ({ expect }) => {
    const site = await lab.site({ nodes: [{ name: 'pve1' }, { name: 'doomed' }] });
    await site.apply(several(6, { ...SMALL, node: 'doomed' }));
    site.sim.setNodeOnline('doomed', false);
    await eventually(() => messagesOf(site)).toMatchObject([
      { text: expect.stringContaining('Host `doomed` of cluster `lab` is offline, with 6 machines') },
    ]);
  });
});

test('a killed worker loses no event and no message, and its successor repeats none', async () => {
  const site = await lab.site();
  site.sim.inject({ match: ROUTES.start, times: 1, fault: { kind: 'taskFails', message: 'kvm: no such device' } });
  hook.refusals.push(...Array(100).fill(503));
  await site.apply(several(3, SMALL));
  await eventually(() => hook.refusals.length).toBeLessThan(100);
  await killWorker();
  hook.refusals.length = 0;
  await Promise.all([startWorker(), site.delete(['m1', 'm2', 'm3'])]);

  const stories = await Promise.all(['m1', 'm2', 'm3'].map((name) => story(site, name)));
  const life = (outcome) => ['Created', outcome, 'Asked', 'Deleted'].map((event) => `${event} by ${ME}`);
  expect(stories.sort()).toEqual([life('Built'), life('Built'), life('Failed')]);
  await eventually(() => messagesOf(site)).toMatchObject([{ text: expect.stringContaining('kvm: no such device') }]);
});

test("no history, log or event holds the webhook's URL", async () => {
  const { stdout } = await cli.run(['events', '-A', '-o', 'json']);
  expect(JSON.parse(stdout).items.length).toBeGreaterThan(50);
  lab.output.push(...cli.transcript, worker.output.stderr, JSON.stringify(hook.messages));
  const text = [await lab.temporal.histories(), ...lab.output].join('\n');
  expect(text).toContain('answered with the status 503');
  expect(text).not.toContain(hook.key);
});

auditLab(lab);
