// Nothing that a pool has built is destroyed unasked.
import { readFileSync } from 'node:fs';
import { describe, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { fillVariables, toYaml } from '../../support/manifests.ts';
import { answering, builtPool, onImage, WITH_DATA } from '../../support/pools.ts';

const lab = labForFile();

const PROTECTED = { options: { protection: true } };
const DISKS = [
  { drive: 'scsi0', size: '10G', storage: 'local-lvm' },
  { drive: 'scsi1', size: '100G', storage: 'local-lvm' },
];

describe.concurrent('a change that a running VM can take', () => {
  test.for([
    { name: 'the default', annotations: {} },
    { name: 'an ordinal', annotations: { 'slipway/naming': 'ordinal' } },
  ])('is made in place in $name pool, with no question', async ({ annotations }, { expect }) => {
    const { site, apply, plan, files, harmed } = await builtPool(lab, { annotations });
    const hardware = { ...WITH_DATA.hardware, disk: '20G' };
    const edit = { spec: { hardware, options: { protection: true, tags: ['blue'] } } };
    expect((await plan(edit)).map(({ action }) => action)).toEqual(['change', 'change', 'change']);
    const [{ changes }] = await site.run('diff', { files: files(edit) });
    expect(changes.map(({ cost }) => cost)).toEqual(['live', 'live', 'live']);

    const { confirm, shown } = answering(false);
    expect(await apply(edit, { confirm })).toMatchObject({ state: 'done', item: { phase: 'Ready', updated: 3 } });
    const config = {
      protection: '1',
      tags: expect.stringContaining('blue'),
      scsi0: expect.stringContaining('size=20G'),
    };
    expect([shown, harmed(), site.vms()]).toMatchObject([[], 0, Array(3).fill({ config })]);
  });

  test('halts at the first member that cannot take it, and can be taken back', async ({ expect }) => {
    const { apply, harmed } = await builtPool(lab, {}, { storages: THICK });
    const { confirm, shown } = answering(false);
    const huge = { spec: { hardware: { ...WITH_DATA.hardware, disk: '9000G' } } };
    expect(await apply(huge, { confirm })).toMatchObject({ item: { phase: 'Halted', reason: 'NoRoom', available: 3 } });
    expect(await apply({}, { confirm })).toMatchObject({ item: { phase: 'Ready', updated: 3 } });
    expect([shown, harmed()]).toEqual([[], 0]);
  });
});

const THICK = [
  { name: 'local', type: 'dir', content: ['iso', 'import'] },
  { name: 'local-lvm', type: 'lvm', content: ['images'] },
];

describe.concurrent('consent', () => {
  test.for([
    { name: 'another image', spec: onImage('next') },
    { name: "a colleague's SSH key", spec: { cloudInit: { user: { ssh_authorized_keys: ['ssh-ed25519 AAAA her'] } } } },
    { name: 'another VLAN', spec: { hardware: { ...WITH_DATA.hardware, networkDevice: { tag: 7 } } } },
  ])('is asked for $name, with each VM and its disks, and a no changes nothing', async ({ spec }, { expect }) => {
    const { site, apply, names, status } = await builtPool(lab, { replicas: 2 });
    const [{ specDigest }, writes, refusing] = [await status(), site.writes().length, answering(false)];
    expect(await apply({ spec }, { confirm: refusing.confirm })).toBeUndefined();
    expect(refusing.names()).toEqual(names());
    for (const { name, why, vms } of refusing.shown) {
      const { vmid, node: host } = site.vm(name);
      expect([why, vms]).toEqual(['template changed', [{ name, host, vmid, disks: DISKS }]]);
    }
    expect([await status(), site.writes().length]).toMatchObject([{ phase: 'Ready', specDigest }, writes]);
  });

  test('lists the disks that Proxmox has, or else those of the manifest', async ({ expect }) => {
    const { site, apply, scale, names } = await builtPool(lab, { replicas: 2 });
    await apply({ spec: { hardware: { ...WITH_DATA.hardware, extraDisks: [] } } });
    const [detached, unreachable] = names().toSorted((a, b) => site.vm(a).node.localeCompare(site.vm(b).node));
    site.sim.setNodeOnline(site.vm(unreachable).node, false);
    const { confirm, shown } = answering(false);
    await scale(0, { confirm });
    expect(Object.fromEntries(shown.map(({ name, vms }) => [name, vms[0]]))).toMatchObject({
      [detached]: { disks: [DISKS[0], { drive: 'unused0', size: '100G' }] },
      [unreachable]: { disks: [{ size: '10G' }], unread: expect.any(String) },
    });
  });

  test('to delete or replace lists the disks too', async ({ expect }) => {
    const { site, names } = await builtPool(lab, { replicas: 2 });
    for (const operation of ['delete', 'replace']) {
      const { confirm, shown } = answering(false);
      await site.run(operation, { names: ['pool/web'], confirm });
      expect(shown).toMatchObject([{ name: 'web', vms: names().map((name) => ({ name, disks: DISKS })) }]);
    }
  });

  test('is asked again for a member that was built while the question stood', async ({ expect }) => {
    const { apply, scale, names, harmed } = await builtPool(lab, { replicas: 1 });
    const lists = [];
    const confirm = async (items) => lists.push(items.map(({ name }) => name)) === 1 && !!(await scale(2));
    expect(await apply({ spec: onImage('next') }, { confirm })).toBeUndefined();
    expect([lists.map((list) => list.sort()), harmed()]).toEqual([[names().slice(0, 1), names()], 0]);
  });

  test('does not cover a member that was protected while the question stood', async ({ expect }) => {
    const { site, apply, harmed } = await builtPool(lab, { replicas: 2 });
    const { confirm } = answering(async () => !!(await apply({ spec: PROTECTED })));
    expect(await apply({ replicas: 1 }, { confirm })).toMatchObject({ state: 'failed', reason: 'Protected' });
    expect([harmed(), site.vms().map(({ config }) => config.protection)]).toEqual([0, ['1', '1']]);
  });

  test('is followed by the result of its own change, whatever was applied while the question stood', async ({
    expect,
  }) => {
    const { site, apply } = await builtPool(lab, { replicas: 1 });
    site.sim.setUrl(onImage('bad').image.url, { httpError: 404 });
    const { confirm } = answering(async () => !!(await apply({ spec: { options: { tags: ['blue'] } } })));
    const result = await apply({ spec: onImage('bad') }, { confirm });
    expect(result).toMatchObject({ state: 'failed', item: { reason: 'DownloadFailed' } });
  });

  test('binds the pool, which takes the listed member and halts before any other', async ({ expect }) => {
    const { site, scale, files, names, status } = await builtPool(lab);
    const [first, listed, last] = names();
    await site.handle('web', 'pool').signal('scale', { replicas: 1, consent: { members: [listed] } });
    await eventually(status).toMatchObject({ phase: 'Halted', reason: 'NeedsConsent', current: 2 });
    expect(names()).toEqual([first, last]);
    const [{ changes }] = await site.run('diff', { files: files() });
    expect(changes).toMatchObject([{ field: 'members', old: [expect.any(String)], cost: 'new VM' }]);

    const asked = answering(true);
    expect(await scale(1, { confirm: asked.confirm })).toMatchObject({ state: 'done', item: { current: 1 } });
    expect([...asked.names(), ...names()].sort()).toEqual([first, last]);
  });

  test('is asked once for a rollout, and again for another', async ({ expect }) => {
    const { site, apply, status } = await builtPool(lab, { replicas: 1 });
    site.sim.setUrl('https://images.example/late.img', { httpError: 404 });
    await apply({ spec: onImage('late') }, { confirm: answering(true).confirm });
    expect(await status()).toMatchObject({ phase: 'Halted' });
    const [same, other] = [answering(false), answering(false)];
    await apply({ spec: onImage('late'), rollingUpdate: { maxSurge: 2 } }, { confirm: same.confirm });
    await apply({ spec: onImage('other') }, { confirm: other.confirm });
    expect([same.names().length, other.names().length]).toEqual([0, 1]);
  });
});

describe.concurrent('a protected member', () => {
  test('goes in no rollout or scale-down without unprotect', async ({ expect }) => {
    const { apply, scale, plan, names, harmed } = await builtPool(lab, { replicas: 2, spec: PROTECTED });
    const [before, refused] = [names(), { state: 'failed', reason: 'Protected' }];
    expect(await apply({ spec: onImage('next') })).toMatchObject(refused);
    expect(await apply({ spec: { ...onImage('next'), options: {} } })).toMatchObject(refused);
    expect(await apply({ replicas: 1 })).toMatchObject(refused);
    expect(await scale(0)).toMatchObject(refused);
    expect(await plan({ replicas: 1 })).toMatchObject([{ action: 'remove', obstacle: { reason: 'Protected' } }]);
    expect(harmed()).toBe(0);

    expect(await apply({ spec: onImage('next') }, { unprotect: true })).toMatchObject({ item: { phase: 'Ready' } });
    expect(names().filter((name) => before.includes(name))).toEqual([]);
    expect(await scale(1)).toMatchObject(refused);
  });

  test('outlasts the signal scale, until the cure that the pool names', async ({ expect }) => {
    const { site, scale, status, harmed } = await builtPool(lab, { replicas: 2, spec: PROTECTED });
    await site.handle('web', 'pool').signal('scale', 0);
    const message = expect.stringContaining('slipway scale web --replicas 0 --unprotect');
    await eventually(status).toMatchObject({ phase: 'Halted', reason: 'Protected', message, current: 2 });
    expect(harmed()).toBe(0);
    expect(await scale(0, { unprotect: true })).toMatchObject({ state: 'done', item: { current: 0 } });
  });

  test('that was protected by hand halts a scale-down, until the cure that the pool names', async ({ expect }) => {
    const { site, scale } = await builtPool(lab, { replicas: 1 });
    site.sim.setProtection(site.vms()[0].vmid, true);
    const message = expect.stringContaining('Run the command again with --unprotect');
    expect(await scale(0)).toMatchObject({ state: 'failed', item: { reason: 'Protected', message } });
    expect([(await scale(0, { unprotect: true })).state, site.leftovers()]).toEqual(['done', []]);
  });

  test('refuses the signal delete with {"forget": false}', async ({ expect }) => {
    const { site, names, harmed } = await builtPool(lab, { replicas: 1, spec: PROTECTED });
    const [name] = names();
    await site.handle(name).signal('delete', { forget: false });
    expect([(await site.record(name)).due.deletion, harmed()]).toEqual([undefined, 0]);
    await eventually(async () => (await site.handle(name).describe()).memo.ignoredSignal).toContain('It is protected');
  });
});

describe.concurrent("a pool's count", () => {
  test('stays when the line replicas is dropped, also through later edits', async ({ expect }) => {
    const { site, apply, scale, files, harmed } = await builtPool(lab);
    const uncounted = { replicas: undefined };
    expect(await site.run('diff', { files: files(uncounted) })).toEqual([]);
    expect(await apply(uncounted)).toMatchObject({ action: 'unchanged', item: { replicas: 3 } });
    await scale(4);
    const tagged = { ...uncounted, spec: { options: { tags: ['blue'] } } };
    expect(await apply(tagged)).toMatchObject({ item: { replicas: 4, updated: 4 } });
    expect([await site.run('diff', { files: files(tagged) }), harmed()]).toEqual([[], 0]);
  });

  test('that was scaled by hand shows in diff', async ({ expect }) => {
    const { site, scale, files } = await builtPool(lab, { replicas: 1 });
    await scale(2);
    expect(await site.run('diff', { files: files() })).toMatchObject([
      { kind: 'pool', action: 'unchanged', drift: [{ field: 'spec.replicas', old: 2, new: 1 }] },
    ]);
  });
});

describe.concurrent('a Worker of type proxmox', () => {
  async function builtWorker() {
    const site = await lab.site();
    const text = fillVariables(readFileSync('examples/gardener/proxmox.yaml', 'utf8'), site.sim);
    const objects = parseAllDocuments(text).map((document) => document.toJS());
    const { pools } = objects.at(-1).spec;
    objects.find(({ kind }) => kind === 'Cluster').metadata.name = site.namespace;
    Object.assign(pools[0], { minimum: 1, maximum: 1 });
    pools.push({ ...structuredClone(pools[0]), name: 'db' });
    const apply = async (options = {}) =>
      (await site.run('apply', { files: [{ name: 'worker.yaml', text: toYaml(objects) }], ...options }))[0];
    await apply();
    const names = () =>
      site
        .vms()
        .map(({ config }) => config.name)
        .sort();
    return { site, pools, apply, names };
  }

  test('asks before a rollout, takes protection in place, and then keeps a pool that is dropped', async ({
    expect,
  }) => {
    const { site, pools, apply, names } = await builtWorker();
    const [cpu, db] = names();
    const rollout = answering(false);
    pools[0].machineImage = { name: 'ubuntu', version: '24.04' };
    expect([await apply({ confirm: rollout.confirm }), rollout.names()]).toEqual([undefined, [cpu]]);
    pools[0].machineImage = pools[1].machineImage;

    pools[1].providerConfig.options = { protection: true };
    expect(await apply({ confirm: answering(false).confirm })).toMatchObject({ state: 'done' });
    expect(site.vm(db).config.protection).toBe('1');
    pools.pop();
    expect([await apply(), names()]).toMatchObject([{ reason: 'Protected' }, [cpu, db]]);

    const removal = answering(true);
    expect(await apply({ confirm: removal.confirm, unprotect: true })).toMatchObject({ state: 'done' });
    expect([removal.shown, names()]).toMatchObject([[{ name: db, why: 'pool removed' }], [cpu]]);
  });

  test('that was terminated deletes no pool that its new manifest lacks, until it has asked', async ({ expect }) => {
    const { site, pools, apply, names } = await builtWorker();
    const [cpu, db] = names();
    await site.handle('web', 'worker').terminate();
    pools.pop();
    const asked = answering(true);
    const halted = await apply({ confirm: asked.confirm });
    expect([halted.item.reason, names(), asked.names()]).toEqual(['NeedsConsent', [cpu, db], []]);
    await apply({ confirm: asked.confirm });
    expect([names(), asked.names()]).toEqual([[cpu], [db]]);
  });
});

auditLab(lab);
