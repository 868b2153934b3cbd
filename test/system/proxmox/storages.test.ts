// A file that cannot be seen is not a file that is gone.
import { describe, test } from 'vitest';
import { orphans } from '../../../src/operations/orphans/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { IMAGE_URL, ROUTES } from '../../support/site.ts';

const lab = labForFile();
const STATIC = { network: { ipConfig: { ip: '192.0.2.10/24' } } };
const ONE = [{ name: 'pve1' }];

describe.concurrent('a storage that is away for a while', () => {
  const OUTAGES = [
    { name: 'a slow mount', away: { outage: { kind: 'slow' } } },
    { name: 'an unmounted folder', away: { outage: { kind: 'unmounted' } } },
    { name: 'a pool that is not imported', away: { outage: { kind: 'notImported' } } },
    { name: 'a server that is offline', away: { outage: { kind: 'offline' } } },
    { name: 'one that is disabled', away: { enabled: false } },
  ];
  const BACK = { outage: null, enabled: true };
  // Each outage strikes the seed's storage in one test, and the disk's in the other.
  const cells = (turn: number) =>
    OUTAGES.map((outage, at) => ({ ...outage, storage: ['local', 'local-lvm'][(at + turn) % 2] }));

  test.for(cells(0))('keeps a deletion waiting: $name, as $storage', async ({ away, storage }, { expect }) => {
    const site = await lab.site({ nodes: ONE });
    const [{ vmid }] = await site.apply({ a: STATIC });
    await site.sim.stopGuest(vmid);
    site.sim.setStorage(storage, away);
    await site.handle('a').signal('delete');
    await site.reaches('a', { phase: 'Deleting', reason: 'StorageOffline', message: expect.stringContaining('pvesm') });
    site.sim.setStorage(storage, BACK);
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test.for(cells(1))('keeps a build waiting: $name, as $storage', async ({ away, storage }) => {
    const site = await lab.site({ nodes: ONE });
    site.before(ROUTES.create, () => site.sim.setStorage(storage, away));
    await site.apply({ a: STATIC }, { wait: 'none' });
    await site.reaches('a', { phase: 'Provisioning', reason: 'StorageOffline' });
    site.sim.setStorage(storage, BACK);
    await site.reaches('a', { phase: 'Running', attempt: 1 });
  });

  test('does not swallow a seed that is relayed to it', async () => {
    const site = await lab.site();
    site.before(ROUTES.upload, () => site.sim.setStorage('local', { outage: { kind: 'unmounted', nodes: ['pve2'] } }));
    await site.apply({ a: { node: 'pve2', ...STATIC } }, { wait: 'none' });
    await site.reaches('a', { reason: 'StorageOffline' });
    site.sim.setStorage('local', BACK);
    await site.reaches('a', { phase: 'Running', attempt: 1 });
  });
});

test.concurrent.for(['local', 'local-lvm'])(
  '%s counts as empty once it is no longer defined',
  async (name, { expect }) => {
    const site = await lab.site({ nodes: ONE });
    await site.apply({ a: STATIC });
    site.sim.setStorage(name, { defined: false });
    expect([await site.delete(['a']), site.vms()]).toEqual([['done'], []]);
  },
);

describe.concurrent.for(['8.4', '9.2'])('on Proxmox VE %s, a token that sees the VMs of one pool', (version) => {
  const acl = {
    ...{ '/pool/k8s': ['*'], '/nodes': ['*'], '/sdn': ['*'], '/storage/local': ['*'] },
    '/storage/local-lvm': ['Datastore.AllocateSpace', 'Datastore.Audit'],
  };
  async function built() {
    const site = await lab.site({ version, nodes: ONE, pools: ['k8s'] });
    site.credentials = site.sim.addToken({ id: 'admin@pve!pool', acl });
    await site.apply({ a: { options: { pool: 'k8s' }, ...STATIC } });
    return site;
  }

  test("learns from the destroy's log that the disks are gone", async ({ expect }) => {
    const site = await built();
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test('learns there of a disk that stayed, and its cure works', async ({ expect }) => {
    const site = await built();
    site.sim.inject({ match: ROUTES.destroy, fault: { kind: 'leaveDisk' } });
    expect(await site.delete(['a'])).toEqual(['failed']);
    expect((await site.status('a')).message).toMatch(/vm-100-disk-0.*Datastore.Allocate on .storage.local-lvm/);
    site.sim.setAcl('admin@pve!pool', { ...acl, '/storage/local-lvm': ['*'] });
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });
});

describe.concurrent('a failed task is told by the line of its log that has the cause', () => {
  test('for a URL that is not there', async ({ expect }) => {
    const site = await lab.site({ urls: { [IMAGE_URL]: { httpError: 404 } } });
    expect(await site.apply({ a: {} })).toMatchObject([
      { reason: 'DownloadFailed', message: expect.stringMatching(/exit code 8 \(.*404/) },
    ]);
  });

  test('for a disk that fills during the import', async ({ expect }) => {
    const storages = [{ name: 'local', content: ['iso', 'import'] }, { name: 'disks' }];
    const site = await lab.site({ nodes: ONE, storages });
    site.before(ROUTES.create, () => site.sim.setStorage('disks', { sizeGiB: 0.1 }));
    expect(await site.apply({ a: {} })).toMatchObject([
      { reason: 'StorageFull', message: expect.stringContaining('No space left on device') },
    ]);
  });
});

test('a boot disk is asked for in whole extents, and one that is a part of an extent short is no drift', async ({
  expect,
}) => {
  const site = await lab.site({ nodes: ONE });
  const machines = { a: { hardware: { disk: '10.2G' } } };
  const [{ vmid }] = await site.apply(machines);
  const { scsi0 } = site.vm('a').config;
  expect(scsi0).toContain('size=10448M');
  expect(await site.diff(machines)).toEqual([]);
  // As an earlier release left it.
  site.sim.setGuestConfig(vmid, { scsi0: scsi0.replace('10448M', '10952166605') });
  expect(await site.diff(machines)).toEqual([]);
});

describe.concurrent('new disks', () => {
  const storages = [
    { name: 'nas', type: 'nfs', content: ['iso', 'import', 'images'] },
    { name: 'thin', type: 'lvmthin' },
  ];

  test('return freed space, and are qcow2 where the storage has no snapshots of its own', async ({ expect }) => {
    const site = await lab.site({ storages });
    const hardware = { bios: 'ovmf', extraDisks: [{ size: '1G' }, { size: '1G', storage: 'thin' }] };
    await site.apply({ a: { storage: 'nas', image: { url: `${IMAGE_URL}.raw`, format: 'raw' }, hardware } });
    expect(site.vms()[0].config).toMatchObject({
      scsi0: expect.stringMatching(/^nas:.*\.qcow2,discard=on/),
      scsi1: expect.stringMatching(/^nas:.*\.qcow2,discard=on/),
      scsi2: expect.stringMatching(/^thin:[^.]*,discard=on/),
      efidisk0: expect.stringMatching(/^nas:.*\.qcow2,efitype/),
    });
  });

  test("are so in a copy of someone's template too", async ({ expect }) => {
    const guests = [{ vmid: 9000, template: true, config: { scsi0: 'thin:4' } }];
    const site = await lab.site({ nodes: ONE, storages, guests });
    await site.apply({ a: { storage: 'nas', image: { template: 9000 } } });
    expect(site.vms()[0].config.scsi0).toMatch(/^nas:.*\.qcow2,discard=on/);
  });
});

test.concurrent('a seed stays while its eject is pending', async ({ expect }) => {
  const site = await lab.site({ nodes: ONE });
  const [{ vmid }] = await site.apply({ a: STATIC });
  site.sim.jamHotplug(vmid);
  const ejects = () => site.writes().filter(({ method, params }) => method === 'PUT' && params.scsi30);
  // The second try meets a config that shows the eject as done.
  for (const tries of [1, 2]) {
    await site.handle('a').signal('ejectSeed');
    await eventually(async () => [ejects().length, (await site.record('a')).due.ejectAt > 0]).toEqual([tries, true]);
  }
  expect((await site.status('a')).warnings).toEqual([expect.stringContaining('hotplug problem')]);
  expect(site.files().map(({ content }) => content)).toContain('iso');
  site.sim.jamHotplug(vmid, false);
  await site.handle('a').signal('ejectSeed');
  await eventually(() => site.files().map(({ content }) => content)).toEqual(['images']);
});

test.concurrent(
  'orphans reads a storage only on the hosts that it is limited to',
  async ({ expect, onTestFinished }) => {
    const site = await lab.site({
      storages: [
        { name: 'local', content: ['iso', 'import'] },
        { name: 'ssd', content: ['iso', 'images'], nodes: ['pve2'] },
      ],
    });
    const session = new Session({ env: lab.env });
    onTestFinished(() => session.close());
    const look = () => orphans(session, { files: [{ name: 'lab.yaml', text: site.manifest({}) }] });
    expect(await look()).toEqual({ items: [], unchecked: [] });
    site.sim.setStorage('ssd', { enabled: false });
    expect((await look()).unchecked.join()).toContain('is disabled');
  },
);

auditLab(lab);
