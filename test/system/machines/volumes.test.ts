// Named disks, which outlive their VMs.
import { describe, expect, test } from 'vitest';
import { doctor } from '../../../src/operations/doctor/index.ts';
import { ROLES } from '../../../src/operations/doctor/privileges.ts';
import { orphans } from '../../../src/operations/orphans/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { createCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { answering, builtPool, onImage } from '../../support/pools.ts';
import { ROUTES, SHARED_STORAGES, type Site } from '../../support/site.ts';
import { dataIn, dataOf, holdersOf, keptData } from '../../support/volumes.ts';

const lab = labForFile();

const data = { name: 'data', size: '5G' };
const db = (extraDisks: object[] = [data], more = {}) => ({ db: { hardware: { disk: '10G', extraDisks }, ...more } });

const volumes = (site: Site) => lab.slipway.get('volumes', { namespace: site.namespace });
const states = async (site: Site) => (await volumes(site)).map(({ name, state }) => `${name} ${state}`);

function inspect(operation, site: Site, options = {}) {
  const session = new Session({ env: lab.env });
  return operation(session, { files: site.filesOf(db()), namespace: site.namespace, ...options }).finally(() =>
    session.close(),
  );
}

/** Left to `npm run test:all`. */
const slow = test.skipIf(process.env.SLIPWAY_QUICK_TESTS);

describe.concurrent('a volume', () => {
  test('on local storage outlives delete and replace, and ties its machine to its host', async () => {
    const site = await lab.site();
    await site.apply(db([data, { size: '1G' }], { node: 'pve3' }));
    const mine = dataOf(site, 'db');
    expect(mine).toBeDefined();

    expect(await site.delete(['db'])).toEqual(['done']);
    expect(site.vms()).toMatchObject([{ node: 'pve3', status: 'stopped', config: { protection: '1' } }]);
    expect([keptData(site), site.files().length]).toEqual([[mine], 1]);
    expect([site.requests(ROUTES.shutdown).length, site.requests(ROUTES.stop).length]).toEqual([1, 0]);

    const notes = [];
    await site.delete(['db-data'], { onNote: ({ message }) => notes.push(message) });
    expect(notes).toEqual([expect.stringContaining('name it as volume/db-data')]);

    const larger = db([{ ...data, size: '8G' }]);
    expect(await site.apply(larger)).toMatchObject([
      { phase: 'Running', host: 'pve3', warnings: [expect.stringContaining('gets the volume db-data')] },
    ]);
    expect([dataOf(site, 'db'), holdersOf(site)]).toEqual([mine, []]);
    expect(site.vm('db').config.scsi1).toContain('size=8G');
    expect(await site.diff(larger)).toEqual([]);

    const { smbios1 } = site.vm('db').config;
    await site.run('replace', { names: ['db'] });
    expect(site.vm('db').config.smbios1).not.toBe(smbios1);
    expect([dataOf(site, 'db'), holdersOf(site)]).toEqual([mine, []]);
  });

  slow('on shared storage comes back on another host', async () => {
    const site = await lab.site({ storages: SHARED_STORAGES });
    await site.apply(db([{ ...data, storage: 'zeph' }], { node: 'pve1' }));
    const mine = dataOf(site, 'db');
    await site.delete(['db']);
    expect(await site.apply(db([{ ...data, storage: 'zeph' }], { node: 'pve2' }))).toMatchObject([
      { phase: 'Running' },
    ]);
    expect([dataOf(site, 'db'), holdersOf(site)]).toEqual([mine, []]);
  });

  test('is made of a disk that exists, and loses nothing however the list is edited', async () => {
    const site = await lab.site();
    const [scratch, logs] = [{ size: '1G' }, { name: 'logs', size: '2G' }];
    await site.apply(db([{ size: '5G' }, scratch]));
    const [mine, other] = ['scsi1', 'scsi2'].map((drive) => dataIn(site, site.vm('db'), drive));
    const edit = async (disks: object[]) => {
      expect(await site.apply(db(disks))).toMatchObject([{ phase: 'Running', reason: null }]);
      expect(await site.diff(db(disks))).toEqual([]);
      expect(dataIn(site, site.vm('db'), 'scsi2')).toBe(other);
    };

    await edit([data, scratch]);
    expect(dataOf(site, 'db')).toBe(mine);
    await edit([logs, scratch, data]);
    const itsLogs = dataOf(site, 'db', 'logs');
    await edit([data, logs, scratch]);
    expect([dataOf(site, 'db'), dataOf(site, 'db', 'logs')]).toEqual([mine, itsLogs]);
    for (const changed of [{ ...data, name: 'other' }, { size: '5G' }])
      await expect(site.apply(db([changed, logs, scratch]))).rejects.toThrow(/known by its name/);

    const notes = [];
    await site.run('plan', { files: site.filesOf(db([logs, scratch])), onNote: ({ message }) => notes.push(message) });
    const [{ changes }] = await site.diff(db([logs, scratch]));
    expect(changes).toMatchObject([{ field: 'spec.hardware.extraDisks[2]', old: data, cost: 'live' }]);
    expect(notes).toContainEqual(expect.stringMatching(/db-data.*kept/));
    await edit([logs, scratch]);
    expect([dataOf(site, 'db'), keptData(site)]).toEqual([undefined, [mine]]);
    await edit([logs, scratch, data]);
    expect([dataOf(site, 'db'), keptData(site)]).toEqual([mine, []]);
    expect(site.requests(ROUTES.start)).toHaveLength(1);
  });

  slow('follows a migration, and no empty one is made while its host is offline', async () => {
    const site = await lab.site();
    await site.apply(db());
    const [mine, from] = [dataOf(site, 'db'), site.vm('db').node];
    await site.run('drain', { host: from });
    const { node } = site.vm('db');
    expect([node === from, dataOf(site, 'db')]).toEqual([false, mine]);
    await site.run('uncordon', { host: from });

    await site.run('cordon', { host: node });
    await expect(site.run('replace', { names: ['db'] })).rejects.toThrow(/cordoned.*cannot reach the volume db-data/);
    await site.delete(['db']);
    const planned = async () => (await site.run('plan', { files: site.filesOf(db()) })).objects[0].machines[0];
    expect((await planned()).obstacle.message).toContain(`which is on local-lvm of ${node}`);
    await site.run('uncordon', { host: node });
    expect((await planned()).place.host).toBe(node);

    site.sim.setNodeOnline(node, false);
    await site.apply(db(), { wait: 'none' });
    await site.reaches('db', {
      reason: 'HostOffline',
      message: expect.stringContaining('may have the volume db-data'),
    });
    expect([await states(site), site.vm('db')]).toEqual([['db-data unknown'], undefined]);
    site.sim.setNodeOnline(node, true);
    await site.reaches('db', { phase: 'Running', host: node });
    expect(dataOf(site, 'db')).toBe(mine);
  });

  slow('that a snapshot names, or that was detached by hand, holds up the deletion', async () => {
    const site = await lab.site();
    await site.apply(db());
    const [mine, { vmid, config }] = [dataOf(site, 'db'), site.vm('db')];
    const blocked = async (cure: string) => {
      const [{ item }] = await site.run('delete', { names: ['db'] });
      expect(item).toMatchObject({
        phase: 'Deleting',
        reason: 'VolumeBlocked',
        message: expect.stringContaining(cure),
      });
    };
    site.sim.snapshotGuest(vmid, 'before');
    const [{ findings }] = await inspect(doctor, site);
    expect(findings).toContainEqual({ check: 'volumes', level: 'warning', message: expect.stringContaining('before') });
    await blocked(`qm delsnapshot ${vmid} before`);
    expect(site.vm('db').status).toBe('running');

    const [volid] = config.scsi1.split(',');
    site.sim.setGuestConfig(vmid, { scsi1: null, unused0: volid });
    site.sim.deleteSnapshot(vmid, 'before');
    await blocked(`qm set ${vmid} --scsi1 ${volid},serial=data`);
    site.sim.setGuestConfig(vmid, { scsi1: `${volid},serial=data`, unused0: null });
    expect(await site.delete(['db'])).toEqual(['done']);
    expect(keptData(site)).toEqual([mine]);
  });

  slow('comes back after the config of its VM was removed by hand, and is said to be gone if it is', async () => {
    const site = await lab.site();
    await site.apply(db());
    const mine = dataOf(site, 'db');
    async function loseVm(options: object) {
      await site.sim.removeGuest(site.vm('db').vmid, options);
      await site.reaches('db', { reason: 'VmMissing' });
      return (await site.retry('db'))[0];
    }
    expect(await loseVm({ keepDisks: true })).toMatchObject({ phase: 'Running' });
    expect([dataOf(site, 'db'), holdersOf(site), site.files().length]).toEqual([mine, [], 3]);
    expect((await loseVm({})).warnings).toContainEqual(expect.stringContaining('db-data has gone with VM'));
  });

  slow('stays attached if the guest does not let go of it', async () => {
    const site = await lab.site();
    await site.apply(db());
    const [mine, { vmid }] = [dataOf(site, 'db'), site.vm('db')];
    site.sim.jamHotplug(vmid);
    expect(await site.apply(db([]))).toMatchObject([
      { reason: 'CannotChange', message: expect.stringContaining('Unmount') },
    ]);
    expect([dataOf(site, 'db'), site.vm('db').pending, holdersOf(site)]).toEqual([mine, {}, []]);
    site.sim.jamHotplug(vmid, false);
    await site.retry('db');
    expect(keptData(site)).toEqual([mine]);
  });

  slow('is kept when its name comes with a replacement or a takeover', async () => {
    const site = await lab.site();
    await site.apply(db([{ size: '5G' }, { size: '2G' }]));
    const [first, second] = ['scsi1', 'scsi2'].map((drive) => dataIn(site, site.vm('db'), drive));
    await site.delete(['db'], { forget: true });
    await site.apply(db([data, { size: '2G' }]), { adopt: true });
    await eventually(() => dataOf(site, 'db')).toBe(first);
    await site.run('replace', { names: ['db'], files: site.filesOf(db([data, { name: 'logs', size: '2G' }])) });
    expect([dataOf(site, 'db'), dataOf(site, 'db', 'logs')]).toEqual([first, second]);
  });

  slow.for([{ tags: 'with' }, { tags: 'without' }])(
    'survives `orphans --delete` of a VM $tags tags',
    async ({ tags }) => {
      const site = await lab.site();
      await site.apply(db());
      const [mine, { vmid }] = [dataOf(site, 'db'), site.vm('db')];
      await site.delete(['db'], { forget: true });
      await site.sim.stopGuest(vmid);
      if (tags === 'without') site.sim.setGuestConfig(vmid, { tags: null });
      const [vm] = (await inspect(orphans, site)).items;
      expect((await inspect(orphans, site, { delete: [vm.uuid] })).items).toMatchObject([{ deleted: true }]);

      const volume = (await inspect(orphans, site)).items.find(({ kind }) => kind === 'volume');
      expect(volume).toMatchObject({ name: 'db-data', machine: `${site.namespace}/db` });
      await expect(inspect(orphans, site, { delete: [volume.uuid] })).rejects.toThrow('slipway delete volume/db-data');
      expect(keptData(site)).toEqual([mine]);
    },
  );

  slow('needs no more than the documented roles, even on one resource pool', async () => {
    const site = await lab.site({ storages: SHARED_STORAGES, pools: ['ours'] });
    const { vms, hosts, disks, files, network } = ROLES;
    const acl = {
      ...{ '/pool/ours': vms.privileges, '/nodes': hosts.privileges, '/sdn': network.privileges },
      ...{ '/storage/zeph': disks.privileges, '/storage/local': files.privileges },
    };
    site.credentials = site.sim.addToken({ id: 'admin@pve!lesser', acl });
    const pooled = db([data], { options: { pool: 'ours' } });
    const [{ host }] = await site.apply(pooled);
    const mine = dataOf(site, 'db');
    expect(await site.run('replace', { names: ['db'] })).toMatchObject([{ state: 'done', item: { host } }]);
    expect(dataOf(site, 'db')).toBe(mine);
    expect(await site.delete(['db'])).toEqual(['done']);
    expect(await site.delete(['volume/db-data'])).toEqual(['done']);
    expect(site.leftovers()).toEqual([]);
  });
});

describe.concurrent('a pool with ordinal names', () => {
  const annotations = { 'slipway/naming': 'ordinal', 'slipway/zones': 'a=pve1,pve2;b=pve3' };
  const withDisk = (disk: object, more = {}) => ({ spec: { hardware: { disk: '10G', extraDisks: [disk] }, ...more } });

  slow('gives each member its own, through a rollout and a scale-down', async () => {
    const { site, apply, scale, names, harmed } = await builtPool(lab, { annotations, ...withDisk({ size: '5G' }) });
    const members = names();
    const all = members.map((name) => dataIn(site, site.vm(name), 'scsi1'));
    await expect(apply(withDisk(data, onImage('next')))).rejects.toThrow('Apply the name alone first');
    expect(await apply(withDisk(data))).toMatchObject({ item: { phase: 'Ready' } });
    expect([members.map((name) => dataOf(site, name)), harmed()]).toEqual([all, 0]);

    const { confirm, shown } = answering(true);
    expect(await apply(withDisk(data, onImage('next')), { confirm })).toMatchObject({ item: { phase: 'Ready' } });
    expect(shown.find(({ name }) => name === 'web-1').vms).toMatchObject([
      { disks: [{ drive: 'scsi0' }], volumes: ['web-1-data'] },
    ]);
    await scale(1);
    expect(await states(site)).toEqual(['web-1-data attached', 'web-2-data kept', 'web-3-data kept']);
    await scale(3);
    expect(members.map((name) => dataOf(site, name))).toEqual(all);

    await site.run('cordon', { host: site.vm('web-3').node });
    const before = harmed();
    const [{ item }] = await site.run('replace', { names: ['web-3'] });
    expect([item.message, harmed()]).toEqual([expect.stringContaining('cannot reach the volume web-3-data'), before]);
  });
});

slow(
  'the command line lists a volume from a new home, and destroys it only when told to',
  async ({ onTestFinished }) => {
    const site = await lab.site();
    await site.apply(db());
    await site.run('delete', { files: site.filesOf(db()) });
    expect(await states(site)).toEqual(['db-data kept']);

    const cli = createCli();
    onTestFinished(() => cli.dispose());
    async function run(line: string, code: number) {
      const result = await cli.run([...line.split(' '), '-n', site.namespace], { input: site.manifest(db()) });
      expect(result.code, `${line}\n${result.stderr}`).toBe(code);
      return result.stdout + result.stderr;
    }
    const [mine] = keptData(site);
    await run('apply -f -', 0);
    expect(dataOf(site, 'db')).toBe(mine);
    expect(await run('get volumes', 0)).toMatch(/db-data +attached +db +5G +local-lvm/);
    expect(await run('describe db', 0)).toMatch(/Volumes: +db-data/);
    expect(await run('delete volume/db-data --yes', 2)).toContain('Delete machine db');
    await run('delete db volume/db-data --yes', 2);
    await run('delete db --yes', 0);
    expect(await run('describe volume/db-data', 0)).toMatch(/State: +kept/);
    await run('delete volume/db-data', 2);
    expect(keptData(site)).toEqual([mine]);
    expect(await run('delete volume/db-data --yes', 0)).toMatch(/volume\/db-data +deleted/);
    expect(site.leftovers()).toEqual([]);
  },
);

auditLab(lab);
