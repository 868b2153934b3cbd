// The whole course of a maintenance, and the spread of a pool.
import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { aclsAfter, shellLinesOf } from '../../support/pveum.ts';
import { poolOf, ROUTES, SECRET_MARK } from '../../support/site.ts';
import { begin, bootsOf, buildOn, cordonsOf, gpu, layoutOf, REBOOT, scratch, small, yes } from './setting.ts';

const lab = labForFile();

describe.concurrent('maintain', () => {
  test('takes every host in turn with the documented role, and ends with all as it was', async (context) => {
    const acl = aclsAfter(shellLinesOf(readFileSync('docs/proxmox.md', 'utf8'), /# Proxmox VE 8/))['slipway@pve!cli'];
    Object.assign(acl, { '/storage/local': acl['/storage/slipway'], '/mapping': ['Mapping.Use'] });
    const site = await lab.site({
      mappings: [{ id: 'gpu', nodes: ['pve2'] }],
      ceph: { nodes: ['pve2', 'pve3'], checks: { OSDMAP_FLAGS: 'noout flag(s) set' } },
      users: [{ id: 'slipway@pve', acl }],
    });
    site.credentials = site.sim.addToken({ id: 'slipway@pve!cli', acl });
    site.extras = poolOf('web', { replicas: 3, spec: small });
    await site.apply({ trainer: gpu });
    const before = layoutOf(site);
    const atReboots = [];
    site.sim.onRequest(({ method, route, params }) => {
      if (method !== REBOOT.method || route !== REBOOT.route) return;
      const { guests, hosts } = site.sim.state();
      const running = guests.filter(({ node, status }) => node === params.node && status === 'running');
      atReboots.push([params.node, running.length, hosts.every(({ online }) => online)]);
    });
    site.sim.inject({ match: { ...REBOOT, nth: 2 }, fault: { kind: 'loseReply' } });
    const files = scratch(context.onTestFinished);
    const run = `echo "$SLIPWAY_HOST $SLIPWAY_HOST_ADDRESS" >> ${files.path('ran')}; test $SLIPWAY_HOST != pve2 -o -e ${files.path('mended')} # ${SECRET_MARK}`;

    const writes = site.writes().length;
    const { plan } = await site.run('maintain', { hosts: 'all', run, reboot: true, dryRun: true });
    expect(plan.hosts.map(({ machines }) => machines.map(({ action }) => action))).toEqual([
      ['move'],
      ['shutDown', 'move'],
      ['move'],
    ]);
    expect(site.writes()).toHaveLength(writes);

    const { progress } = await site.run('maintain', { hosts: 'all', run, reboot: true });
    expect(progress).toMatchObject({ state: 'failed', reason: 'CommandFailed', host: 'pve2', done: ['pve1'] });
    expect([await cordonsOf(lab, site), bootsOf(site), site.vm('trainer').status]).toEqual([
      ['pve2'],
      [1, 0, 0],
      'stopped',
    ]);
    await expect(site.run('rebalance', {})).rejects.toThrow('A maintenance is under way');
    await expect(site.run('maintain', { hosts: ['pve3'] })).rejects.toThrow('Another maintenance');

    writeFileSync(files.path('mended'), '');
    expect(await site.run('retryMaintenance', {})).toMatchObject({ state: 'done', done: ['pve1', 'pve2', 'pve3'] });
    expect(files.lines('ran')).toEqual(['pve1 127.0.0.1', 'pve2 127.0.0.2', 'pve2 127.0.0.2', 'pve3 127.0.0.3']);
    expect(atReboots).toEqual([1, 2, 3].map((number) => [`pve${number}`, 0, true]));
    expect([layoutOf(site), await cordonsOf(lab, site), bootsOf(site)]).toEqual([before, [], [1, 1, 1]]);
    expect(site.requests(ROUTES.destroy)).toEqual([]);
  });

  test("waits for the quorum and Ceph, and reboots only over other people's guests that were accepted", async () => {
    const guests = [{ vmid: 500, node: 'pve1', name: 'dns', status: 'running' }];
    const site = await lab.site({ guests, ceph: { nodes: ['pve2'], checks: { OSD_NEARFULL: '1 nearfull osd(s)' } } });
    await buildOn(site, 'pve1', { a: small });
    await site.sim.crashNode('pve3');
    const { shows, ended } = begin(site, { hosts: ['pve1'], reboot: true });
    await shows({ reason: 'QuorumAtRisk', message: expect.stringContaining('1 of 3 votes') });
    site.sim.bootNode('pve3');
    await shows({ reason: 'CephUnhealthy', message: expect.stringContaining('OSD_NEARFULL') });
    expect([await cordonsOf(lab, site), site.requests(ROUTES.migrate)]).toEqual([[], []]);
    site.sim.addGuest({ vmid: 501, node: 'pve1', type: 'lxc', name: 'late', status: 'running' });
    site.sim.setCephChecks(null);

    const halted = { reason: 'OtherGuests', message: expect.stringMatching(/accepted: 501 \(late\)\./) };
    expect(await ended).toMatchObject(halted);
    expect(await site.run('retryMaintenance', {})).toMatchObject(halted);
    expect((await site.run('maintain', { hosts: ['pve1'], reboot: true })).progress).toMatchObject(halted);
    expect(site.requests(REBOOT)).toEqual([]);
    const { plan, progress } = await site.run('maintain', { hosts: ['pve1'], reboot: true, confirm: yes });
    expect([plan.hosts[0].otherGuests.map(({ vmid }) => vmid), progress.state]).toEqual([[500, 501], 'done']);
    expect(progress.warnings).toEqual([expect.stringContaining('500 (dns), 501 (late)')]);
    expect([site.vm('a').node, bootsOf(site)]).toEqual(['pve1', [1, 0, 1]]);
  });
});

test.concurrent('a pool says that drains have broken its spread, and rebalance moves the fewest', async () => {
  const site = await lab.site();
  site.extras = poolOf('cp', { replicas: 3, spec: small });
  await site.apply({});
  const pool = async () => (await lab.slipway.get('pools', { namespace: site.namespace }))[0];
  for (const host of ['pve1', 'pve2', 'pve3']) {
    await site.run('drain', { host });
    await site.run('uncordon', { host });
  }
  const message = expect.stringMatching(/has 2 of its members, and pve3 has none. `slipway rebalance`/);
  await eventually(pool).toMatchObject({ phase: 'Ready', reason: 'SpreadBroken', message });

  const moves = site.requests(ROUTES.migrate).length;
  expect((await site.run('rebalance', {})).progress).toMatchObject([{ state: 'done', item: { host: 'pve3' } }]);
  expect(
    site
      .vms()
      .map(({ node }) => node)
      .sort(),
  ).toEqual(['pve1', 'pve2', 'pve3']);
  await eventually(pool).toMatchObject({ phase: 'Ready', reason: null });
  expect((await site.run('rebalance', {})).plan.machines).toEqual([]);
  expect(site.requests(ROUTES.migrate)).toHaveLength(moves + 1);
});

auditLab(lab);
