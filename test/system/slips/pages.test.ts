// What an operator reads in the Temporal UI, and the filters that lead there.
import { readFileSync } from 'node:fs';
import { describe, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { IMAGE_URL, poolOf, ROUTES, several } from '../../support/site.ts';
import { failureOf, pageOf, reset, startLikeThisOne } from '../../support/temporal-ui.ts';
import { begin, buildOn, hosts, small, yes } from '../maintenance/setting.ts';

const lab = labForFile();
const ONE_HOST = { nodes: hosts(1) };
const GUIDE = readFileSync(new URL('../../../docs/temporal-ui.md', import.meta.url), 'utf8');
const FILTERS = Object.fromEntries(
  [...GUIDE.matchAll(/^- (.+\?) `(.+)`$/gm)].map(([, question, filter]) => [question, filter]),
);

const shows = (handle) => eventually(() => pageOf(handle).catch(String));
const handleOf = (id: string) => lab.temporal.client.workflow.getHandle(id);
const siteOf = async (site, name: string) => (await site.record(name)).claim.ledger.split('/').at(-1);

/** The ids that the guide's filter for this question lists. */
const finds = (question: string) =>
  eventually(async () => {
    const ids = [];
    for await (const { workflowId } of lab.temporal.client.workflow.list({ query: FILTERS[question] ?? question }))
      ids.push(workflowId);
    return ids;
  });

describe.concurrent('a page says', () => {
  test('which hosts are fullest', async () => {
    const nodes = hosts(2).map((host) => ({ ...host, cpus: 8, memoryGiB: 16 }));
    const site = await lab.site({
      nodes,
      guests: [{ vmid: 500, node: 'pve2', cpus: 4, memoryMiB: 12288, status: 'running' }],
    });
    await site.apply({ a: { ...small, node: 'pve1' } });
    await site.run('cordon', { host: 'pve1' });
    const id = `hosts/file/${await siteOf(site, 'a')}`;
    await shows(handleOf(id)).toMatch(/pve2 +75% +12 of 16 +4 on 8 +\d+%\npve1 +1\d% +2 of 16 .* cordoned\n/);
    await finds('Which hosts are full?').toContain(id);
    await finds('What is on a host?').toContain(site.workflowId('a'));
  });

  test('how far a rollout is, and who is queued', async () => {
    const site = await lab.site(ONE_HOST);
    site.extras = poolOf('web', { replicas: 3 });
    await site.apply({});
    const held = site.sim.inject({ match: ROUTES.create, fault: { kind: 'taskHeld' } });
    site.extras = poolOf('web', { replicas: 3, spec: { image: { url: IMAGE_URL.replace('noble', 'plucky') } } });
    await site.apply({}, { wait: 'none', confirm: yes });
    await shows(site.handle('web', 'pool')).toMatch(
      /^Rolling: CreatingVm\s+\S+ 1 of 3 updated, 3 of 3 available.*web-\w+-4: Creating VM.*Queued: web-\w+-1, web-\w+-2, web-\w+-3\n/s,
    );
    await finds('How far is a rollout or an upgrade?').toContain(site.workflowId('web', 'pool'));
    await finds('Which members has a pool?').toContain(site.workflowId(site.vms()[0].config.name));
    await held.release();
  });

  test('how far a drain is, and what its cancellation has left', async () => {
    const site = await lab.site({ nodes: hosts(2) });
    await buildOn(site, 'pve1', several(5, small));
    const held = site.sim.inject({ match: ROUTES.migrate, times: 4, fault: { kind: 'taskHeld' } });
    await site.run('drain', { host: 'pve1', wait: 'none' });
    const drain = handleOf(`drain/file/${await siteOf(site, 'm1')}/pve1`);
    await shows(drain).toMatch(/^Draining pve1.*0 of 5 machines moved.*Moving: (m\d, ){3}m\d\s+Queued: m\d\n/s);
    await finds('How far is a drain or a maintenance?').toContain(drain.workflowId);
    await drain.cancel();
    await shows(drain).toMatch(
      RegExp(`^Cancelled.*pve1 stays cordoned.*\`slipway uncordon pve1 --cluster lab -n ${site.namespace}\``, 's'),
    );
    await held.release();
  });

  test('how far a maintenance is, and how it goes on', async () => {
    const site = await lab.site({ nodes: hosts(3) });
    await buildOn(site, 'pve1', { a: small });
    const maintenance = handleOf(`maintain/file/${await siteOf(site, 'a')}`);
    const { ended } = begin(site, { hosts: ['pve1', 'pve2'] });
    await shows(maintenance).toMatch(
      RegExp(
        `^Waiting.*0 of 2 hosts done.*Now: pve1 · Next: pve2.*\`slipway retry maintenance/lab -n ${site.namespace}\`.*1 of 1 machines moved`,
        's',
      ),
    );
    await maintenance.cancel();
    await shows(maintenance).toMatch(/^Cancelled.*Not maintained: pve1, pve2/s);
    await Promise.allSettled([ended]);
  });

  test.for([
    ['an unknown host', { node: 'pve9' }, 'pve9'],
    ['an impossible size', { hardware: { memory: 4_000_000 } }, 'needs 3906.3 GiB'],
  ])('why `provision` waits with %s', async ([, spec, cause]) => {
    const site = await lab.site(ONE_HOST);
    await site.apply({});
    const args = [{ name: 'a', namespace: site.namespace, spec: { image: { url: IMAGE_URL }, ...spec } }];
    const options = { workflowId: site.namespace, taskQueue: 'slipway-file', args };
    await shows(await lab.temporal.client.workflow.start('provision', options)).toMatch(
      RegExp(`^Scheduling: NoHostFits.*${cause}`, 's'),
    );
    await finds('What waits, and why?').toContain(site.workflowId('a'));
  });
});

describe.concurrent('after a button', () => {
  test.for(['cancel', 'terminate'])('%s, a page says what is unmanaged, and the way back', async (button) => {
    const site = await lab.site(ONE_HOST);
    site.extras = poolOf('app', { replicas: 1 });
    const [{ vmid }] = await site.apply({ a: {} });
    const [machine, pool] = [site.handle('a'), site.handle('app', 'pool')];
    await Promise.all([machine[button](), pool[button]()]);
    const lead = button === 'cancel' ? '^Cancelled\\.' : 'is Terminated: The above is out of date\\.';
    const apply = (flags: string) => `\`slipway apply -f FILE ${flags}-n ${site.namespace}\``;
    await shows(machine).toMatch(RegExp(`${lead} Nothing manages VM ${vmid} on pve1.*${apply('--adopt ')}`));
    await shows(pool).toMatch(RegExp(`${lead} .*nothing counts, updates or heals them.*${apply('')}`));
    await finds('What has someone ended?').toContain(machine.workflowId);
  });

  test("a failed machine's row comes back, until the machine is mended", async () => {
    const site = await lab.site(ONE_HOST);
    site.sim.inject({ match: ROUTES.start, fault: { kind: 'taskFails', message: 'QEMU exited with code 1' } });
    await site.apply({ a: {} });
    await finds('What has failed?').toContain(site.workflowId('a'));
    const notice = site.handle('a', 'failed');
    const running = () =>
      notice.describe().then(
        ({ status, runId }) => status.name === 'RUNNING' && runId,
        () => false,
      );
    const pressReset = async () => (await reset(lab.temporal.client, notice.workflowId)).result();
    for (const button of [() => notice.cancel(), () => notice.terminate(), pressReset]) {
      await shows(notice).toContain(`\`slipway retry a -n ${site.namespace}\``);
      const before = await running();
      await button();
      await eventually(async () => ![false, before].includes(await running())).toBe(true);
    }
    await notice.signal('retry');
    await site.reaches('a', { phase: 'Running' });
    await eventually(running).toBe(false);
  });

  test('a page names the signal, the reset and the end that it has had', async () => {
    const site = await lab.site(ONE_HOST);
    await site.apply({ a: {} });
    await site.handle('a').signal('stop');
    await shows(site.handle('a')).toMatch(/^Stopped.*last signal that it took was `stop`/s);
    await shows(await reset(lab.temporal.client, site.workflowId('a'), { at: -1 })).toMatch(/^Someone reset/);
    await site.handle('a').signal('delete', { forget: true });
    await shows(site.handle('a')).toMatch(/^Forgotten\. Nothing manages VM \d+ on pve1/);
  });

  test('Start Workflow Like This One builds no member, and costs the pool none', async ({ expect }) => {
    const site = await lab.site(ONE_HOST);
    site.extras = poolOf('app', { replicas: 2 });
    await site.apply({});
    const names = site.vms().map(({ config }) => config.name);
    await site.run('scale', { pool: 'app', replicas: 1, confirm: yes });
    const [kept] = site.vms();
    await site.handle(kept.config.name).terminate();
    for (const id of names.map((name) => site.workflowId(name)))
      expect((await failureOf(await startLikeThisOne(lab.temporal.client, id, id))).message).toContain(
        `Only ${site.workflowId('app', 'pool')} starts`,
      );
    await site.handle('app', 'pool').signal('retry');
    await site.reaches(kept.config.name, { phase: 'Running', vmid: kept.vmid });
    expect([site.vms().length, site.requests(ROUTES.create).length]).toEqual([1, 2]);
  });

  test('Start Workflow Like This One takes the record of a later run', async ({ expect }) => {
    const site = await lab.site(ONE_HOST);
    site.extras = poolOf('app', { replicas: 1 });
    const [{ vmid }] = await site.apply({ a: {} });
    for (const [handle, status] of [
      [site.handle('a'), { phase: 'Running', vmid }],
      [site.handle('app', 'pool'), { current: 1 }],
    ]) {
      const { workflowId } = handle;
      await reset(lab.temporal.client, workflowId, { at: -1 });
      await eventually(async () => (await handle.describe()).memo).toHaveProperty('createdAt');
      await handle.terminate();
      const again = await startLikeThisOne(lab.temporal.client, workflowId, workflowId);
      await eventually(async () => (await again.describe()).memo.status).toMatchObject({
        ...status,
        reason: 'WasReset',
      });
    }
    expect(await site.apply({ a: {} })).toMatchObject([{ phase: 'Running', reason: null }, { phase: 'Ready' }]);
    expect(site.requests(ROUTES.create)).toHaveLength(2);
  });
});

auditLab(lab);
