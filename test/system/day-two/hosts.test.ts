// Cordons and drains, and pruning.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { orphans } from '../../../src/operations/orphans/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { aclsAfter, shellLinesOf } from '../../support/pveum.ts';
import { IMAGE_URL, poolOf, ROUTES, SECRET_MARK, several } from '../../support/site.ts';
import { uuidOf } from '../../support/workload.ts';

const lab = labForFile();

const small = { hardware: { memory: 2048, disk: '10G' } };
const hosts = (count: number, more = {}) =>
  Array.from({ length: count }, (_, index) => ({ name: `pve${index + 1}`, ...more }));
const files = [{ name: 'local', type: 'dir', content: ['iso', 'import', 'images'] }];

/** A cluster whose machines are all on pve1. */
async function crowded(machines: object, config = {}, prepare = (_site) => undefined) {
  const site = await lab.site({ nodes: hosts(2), ...config });
  await site.apply({});
  const others = site.sim.endpoints.map(({ node }) => node).filter((node) => node !== 'pve1');
  for (const host of others) expect(await site.run('cordon', { host })).toBe(true);
  prepare(site);
  await site.apply(machines);
  expect(new Set(site.vms().map(({ node }) => node))).toEqual(new Set(['pve1']));
  for (const host of others) await site.run('uncordon', { host });
  return site;
}

const TALOS = `version: v1alpha1\nmachine:\n  token: ${SECRET_MARK}\n`;

/** Where the home keeps the seed of the machine `a`. */
const copiesOf = (site) => join(lab.env.SLIPWAY_HOME, 'seeds', uuidOf(site.vm('a')));

const seedsOf = (site) => site.files().filter(({ content }) => content === 'iso');

describe.concurrent('drain', () => {
  test("moves our machines live, with their disks and seeds, and leaves other people's", async () => {
    const guests = [{ vmid: 500, node: 'pve1', name: 'theirs', status: 'running' }];
    const site = await crowded(several(3, small), { nodes: hosts(3), guests });
    await site.run('stop', { names: ['m3'] });
    const writes = site.writes().length;
    const { plan } = await site.run('drain', { host: 'pve1', dryRun: true });
    expect(plan).toMatchObject({ machines: Array(3).fill({ action: 'move' }), otherGuests: [{ vmid: 500 }] });
    expect(site.writes()).toHaveLength(writes);

    const { progress } = await site.run('drain', { host: 'pve1' });
    expect(progress).toMatchObject(Array(3).fill({ action: 'moved', state: 'done' }));
    expect(
      site
        .vms()
        .map(({ status }) => status)
        .sort(),
    ).toEqual(['running', 'running', 'stopped']);
    expect(new Set(site.vms().map(({ node }) => node))).toEqual(new Set(['pve2', 'pve3']));
    const inDrives = site.vms().map(({ node, config }) => `${node} ${config.scsi30.split(',')[0]}`);
    expect(
      seedsOf(site)
        .map(({ node, volid }) => `${node} ${volid}`)
        .sort(),
    ).toEqual(inDrives.sort());
    expect(site.writes().filter(({ params }) => params.vmid === '500')).toEqual([]);
    expect(await site.diff(several(3, small))).toEqual([]);
    expect(await site.run('restart', { names: ['m1'] })).toMatchObject([{ state: 'done', item: { reason: null } }]);

    const listed = await lab.slipway.get('hosts', { namespace: site.namespace });
    expect(listed[0]).toMatchObject({ name: 'pve1', state: 'online', cordoned: true, machines: [], otherGuests: 1 });
    expect(await site.delete(['m1', 'm2', 'm3'])).toEqual(['done', 'done', 'done']);
    expect(site.leftovers()).toEqual([]);
    expect(site.requests(ROUTES.migrate)).toHaveLength(3);
  });

  test('names what stays, and why', async () => {
    const machines = {
      big: { hardware: { memory: 8192 } },
      linked: { ...small, image: { url: IMAGE_URL, cache: 'template' } },
      pinned: { ...small, node: 'pve1' },
    };
    const site = await crowded(machines, {
      nodes: [{ name: 'pve1' }, { name: 'pve2', memoryGiB: 4 }],
      storages: files,
    });
    const writes = site.writes().length;
    const { plan, progress } = await site.run('drain', { host: 'pve1', replace: true });
    expect(plan.machines.map(({ action }) => action)).toEqual(['stay', 'stay', 'stay']);
    expect(progress).toMatchObject([
      { state: 'failed', reason: 'NoRoom', problem: expect.stringContaining('pve2 has 4 GiB of memory free') },
      { state: 'failed', reason: 'CannotMigrate', problem: expect.stringContaining('linked clone') },
      { state: 'failed', reason: 'NoRoom', problem: expect.stringContaining('spec.node') },
    ]);
    expect(site.writes()).toHaveLength(writes);
    expect(await site.apply(machines)).toMatchObject(Array(3).fill({ phase: 'Running', reason: null }));
  });

  test('puts the seed back if the migration fails, and gives a VM no new bootstrap data', async () => {
    const site = await crowded({ a: small });
    const [before, booted] = [site.vm('a').config.scsi30.split(',')[0], site.seed('a')];
    site.payload += '  - reboot\n';
    await site.apply({ a: small });
    site.sim.inject({ match: ROUTES.migrate, fault: { kind: 'taskFails', message: 'migration aborted' } });
    expect((await site.run('drain', { host: 'pve1' })).progress).toMatchObject([{ reason: 'CannotMigrate' }]);
    expect(site.vm('a')).toMatchObject({ node: 'pve1', config: { scsi30: expect.stringContaining(before) } });
    expect(seedsOf(site)).toMatchObject([{ node: 'pve1' }]);

    const { progress } = await site.run('drain', { host: 'pve1' });
    expect(progress).toMatchObject([{ state: 'done', item: { warnings: [] } }]);
    expect([site.seed('a'), seedsOf(site)]).toMatchObject([booted, [{ node: 'pve2' }]]);
    const copies = copiesOf(site);
    expect(readdirSync(copies).map((name) => statSync(join(copies, name)).mode & 0o777)).toEqual([0o600]);
    await site.delete(['a']);
    expect(existsSync(copies)).toBe(false);
  });

  test('gives a VM its seed on a host that nobody planned, though its Secret is deleted', async () => {
    const site = await crowded({ a: small }, { nodes: hosts(3) }, (one) => (one.payload = TALOS));
    const booted = site.seed('a');
    rmSync(join(lab.env.SLIPWAY_HOME, 'secrets', site.namespace, 'bootstrap'), { recursive: true });
    await site.run('cordon', { host: 'pve3' });
    const held = site.sim.inject({ match: ROUTES.migrate, fault: { kind: 'taskHeld', at: 'start' } });
    const draining = site.run('drain', { host: 'pve1' });
    await eventually(() => held.fired).toBe(1);
    site.sim.migrateGuest(site.vm('a').vmid, 'pve3');
    held.release();
    await draining;
    expect([site.vm('a').node, site.seed('a'), seedsOf(site)]).toMatchObject(['pve3', booted, [{ node: 'pve3' }]]);
  });

  test('leaves a VM with a seed that it needs and that cannot be made again, and says so beforehand', async () => {
    const site = await crowded({ a: small }, { nodes: hosts(3) }, (one) => (one.payload = TALOS));
    rmSync(copiesOf(site), { recursive: true });
    const planned = async () => (await site.run('drain', { host: 'pve1', dryRun: true })).plan.machines;
    expect(await planned()).toMatchObject([{ action: 'move' }]);

    site.payload += '  type: worker\n';
    await site.apply({ a: small });
    const { vmid } = site.vm('a');
    const writes = site.writes().length;
    const why = {
      reason: 'CannotMigrate',
      message: expect.stringContaining(`qm set ${vmid} --scsi30 none,media=cdrom`),
    };
    expect(await planned()).toMatchObject([{ action: 'stay', why }]);
    expect((await site.run('drain', { host: 'pve1' })).progress).toMatchObject([{ reason: 'CannotMigrate' }]);
    expect(site.writes()).toHaveLength(writes);

    const booted = site.seed('a');
    await site.run('maintain', { hosts: ['pve1'], reboot: true });
    expect(site.requests(ROUTES.shutdown)).toHaveLength(1);
    expect([site.vm('a'), site.seed('a')]).toMatchObject([{ node: 'pve1', status: 'running' }, booted]);

    site.sim.setGuestConfig(vmid, { scsi30: 'none,media=cdrom' });
    expect((await site.run('drain', { host: 'pve1' })).progress).toMatchObject([{ state: 'done' }]);
  });

  test.for([{}, { 'slipway/naming': 'ordinal' }])(
    'replaces the members that cannot move, and only when asked: %j',
    async (annotations) => {
      const spec = { ...small, image: { url: IMAGE_URL, cache: 'template' } };
      const site = await crowded(
        {},
        { storages: files },
        (one) => (one.extras = poolOf('web', { replicas: 2, spec, annotations })),
      );
      const kept = await site.run('drain', { host: 'pve1' });
      expect(kept.plan.machines).toMatchObject(
        Array(2).fill({ why: { message: expect.stringContaining('--replace') } }),
      );
      expect(site.requests(ROUTES.destroy)).toEqual([]);

      const { progress } = await site.run('drain', { host: 'pve1', replace: true });
      expect(progress).toMatchObject(Array(2).fill({ action: 'replaced', state: 'done' }));
      const members = () => site.vms().filter(({ config }) => config.name?.startsWith('web-'));
      await eventually(members).toMatchObject(Array(2).fill({ node: 'pve2', status: 'running' }));
    },
  );

  test('names the privilege that the role of 0.1.0 lacks, with which all else works', async () => {
    const acl = aclsAfter(shellLinesOf(readFileSync('docs/proxmox.md', 'utf8'), /# Proxmox VE \d/))['slipway@pve!cli'];
    acl['/vms'] = acl['/vms'].filter((privilege) => privilege !== 'VM.Migrate');
    acl['/storage/local'] = acl['/storage/slipway'];
    const site = await lab.site({ users: [{ id: 'slipway@pve', acl }] });
    site.credentials = site.sim.addToken({ id: 'slipway@pve!cli', acl });
    const a = (memory: number) => ({ a: { hardware: { memory }, network: { ipConfig: { ip: '192.0.2.9/24' } } } });
    const [{ host }] = await site.apply(a(1024));
    expect(await site.apply(a(2048), { restart: true })).toMatchObject([{ phase: 'Running', reason: null }]);
    const [stays] = (await site.run('drain', { host })).progress;
    expect(stays).toMatchObject({ reason: 'PermissionDenied', problem: expect.stringContaining('VM.Migrate') });
    expect(seedsOf(site)).toMatchObject([{ node: host }]);
  });

  test('keeps a hard spread, and a host in maintenance takes nothing', async () => {
    const site = await lab.site({ nodes: [...hosts(2), { name: 'pve3', maintenance: true }] });
    const machines = several(2, { ...small, annotations: { 'slipway/spread': 'hard' } });
    expect((await site.apply(machines)).map(({ host }) => host).sort()).toEqual(['pve1', 'pve2']);
    const [stays] = (await site.run('drain', { host: 'pve2' })).progress;
    expect(stays.problem).toMatch(/pve1 already has 1 of group.*pve3 is in maintenance mode/);
    site.sim.setMaintenance('pve3', false);
    expect((await site.run('drain', { host: 'pve2' })).progress).toMatchObject([{ item: { host: 'pve3' } }]);
    await expect(site.run('cordon', { host: 'pve9' })).rejects.toThrow('It has pve1, pve2, pve3.');
  });
});

describe.concurrent('a seed that is not where its VM is', () => {
  const lose = {
    deleted: (site) => site.sim.removeVolume(seedsOf(site)[0].volid, 'pve1'),
    'left behind': (site) => site.sim.migrateGuest(site.vm('a').vmid, 'pve2'),
  };

  test.for(Object.keys(lose))('is made again for a start, if it was %s', async (how) => {
    const site = await crowded({ a: small });
    const before = site.seed('a');
    site.payload += '  - reboot\n';
    await site.apply({ a: small });
    lose[how](site);
    expect(await site.run('restart', { names: ['a'] })).toMatchObject([{ state: 'done' }]);
    expect([site.vm('a').status, site.seed('a')]).toEqual(['running', before]);
    await site.delete(['a']);
    expect(seedsOf(site)).toEqual([]);
  });

  // The start first outwaits whatever the migration may have sent.
  test.skipIf(process.env.SLIPWAY_QUICK_TESTS)(
    'is put back for a start, if a migration was cut off with the drive empty',
    async () => {
      const site = await crowded({ a: small });
      const before = site.seed('a');
      const held = site.sim.inject({ match: ROUTES.migrate, fault: { kind: 'taskHeld' } });
      await site.handle('a').signal('migrate', { from: 'pve1' });
      await eventually(() => held.fired).toBe(1);
      await site.handle('a', 'attempt').terminate();
      await site.reaches('a', { failedOperation: expect.anything() });
      await held.release();
      await eventually(() => site.vm('a')).toMatchObject({
        node: 'pve2',
        config: { scsi30: expect.stringMatching(/^none/) },
      });
      expect(await site.run('restart', { names: ['a'] })).toMatchObject([{ state: 'done' }]);
      expect([site.seed('a'), seedsOf(site)]).toMatchObject([before, [{ node: 'pve2' }]]);
    },
  );

  test('is made from the same Secrets if the home has no copy', async () => {
    const site = await crowded({ a: small });
    const before = site.seed('a');
    rmSync(copiesOf(site), { recursive: true });
    lose.deleted(site);
    expect(await site.run('restart', { names: ['a'] })).toMatchObject([{ state: 'done' }]);
    expect(site.seed('a')).toEqual(before);
  });

  test('is not made from other bootstrap data, and the cure for that works', async () => {
    const site = await crowded({ a: small });
    rmSync(copiesOf(site), { recursive: true });
    site.payload += '  - reboot\n';
    await site.apply({ a: small });
    lose.deleted(site);
    const message = expect.stringContaining('--scsi30 none,media=cdrom');
    expect(await site.run('restart', { names: ['a'] })).toMatchObject([{ state: 'failed', item: { message } }]);
    site.sim.setGuestConfig(site.vm('a').vmid, { scsi30: 'none,media=cdrom' });
    await site.run('retry', { names: ['a'] });
    expect([site.vm('a').status, seedsOf(site)]).toEqual(['running', []]);
  });
});

test("a forgotten VM's copy of its seed stays until that VM is deleted as an orphan", async () => {
  const site = await crowded({ a: small });
  const [vm, copies] = [site.vm('a'), copiesOf(site)];
  await site.delete(['a'], { forget: true });
  await site.sim.stopGuest(vm.vmid);
  const session = new Session({ env: lab.env });
  onTestFinished(() => session.close());
  const options = { files: site.filesOf({}), namespace: site.namespace };
  await eventually(async () => (await orphans(session, options)).items).toContainEqual(
    expect.objectContaining({ kind: 'vm' }),
  );
  expect(existsSync(copies)).toBe(true);
  await orphans(session, { ...options, delete: [uuidOf(vm)] });
  expect(existsSync(copies)).toBe(false);
});

describe.concurrent('apply --prune', () => {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-prune-'));
  afterAll(() => rmSync(folder, { recursive: true }));

  function applyFile(site, name: string, machines: object, options = {}) {
    const path = join(folder, `${site.namespace}-${name}.yaml`);
    writeFileSync(path, site.manifest(machines));
    return site.run('apply', { files: [path], ...options });
  }
  const namesOn = (site) =>
    site
      .vms()
      .map(({ config }) => config.name)
      .sort();

  test('takes only what the same file once held', async () => {
    const site = await lab.site();
    site.extras = poolOf('web', { replicas: 1, spec: small });
    await applyFile(site, 'one', { kept: small, dropped: small, moved: small, texted: small });
    site.extras = [];
    await applyFile(site, 'two', { moved: small });
    await site.apply({ texted: small });

    const notes = [];
    await applyFile(site, 'one', {}, { prune: true, onNote: ({ message }) => notes.push(message) });
    expect(notes.join()).toContain('dropped, kept, pool/web are not pruned');
    const asked = [];
    const confirm = async (items) => (asked.push(...items.map(({ name, cluster }) => `${name} ${cluster}`)), false);
    expect(await applyFile(site, 'one', { kept: small, unborn: small }, { prune: true, confirm })).toEqual([]);
    expect(asked).toEqual(['dropped lab', 'web lab']);
    expect(namesOn(site)).toHaveLength(5);

    const results = await applyFile(site, 'one', { kept: small }, { prune: true });
    expect(results.map(({ action, state }) => `${action} ${state}`)).toEqual([
      'unchanged done',
      'deleted done',
      'deleted done',
    ]);
    expect(namesOn(site)).toEqual(['kept', 'moved', 'texted']);
  });

  test('spares a protected machine, and those of the same file in another namespace', async () => {
    const site = await lab.site();
    await applyFile(site, 'one', { kept: small, safe: { ...small, options: { protection: true } } });
    const elsewhere = await applyFile(
      site,
      'one',
      { other: small },
      { prune: true, unprotect: true, namespace: `${site.namespace}-b` },
    );
    expect(elsewhere).toMatchObject([{ action: 'created' }]);
    expect(await applyFile(site, 'one', { kept: small }, { prune: true })).toMatchObject([
      {},
      { state: 'failed', reason: 'Protected' },
    ]);
    expect(await site.run('replace', { names: ['safe'] })).toMatchObject([{ state: 'failed', reason: 'Protected' }]);
    expect(namesOn(site)).toEqual(['kept', 'other', 'safe']);
    await applyFile(site, 'one', { kept: small }, { prune: true, unprotect: true });
    expect(namesOn(site)).toEqual(['kept', 'other']);
  });
});

auditLab(lab);
