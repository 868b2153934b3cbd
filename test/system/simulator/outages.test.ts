import { describe, expect, test } from 'vitest';
import { IMAGE, IMAGE_URL, rawApi, rawCluster } from '../../support/raw-proxmox.ts';

const LOCAL = '/nodes/pve1/storage/local';
const VM = '/nodes/pve1/qemu/100';
const guests = [{ vmid: 100, status: 'stopped', config: { scsi0: 'local-lvm:8' } }];
const volids = (sim) => sim.state().volumes.map(({ volid }) => volid);

describe('a storage that cannot be used', () => {
  test.each([
    ['a slow mount', { outage: { kind: 'slow' } }, "directory '/var/lib/vz' does not exist or is unreachable"],
    ['an unmounted folder', { outage: { kind: 'unmounted' } }, 'expected to be a mount point but is not mounted'],
    [
      'a pool that is not imported',
      { outage: { kind: 'notImported' } },
      "could not activate storage 'local', zfs error",
    ],
    ['a disabled one', { enabled: false }, "storage 'local' is disabled"],
  ])('%s refuses lists and uploads at once, and deletes and creates in their task', async (_name, change, words) => {
    const { sim, api } = await rawCluster({ storages: [{ name: 'local', content: ['iso', 'import', 'images'] }] });
    sim.setStorage('local', change);
    expect(await api.get('/nodes/pve1/storage')).toMatchObject([{ active: 0, total: 0 }]);
    expect((await api.call(`GET ${LOCAL}/content`)).reason).toContain(words);
    expect((await api.upload('pve1', 'a.iso', 'seed')).reason).toContain(words);
    expect(await api.exit(`DELETE ${LOCAL}/content/${IMAGE}`)).toContain(words);
    expect(await api.exit('POST /nodes/pve1/qemu', { vmid: 100, scsi0: 'local:1' })).toContain(words);
    expect(volids(sim)).toEqual([IMAGE]);
  });

  test('a bare folder passes for an empty storage until it is mounted again', async () => {
    const { sim, api } = await rawCluster();
    sim.setStorage('local', { outage: { kind: 'bareFolder', nodes: ['pve1'] } });
    expect(await api.get(`${LOCAL}/content`)).toEqual([]);
    expect(await api.exit(`DELETE ${LOCAL}/content/${IMAGE}`)).toBe('OK');
    sim.setStorage('local', { outage: null });
    expect(await api.get(`${LOCAL}/content`)).toMatchObject([{ volid: IMAGE }]);
  });

  test('an unmounted one makes an image seem missing, and swallows an upload through another host', async () => {
    const { sim, api } = await rawCluster();
    sim.setStorage('local', { outage: { kind: 'unmounted' } });
    expect(await api.exit('POST /nodes/pve1/qemu', { vmid: 100, scsi0: `local-lvm:0,import-from=${IMAGE}` })).toContain(
      'failed to stat',
    );
    expect((await api.ended((await api.upload('pve2', 'a.iso', 'seed')).data)).exitstatus).toBe('OK');
    expect(volids(sim)).toEqual([IMAGE]);
  });

  test('one that has lost a content type no longer lists those files', async () => {
    const { sim, api } = await rawCluster();
    sim.setStorage('local', { content: ['iso'] });
    expect(await api.get(`${LOCAL}/content`, { content: 'import' })).toEqual([]);
  });

  test.each([
    ['8.4', "storage 'local-lvm' does not exist", 1],
    ['9.2', 'WARNINGS: 1', 0],
  ])(
    'on %s, a destroy with a disk on one that is no longer defined ends with %s',
    async (version, exitstatus, left) => {
      const { sim, api } = await rawCluster({ version, guests });
      sim.setStorage('local-lvm', { defined: false });
      expect(await api.exit(`DELETE ${VM}`)).toBe(exitstatus);
      expect(sim.state().guests).toHaveLength(left);
      expect((await api.call('GET /nodes/pve1/storage/local-lvm/content')).reason).toBe(
        "storage 'local-lvm' does not exist",
      );
    },
  );

  test('it fails a destroy that looks for unreferenced disks, even of a VM that never used it', async () => {
    const { sim, api } = await rawCluster({ guests: [{ vmid: 100, status: 'stopped' }] });
    sim.setStorage('local-lvm', { inactiveOn: ['pve1'] });
    expect(await api.exit(`DELETE ${VM}`, { 'destroy-unreferenced-disks': 1 })).toBe(
      "storage 'local-lvm' is not online",
    );
  });

  test("on 8.4 a disk that is left shows only in the destroy's log, to a token with rights on one pool", async () => {
    const { sim, api: admin } = await rawCluster({ version: '8.4', guests: [{ ...guests[0], pool: 'team' }] });
    const acl = { '/pool/team': ['VM.Allocate', 'VM.Config.Disk'], '/storage': ['Datastore.Audit'] };
    const api = rawApi(sim, sim.addToken({ id: 'ann@pve!cli', acl }));
    const content = '/nodes/pve1/storage/local-lvm/content';
    expect(await api.get(content)).toHaveLength(1);
    sim.setStorage('local-lvm', { outage: { kind: 'notImported' } });
    expect(await api.task(`DELETE ${VM}`)).toMatchObject({
      exitstatus: 'OK',
      log: expect.stringContaining("Could not remove disk 'local-lvm:vm-100-disk-0'"),
    });
    sim.setStorage('local-lvm', { outage: null });
    expect(await api.get(content)).toEqual([]);
    expect(await admin.get(content)).toHaveLength(1);
  });
});

test.each([
  [{}, ['iso', 'disks', 'off', 'far'], ['iso', 'disks']],
  [{ enabled: 1 }, ['iso', 'disks', 'far'], ['iso', 'disks']],
  [{ storage: 'iso' }, ['iso'], ['iso', 'disks']],
  [{ content: 'images' }, ['disks'], ['disks']],
])('a storage list with %j shows %j and waits for %j', async (params, shown, woke) => {
  const storages = [
    { name: 'iso', content: ['iso'] },
    { name: 'disks' },
    { name: 'off', enabled: false },
    { name: 'far', nodes: ['pve2'] },
  ];
  const { sim, api } = await rawCluster({ storages, volumes: [] });
  expect((await api.get('/nodes/pve1/storage', params)).map(({ storage }) => storage)).toEqual(shown);
  expect(sim.requests.at(-1).woke).toEqual(woke);
});

describe('a cause that only the log has', () => {
  test.each([
    [{ httpError: 404 }, 8, 'ERROR 404: Not Found.'],
    [{ unreachable: 'dns' }, 4, "unable to resolve host address 'images.example'"],
  ])('a URL with %j', async (remote, code, line) => {
    const { api } = await rawCluster({ urls: { [IMAGE_URL]: remote } });
    expect(
      await api.task(`POST ${LOCAL}/download-url`, { url: IMAGE_URL, content: 'import', filename: 'a.qcow2' }),
    ).toMatchObject({
      exitstatus: `download failed: exit code ${code}`,
      log: expect.stringContaining(line),
    });
  });

  test.each([
    ['an import', 'POST /nodes/pve1/qemu', { vmid: 101, scsi0: `local-lvm:0,import-from=${IMAGE}` }],
    ['a clone', `POST ${VM}/clone`, { newid: 101, full: 1 }],
  ])('a storage that fills during %s', async (_name, signature, params) => {
    const { sim, api } = await rawCluster({ guests: [{ vmid: 100, template: true }] });
    sim.setStorage('local-lvm', { sizeGiB: 1 });
    const { exitstatus, log } = await api.task(signature, params);
    expect(exitstatus).toMatch(/copy failed: command '.*' failed: exit code 1$/);
    expect(log).toMatch(/^qemu-img: error while writing at byte \d+: No space left on device$/m);
  });
});

describe('formats', () => {
  const storages = [
    { name: 'local', content: ['import'] },
    { name: 'nas', type: 'nfs' },
    { name: 'thin', type: 'lvmthin' },
    { name: 'ceph', type: 'rbd' },
  ];

  test.each([
    ['scsi0', 'nas:1,discard=on', 'nas:100/vm-100-disk-0.raw,discard=on,'],
    ['efidisk0', 'nas:1,format=qcow2', 'nas:100/vm-100-disk-0.qcow2,'],
    ['scsi0', 'ceph:1,format=qcow2', 'ceph:vm-100-disk-0,'],
    ['scsi0', `thin:0,import-from=${IMAGE},format=qcow2`, 'thin:vm-100-disk-0,'],
  ])('%s=%s becomes %s', async (key, asked, made) => {
    const { api } = await rawCluster({ storages });
    await api.task('POST /nodes/pve1/qemu', { vmid: 100, [key]: asked });
    expect((await api.get(`${VM}/config`))[key]).toContain(made);
  });

  test('LVM-thin refuses a blank qcow2 disk, and an EFI disk takes no discard', async () => {
    const { api } = await rawCluster({ storages });
    expect(await api.exit('POST /nodes/pve1/qemu', { vmid: 100, scsi0: 'thin:1,format=qcow2' })).toContain(
      "unsupported format 'qcow2'",
    );
    expect((await api.call('POST /nodes/pve1/qemu', { vmid: 100, efidisk0: 'nas:1,discard=on' })).status).toBe(400);
  });

  test.each([
    ['8.4', undefined],
    ['9.1', [{ raw: 1 }, 'raw']],
  ])('on %s the list gives the formats of LVM-thin as %j', async (version, thin) => {
    const { api } = await rawCluster({ version, storages });
    const list = await api.get('/nodes/pve1/storage', { content: 'images', format: 1 });
    expect(list.slice(0, 2).map(({ format }) => format)).toEqual([[{ qcow2: 1, raw: 1, vmdk: 1 }, 'raw'], thin]);
  });
});
