// Maintenances and drains that meet something.
import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { callProxmox } from '../../live/https.js';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { poolOf, ROUTES } from '../../support/site.ts';
import { begin, bootsOf, buildOn, cordonsOf, gpu, hosts, layoutOf, REBOOT, scratch, small, yes } from './setting.ts';

const lab = labForFile();
const mappings = [{ id: 'gpu', nodes: ['pve1'] }];

async function workflowOf(site, type: string) {
  const query = `WorkflowType = '${type}' AND SlipwayNamespace = '${site.namespace}'`;
  for await (const { workflowId } of lab.temporal.client.workflow.list({ query }))
    return lab.temporal.client.workflow.getHandle(workflowId);
}

describe.concurrent('a maintenance', () => {
  test('waits for a person at each host, and a late answer does not skip the next', async () => {
    const site = await lab.site();
    await buildOn(site, 'pve1', { a: small });
    const { shows, ended } = begin(site, { hosts: ['pve1', 'pve2'] });
    await shows({ phase: 'Waiting', reason: 'WaitingForPerson', host: 'pve1' });
    const handle = await workflowOf(site, 'maintain');
    await handle.signal('retry', { pause: 1 });
    await shows({ reason: 'WaitingForPerson', host: 'pve2' });
    await handle.signal('retry', { pause: 1 });
    await eventually(async () => (await handle.describe()).memo.ignoredSignal).toContain('not waiting');
    expect(await cordonsOf(lab, site)).toEqual(['pve2']);
    await handle.signal('retry');
    expect([(await ended).state, site.vm('a').node, bootsOf(site)]).toEqual(['done', 'pve1', [0, 0, 0]]);
  });

  test('that is called off puts all back, and one that is terminated is finished by the next', async () => {
    const site = await lab.site({ mappings });
    await buildOn(site, 'pve1', { a: small, trainer: gpu, off: { ...small, node: 'pve1' } });
    await site.run('stop', { names: ['off'] });
    const before = layoutOf(site);
    const leave = { hosts: ['pve1'], onEmpty: () => Promise.resolve(false) };
    await site.run('maintain', leave);
    expect(layoutOf(site)).toMatchObject({ trainer: 'pve1 stopped', a: expect.stringMatching(/pve[23] running/) });
    expect(await site.run('cancelMaintenance', {})).toMatchObject({ phase: 'Cancelled', state: 'done', done: [] });
    expect([layoutOf(site), await cordonsOf(lab, site)]).toEqual([before, []]);

    await site.run('maintain', leave);
    await (await workflowOf(site, 'maintain')).terminate();
    expect((await site.run('maintain', { hosts: ['pve1'], onEmpty: yes })).progress.state).toBe('done');
    expect([layoutOf(site), await cordonsOf(lab, site)]).toEqual([before, []]);
  });

  test('shuts down no machine that was planned to move, until a person has seen that', async () => {
    const site = await lab.site();
    await buildOn(site, 'pve1', { a: small });
    site.sim.inject({
      match: ROUTES.migrate,
      times: Infinity,
      fault: { kind: 'taskFails', message: 'migration aborted' },
    });
    const options = { hosts: ['pve1'], reboot: true };
    expect((await site.run('maintain', options)).progress).toMatchObject({ phase: 'Halted', reason: 'CannotMigrate' });
    expect([layoutOf(site), bootsOf(site)]).toEqual([{ a: 'pve1 running' }, [0, 0, 0]]);
    const { plan, progress } = await site.run('maintain', options);
    expect([plan.hosts[0].machines[0].action, progress.state]).toEqual(['shutDown', 'done']);
    expect([layoutOf(site), bootsOf(site)]).toEqual([{ a: 'pve1 running' }, [1, 0, 0]]);
  });

  test('begins no host whose members a pool cannot spare, unless it is told to disrupt', async () => {
    const site = await lab.site();
    site.extras = poolOf('web', { replicas: 2, spec: { ...small, node: 'pve1' } });
    await site.apply({});
    const before = layoutOf(site);
    const { shows, ended } = begin(site, { hosts: ['pve1'], reboot: true });
    await shows({ reason: 'BudgetSpent', message: expect.stringContaining('--disrupt') });
    expect([layoutOf(site), await cordonsOf(lab, site)]).toEqual([before, []]);
    await site.run('maintain', { hosts: ['pve1'], reboot: true, disrupt: true });
    expect([(await ended).state, layoutOf(site), bootsOf(site)]).toEqual(['done', before, [1, 0, 0]]);
  });

  test.for([
    { name: 'a host that stands alone', nodes: hosts(1), clusterName: null },
    { name: 'one of two hosts with a QDevice', nodes: hosts(2), qdevice: 'connected' },
  ])('reboots $name', async ({ name: _name, ...config }) => {
    const site = await lab.site(config);
    await buildOn(site, 'pve1', { a: small });
    expect((await site.run('maintain', { hosts: ['pve1'], reboot: true })).progress.state).toBe('done');
    expect([layoutOf(site), bootsOf(site)[0]]).toEqual([{ a: 'pve1 running' }, 1]);
  });

  test('goes on after the host of the only endpoint has been away for long', async () => {
    const site = await lab.site({ mappings, seconds: { reboot: 3600 } });
    await buildOn(site, 'pve1', { a: small, trainer: gpu });
    const before = layoutOf(site);
    const { ended } = begin(site, { hosts: ['pve1', 'pve2'], run: 'true', reboot: true });
    await site.reaches('a', { phase: 'Unknown' });
    site.sim.setSeconds({ reboot: 0.2 });
    site.sim.bootNode('pve1');
    expect(await ended).toMatchObject({ state: 'done', displaced: [] });
    expect(layoutOf(site)).toEqual(before);
  });

  test('puts nothing back on a host that its command has told to reboot', async ({ onTestFinished }) => {
    const site = await lab.site({ seconds: { rebootDelay: 2, stopAll: 15 } });
    await buildOn(site, 'pve2', { a: small });
    const { path } = scratch(onTestFinished);
    const { shows, ended } = begin(site, { hosts: ['pve2'], run: `until test -e ${path('sent')}; do sleep 0.1; done` });
    await shows({ reason: 'WaitingForCommand' });
    await callProxmox(site.sim, 'POST', '/nodes/pve2/status', { command: 'reboot' });
    writeFileSync(path('sent'), '');
    expect([(await ended).state, bootsOf(site), layoutOf(site)]).toEqual(['done', [0, 1, 0], { a: 'pve2 running' }]);
  });

  test('that is called off while its host is down leaves it cordoned, and says so', async () => {
    const site = await lab.site();
    await buildOn(site, 'pve2', { a: small });
    await site.run('maintain', { hosts: ['pve2'], onEmpty: () => site.sim.crashNode('pve2').then(() => false) });
    const left = { phase: 'Cancelled', message: expect.stringContaining('`slipway maintain --cancel') };
    expect(await site.run('cancelMaintenance', {})).toMatchObject({ state: 'failed', ...left });
    expect((await lab.slipway.get('hosts', { namespace: site.namespace }))[1]).toMatchObject({
      cordoned: true,
      maintenance: left,
    });
    site.sim.bootNode('pve2');
    await site.run('cancelMaintenance', {});
    expect([layoutOf(site), await cordonsOf(lab, site)]).toEqual([{ a: 'pve2 running' }, []]);
  });

  test("keeps to a person's stop and cordon during the turn, and refuses an uncordon", async () => {
    const site = await lab.site({ mappings });
    await buildOn(site, 'pve1', { a: small, trainer: gpu, pinned: { ...small, node: 'pve1' } });
    await site.run('maintain', { hosts: ['pve1'], onEmpty: () => Promise.resolve(false) });
    expect(await site.status('trainer')).toMatchObject({ reason: 'StoppedForMaintenance' });
    await site.run('stop', { names: ['trainer'] });
    const { plan } = await site.run('maintain', { hosts: ['pve1'], dryRun: true });
    expect(plan.hosts[0].machines.map(({ name, action }) => `${name} ${action}`)).toEqual([
      'pinned startAgain',
      'trainer rest',
      'a moveBack',
    ]);
    await expect(site.run('uncordon', { host: 'pve1' })).rejects.toThrow('has its turn in a maintenance');
    await site.run('cordon', { host: 'pve1' });

    expect(await site.run('retryMaintenance', {})).toMatchObject({ state: 'done', keptCordoned: ['pve1'] });
    const away = expect.stringMatching(/pve[23] running/);
    expect([layoutOf(site), await cordonsOf(lab, site)]).toEqual([
      { a: away, trainer: 'pve1 stopped', pinned: 'pve1 running' },
      ['pve1'],
    ]);
  });

  test('goes on past a machine that has lost its VM while it was shut down, and names it', async () => {
    const site = await lab.site();
    await site.apply({ pinned: { ...small, node: 'pve1' } });
    await site.run('maintain', { hosts: ['pve1'], onEmpty: () => Promise.resolve(false) });
    await site.sim.removeGuest(site.vm('pinned').vmid);
    await site.reaches('pinned', { phase: 'Failed' });
    const warnings = [expect.stringContaining('pinned was not started again')];
    expect(await site.run('retryMaintenance', {})).toMatchObject({ state: 'done', warnings });
  });

  test('leaves a host cordoned that a person had cordoned', async () => {
    const site = await lab.site();
    await buildOn(site, 'pve1', { a: small });
    await site.run('cordon', { host: 'pve1' });
    await site.run('maintain', { hosts: ['pve1'], reboot: true });
    expect([await cordonsOf(lab, site), site.vm('a').status]).toEqual([['pve1'], 'running']);
  });

  test('is refused, with the commands, to a token that cannot see the quorum or reboot', async () => {
    const site = await lab.site();
    await site.apply({});
    site.sim.setAcl(site.credentials.tokenId, { '/vms': ['VM.Audit'], '/nodes': ['Sys.Audit'] });
    await expect(site.run('maintain', { hosts: 'all', reboot: true })).rejects.toThrow(
      /lacks Sys.Audit on \/\..*lacks Sys.PowerMgmt.*pveum acl modify \/ --roles SlipwayCluster/s,
    );
    expect(site.requests(REBOOT)).toEqual([]);
  });
});

describe.concurrent('a drain ends by looking at the host', () => {
  test('and takes a VM that was on its way there', async () => {
    const site = await lab.site();
    await buildOn(site, 'pve1', { a: small });
    const held = site.sim.inject({ match: ROUTES.migrate, fault: { kind: 'taskHeld' } });
    await site.handle('a').signal('migrate', { from: 'pve1', to: 'pve2' });
    await eventually(() => held.fired).toBe(1);
    const draining = site.run('drain', { host: 'pve2' });
    await eventually(() => cordonsOf(lab, site)).toEqual(['pve2']);
    await held.release();
    expect((await draining).progress).toMatchObject([{ action: 'moved', state: 'done' }]);
    expect(site.vm('a').node).not.toBe('pve2');
  });

  test('and takes a VM that came behind its back, before its machine knows', async () => {
    const site = await lab.site({ storages: [{ name: 'nfs', type: 'nfs', content: ['iso', 'import', 'images'] }] });
    await buildOn(site, 'pve1', { a: small });
    site.sim.migrateGuest(site.vm('a').vmid, 'pve2');
    const { plan, progress } = await site.run('drain', { host: 'pve2' });
    expect([plan.otherGuests, progress]).toMatchObject([[], [{ action: 'moved', state: 'done' }]]);
    expect(site.vm('a').node).not.toBe('pve2');
  });

  test('and says so if a VM keeps coming back', async () => {
    const site = await lab.site({ storages: [{ name: 'nfs', type: 'nfs', content: ['iso', 'import', 'images'] }] });
    await buildOn(site, 'pve1', { a: small });
    site.sim.inject({
      match: {
        method: 'GET',
        route: '/nodes/{node}/qemu',
        when: () => (site.sim.migrateGuest(site.vm('a').vmid, 'pve1'), false),
      },
      fault: { kind: 'refuse', message: 'never given' },
    });
    const { progress } = await site.run('drain', { host: 'pve1' });
    expect(progress).toMatchObject([{ state: 'failed', problem: expect.stringContaining('comes back') }]);
  });

  test('and counts a VM as moved whose attempt was terminated', async () => {
    const site = await lab.site();
    await buildOn(site, 'pve1', { a: small });
    const held = site.sim.inject({ match: ROUTES.migrate, fault: { kind: 'taskHeld' } });
    const draining = site.run('drain', { host: 'pve1' });
    await eventually(() => held.fired).toBe(1);
    await site.handle('a', 'attempt').terminate();
    await site.reaches('a', { reason: 'AttemptInterrupted' });
    await held.release();
    expect((await draining).progress).toMatchObject([{ action: 'moved', state: 'done' }]);
    expect(site.vm('a')).toMatchObject({
      node: expect.not.stringMatching('pve1'),
      config: { scsi30: expect.stringContaining(':iso/') },
    });
  });

  test('and names the volumes that are kept there', async () => {
    const site = await lab.site();
    await buildOn(site, 'pve1', {
      db: { hardware: { ...small.hardware, extraDisks: [{ name: 'data', size: '1G' }] } },
    });
    await site.delete(['db']);
    const { plan } = await site.run('drain', { host: 'pve1' });
    expect(plan).toMatchObject({ otherGuests: [], holders: [{ name: 'slipway-volume-db-data' }] });
  });

  test('and is content with a stopped machine that cannot move', async () => {
    const site = await lab.site({ mappings });
    await site.apply({ trainer: gpu });
    await site.run('stop', { names: ['trainer'] });
    const { plan, progress } = await site.run('drain', { host: 'pve1' });
    expect([plan.machines, progress]).toMatchObject([[{ action: 'stay', isDown: true }], [{ state: 'done' }]]);
  });
});

auditLab(lab);
