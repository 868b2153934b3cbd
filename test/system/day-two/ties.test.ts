// Machines whose storages, replicas or HA stand in the way of a move, a start or a deletion.
import { describe, expect, test } from 'vitest';
import { doctor } from '../../../src/operations/doctor/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { rawApi } from '../../support/raw-proxmox.ts';
import { poolOf, ROUTES } from '../../support/site.ts';

const lab = labForFile();

const MOVE_DISK = { method: 'POST', route: '/nodes/{node}/qemu/{vmid}/move_disk' };
const local = { name: 'local', content: ['iso', 'import'] };
const thin = { name: 'a-thin', type: 'lvmthin' };
const zfs = { name: 'zfs', type: 'zfspool' };
const nas = { name: 'nas', type: 'nfs', content: ['images', 'iso'] };
const hardware = { memory: 2048, disk: '10G' };
const withData = (disk: object, more = {}) => ({
  db: { hardware: { ...hardware, extraDisks: [{ size: '20G', ...disk }] }, ...more },
});
const disksOf = (site) =>
  site
    .files()
    .flatMap(({ content, node, volid }) => (content === 'images' ? `${node} ${volid.replace(/\d{3}/g, 'N')}` : []));
const apply = async (site, machines) => (await site.run('apply', { files: site.filesOf(machines) }))[0];

describe.concurrent('a drain', () => {
  test('tries another target when one fails, and takes a data disk to the storage that it has', async () => {
    const slow = [1, 2, 3].map((number) => ({ name: `slow${number}`, type: 'lvm', nodes: [`pve${number}`] }));
    const site = await lab.site({ storages: [local, thin, ...slow] });
    const db = withData({ storage: 'slow1' });
    await site.apply(db);
    const match = { ...ROUTES.migrate, when: ({ params }) => params.target === 'pve2' };
    site.sim.inject({ match, times: 9, fault: { kind: 'taskFails', message: 'migration aborted' } });

    const [{ state, item }] = (await site.run('drain', { host: 'pve1' })).progress;
    expect([state, item.warnings.join(' ')]).toEqual([
      'done',
      expect.stringMatching(/slow1 are now on slow3.*not move to pve2/),
    ]);
    expect(site.requests(ROUTES.migrate).map(({ params }) => params.target)).toEqual(['pve2', 'pve3']);
    expect(site.files().map(({ node, storage }) => `${node} ${storage}`)).toEqual([
      'pve3 local',
      'pve3 a-thin',
      'pve3 slow3',
    ]);
    expect(await site.diff(db)).toEqual([]);
    await site.apply(withData({ storage: 'slow3' }));
    expect(site.requests(MOVE_DISK)).toEqual([]);
  });

  test('replaces no member for a snapshot that its plan has not named', async () => {
    const site = await lab.site();
    site.extras = poolOf('web', { replicas: 1, spec: { hardware } });
    await site.apply({});
    const [{ vmid, node: host }] = site.vms();
    const confirm = async () => (site.sim.snapshotGuest(vmid, 'before'), true);
    const { progress } = await site.run('drain', { host, replace: true, confirm });
    const cure = expect.stringContaining(`qm delsnapshot ${vmid} before`);
    expect(progress).toMatchObject([{ state: 'failed', problem: cure }]);
    expect([site.requests(ROUTES.migrate), site.requests(ROUTES.destroy)]).toEqual([[], []]);
    const { plan } = await site.run('drain', { host, replace: true, dryRun: true });
    expect(plan.machines).toMatchObject([{ action: 'replace', why: { message: cure } }]);
  });
});

describe.concurrent('another storage in the manifest', () => {
  const config = { nodes: [{ name: 'pve1' }], storages: [local, thin, zfs, nas] };

  test('moves a data disk, and then the boot disk, of the running VM', async () => {
    const site = await lab.site(config);
    await site.apply(withData({ ssd: true }));
    const next = withData({ storage: 'zfs', size: '30G', ssd: true });
    expect((await site.diff(next))[0].changes.map(({ cost }) => cost)).toEqual(['live', 'live']);
    expect(await site.apply(next)).toMatchObject([{ phase: 'Running', reason: null }]);
    expect(site.vm('db').config.scsi1).toMatch(/^zfs:.*size=30G.*ssd=1/);

    const moved = withData({ storage: 'zfs', size: '30G', ssd: true }, { storage: 'nas' });
    moved.db.hardware.extraDisks.push({ size: '1G' });
    expect(await site.apply(moved)).toMatchObject([{ phase: 'Running', reason: null, storage: 'nas' }]);
    expect(disksOf(site)).toEqual([
      'pve1 zfs:vm-N-disk-0',
      'null nas:N/vm-N-disk-0.qcow2',
      'null nas:N/vm-N-disk-1.qcow2',
    ]);
    expect([site.requests(ROUTES.start).length, await site.diff(moved)]).toEqual([1, []]);
  });

  test('is refused for a snapshot, for options that are pending and for lack of room, until that is cured', async () => {
    const site = await lab.site(config);
    await site.apply(withData({}));
    await site.apply(withData({ cache: 'writeback' }));
    const { vmid } = site.vm('db');
    site.sim.snapshotGuest(vmid, 'before');
    site.sim.setStorage('zfs', { sizeGiB: 5 });
    const retry = async () => (await site.retry('db'))[0].message;

    expect((await apply(site, withData({ cache: 'writeback', storage: 'zfs' }))).item.message).toContain(
      'Restart the machine',
    );
    await site.run('restart', { names: ['db'] });
    expect(await retry()).toContain('5 GiB free on zfs');
    site.sim.setStorage('zfs', { sizeGiB: 50 });
    expect(await retry()).toContain('qm delsnapshot');
    site.sim.deleteSnapshot(vmid, 'before');
    expect(await retry()).toBeFalsy();
    expect(site.vm('db').config.scsi1).toMatch(/^zfs:.*cache=writeback/);
  });

  test("moves the volumes of a pool's members, which keep their VMs and their serials", async () => {
    const site = await lab.site(config);
    const applyPool = (storage?: string) => {
      site.extras = poolOf('web', {
        replicas: 2,
        spec: withData({ name: 'data', storage }).db,
        annotations: { 'slipway/naming': 'ordinal' },
      });
      return site.apply({});
    };
    await applyPool();
    await applyPool('zfs');
    const drives = site.vms().map(({ config }) => Object.values(config).find((value) => value.includes('serial=data')));
    expect(drives).toEqual(Array(2).fill(expect.stringMatching(/^zfs:/)));
    expect(site.requests(ROUTES.destroy)).toEqual([]);
  });

  test('lets a machine join HA in the same change', async () => {
    const site = await lab.site(config);
    site.cluster = { storage: { iso: 'nas' } };
    await site.apply({ db: { hardware } });
    await site.apply({ db: { hardware, storage: 'nas', options: { ha: true } } });
    expect(site.vm('db')).toMatchObject({ ha: 'started', config: { scsi0: expect.stringMatching(/^nas:/) } });
  });

  test('leaves nothing of a copy whose task has died, once the machine is deleted', async () => {
    const site = await lab.site(config);
    await site.apply(withData({}));
    site.sim.inject({ match: MOVE_DISK, fault: { kind: 'taskDies' } });
    await site.apply(withData({ storage: 'zfs' }));
    expect(disksOf(site).filter((disk) => disk.includes('zfs:'))).toHaveLength(2);
    await site.delete(['db']);
    expect(site.leftovers()).toEqual([]);
  });

  test('can be taken back once it has failed', async () => {
    const site = await lab.site(config);
    await site.apply({ db: { hardware } });
    expect(await apply(site, { db: { hardware, storage: 'typo' } })).toMatchObject({
      state: 'failed',
      item: { reason: 'NoRoom' },
    });
    expect(await apply(site, { db: { hardware } })).toMatchObject({ state: 'done', item: { reason: null } });
  });
});

describe.concurrent('a machine on replicated ZFS', () => {
  const config = { nodes: [{ name: 'pve1' }, { name: 'pve2' }], storages: [local, zfs] };
  const db = (options = {}, disk = '10G') => ({ db: { hardware: { ...hardware, disk }, options } });

  test('joins HA by the cure that is named, grows, moves, and takes its replicas along when it is deleted', async () => {
    const site = await lab.site(config);
    await site.apply(db());
    const { vmid } = site.vm('db');
    const { item } = await apply(site, db({ ha: true }));
    expect(item.message).toMatch(`pvesr create-local-job ${vmid}-0 HOST`);
    expect(item.message).toMatch(`qm set ${vmid} --scsi30 none,media=cdrom`);
    site.sim.replicateGuest(vmid, 'pve2');
    site.sim.setGuestConfig(vmid, { scsi30: 'none,media=cdrom' });
    await site.retry('db');
    expect(site.vm('db').ha).toBe('started');

    expect(await apply(site, db({ ha: true }, '12G'))).toMatchObject({ state: 'done' });
    expect((await site.run('drain', { host: 'pve1' })).progress).toMatchObject([{ state: 'done' }]);
    expect(disksOf(site)).toEqual(['pve1 zfs:vm-N-disk-0', 'pve2 zfs:vm-N-disk-0']);
    expect(await site.delete(['db'])).toEqual(['done']);
    expect(site.leftovers()).toEqual([]);
  });

  test('is not deleted by a token that cannot remove its replicas, until a person has', async () => {
    const site = await lab.site(config);
    const all = Object.keys((await rawApi(site.sim).get('/access/permissions', { path: '/' }))['/']);
    const acl = { '/': all.filter((privilege) => privilege !== 'VM.Replicate') };
    site.sim.addUser({ id: 'old@pve', acl });
    site.credentials = site.sim.addToken({ id: 'old@pve!cli', acl });
    await site.apply(db());
    const { vmid } = site.vm('db');
    site.sim.replicateGuest(vmid, 'pve2');
    const [{ findings }] = await doctor(new Session({ env: lab.env }), {
      files: site.filesOf(db()),
      namespace: site.namespace,
    });
    expect(findings).toContainEqual(
      expect.objectContaining({ level: 'warning', message: expect.stringContaining('VM.Replicate') }),
    );

    await site.delete(['db'], { wait: 'none' });
    await site.reaches('db', { phase: 'Deleting', message: expect.stringContaining(`pvesr delete ${vmid}-0`) });
    expect(site.vm('db').status).toBe('running');
    await rawApi(site.sim).data(`DELETE /cluster/replication/${vmid}-0`);
    await site.retry('db');
    expect(site.leftovers()).toEqual([]);
  });
});

describe.concurrent('a VM that HA has given up on', () => {
  test('says why it does not start, and is started by a retry once it can be', async () => {
    const site = await lab.site({ nodes: [{ name: 'pve1' }], storages: [local, nas] });
    await site.apply({ db: { hardware, options: { ha: true } } });
    await eventually(() => site.vm('db').ha).toBe('started');
    site.sim.setNode('pve1', { bridges: [] });
    const [{ item }] = await site.run('restart', { names: ['db'] });
    expect(item).toMatchObject({ reason: 'StartFailed', message: expect.stringContaining("bridge 'vmbr0'") });
    site.sim.setNode('pve1', { bridges: ['vmbr0'] });
    expect(await site.retry('db')).toMatchObject([{ phase: 'Running', reason: null }]);
    expect(site.vm('db')).toMatchObject({ status: 'running', ha: 'started' });

    // This time it is HA that starts it, after a crash.
    site.sim.setNode('pve1', { bridges: [] });
    await site.sim.stopGuest(site.vm('db').vmid);
    await site.reaches('db', { reason: 'VmStopped' });
    site.sim.setNode('pve1', { bridges: ['vmbr0'] });
    expect(await site.retry('db')).toMatchObject([{ phase: 'Running', reason: null }]);
  });
});

auditLab(lab);
