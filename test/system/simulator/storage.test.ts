import { describe, expect, test } from 'vitest';
import { IMAGE, IMAGE_URL, rawCluster } from '../../support/raw-proxmox.ts';

const LOCAL = '/nodes/pve1/storage/local';
const GiB = 2 ** 30;
const volids = (sim) => sim.state().volumes.map(({ volid }) => volid);

describe('downloads', () => {
  const DOWNLOAD = `POST ${LOCAL}/download-url`;
  const plain = { url: IMAGE_URL, content: 'import', filename: 'noble.qcow2' };
  const checked = (checksum) => ({ ...plain, checksum, 'checksum-algorithm': 'sha256' });

  test('a file that is there is kept, and is a success only with the same checksum', async () => {
    const { api } = await rawCluster({ volumes: [] });
    expect(await api.exit(DOWNLOAD, checked('aa'))).toBe('OK');
    expect((await api.task(DOWNLOAD, checked('AA'))).log).toContain('OK, got correct file already');
    expect(await api.exit(DOWNLOAD, checked('bb'))).toBe("checksum mismatch: got 'aa' != expect 'bb', aborting");
    expect(await api.exit(DOWNLOAD, plain)).toBe("refusing to override existing file '/var/lib/vz/import/noble.qcow2'");
  });

  test.each([
    [{ checksum: 'bb' }, {}, "checksum mismatch: got 'bb' != expect 'aa'"],
    [{ httpError: 404 }, {}, 'download failed: exit code 8'],
    [{ format: 'raw' }, {}, expect.stringMatching(/^failed to verify file: .* not in qcow2 format$/)],
    [{}, { compression: 'gz' }, 'decompression not supported for import'],
  ])('a URL with %j, asked for with %j, leaves no file', async (remote, params, exitstatus) => {
    const { sim, api } = await rawCluster({ volumes: [] });
    sim.setUrl(IMAGE_URL, remote);
    expect(await api.exit(DOWNLOAD, { ...checked('aa'), ...params })).toEqual(exitstatus);
    expect(volids(sim)).toEqual([]);
  });

  test('the name is normalised, and its extension must be that of a disk', async () => {
    const { sim, api } = await rawCluster({ volumes: [] });
    expect((await api.task(DOWNLOAD, { ...plain, filename: 'x/a b+c.raw' })).id).toBe('a_b_c.raw');
    expect(volids(sim)).toEqual(['local:import/a_b_c.raw']);
    expect((await api.call(DOWNLOAD, { ...plain, filename: 'a.img' })).errors).toEqual({
      filename: 'invalid filename or wrong extension',
    });
    expect((await api.call('POST /nodes/pve1/storage/local-lvm/download-url', plain)).reason).toContain(
      'not a file based',
    );
  });
});

describe('uploads', () => {
  test('the task belongs to the node that was called, and the file to the node in the path', async () => {
    const { sim, api } = await rawCluster({ volumes: [] });
    const upid = (await api.upload('pve2', 'a.iso', 'seed')).data;
    expect(await api.ended(upid)).toMatchObject({ node: 'pve1', type: 'imgcopy', id: '', exitstatus: 'OK' });
    expect(sim.state().volumes).toMatchObject([{ node: 'pve2', volid: 'local:iso/a.iso' }]);
    expect((await api.call(`GET /nodes/pve2/tasks/${upid}/status`)).errors).toEqual({ upid: 'no such task' });
  });

  test('a file is listed while partial, and a failed copy deletes the old one', async () => {
    const { sim, api } = await rawCluster({ volumes: [{ volid: 'local:iso/a.iso', data: 'old' }] });
    const hold = sim.inject({ fault: { kind: 'taskHeld' } });
    const upid = (await api.upload('pve1', 'a.iso', '12345678')).data;
    await expect.poll(() => hold.fired).toBe(1);
    expect(await api.get(`${LOCAL}/content`, { content: 'iso' })).toMatchObject([{ size: 4 }]);
    await api.data(`DELETE /nodes/pve1/tasks/${upid}`);
    expect((await api.ended(upid)).exitstatus).toBe('import failed: received interrupt');
    expect(volids(sim)).toEqual([]);
  });
});

test('deleting a volume can be repeated, with its slash encoded or not', async () => {
  const { sim, api } = await rawCluster();
  expect(await api.data(`DELETE ${LOCAL}/content/${IMAGE}`, { delay: 30 })).toBeNull();
  expect(volids(sim)).toEqual([]);
  const again = await api.task(`DELETE ${LOCAL}/content/${encodeURIComponent(IMAGE)}`);
  expect(again).toMatchObject({ exitstatus: 'OK', log: expect.stringContaining('does not exist') });
  expect((await api.call(`GET ${LOCAL}/content/${IMAGE}`)).reason).toBe(
    `volume_size_info on '${IMAGE}' failed - no format`,
  );
});

test('a storage can be disabled, elsewhere or offline', async () => {
  const storages = [
    { name: 'off', enabled: false },
    { name: 'far', nodes: ['pve2'] },
    { name: 'nas', type: 'nfs' },
  ];
  const { sim, api } = await rawCluster({ storages, volumes: [] });
  sim.setStorage('nas', { inactiveOn: ['pve1'] });
  const refusal = async (name) => (await api.call(`GET /nodes/pve1/storage/${name}/content`)).reason;
  expect(await Promise.all(['off', 'far', 'nas'].map(refusal))).toEqual([
    "storage 'off' is disabled",
    "storage 'far' is not available on node 'pve1'",
    "storage 'nas' is not online",
  ]);
  expect(await api.get('/nodes/pve1/storage')).toMatchObject([
    { storage: 'off', enabled: 0, active: 0 },
    { storage: 'far', enabled: 0, active: 0 },
    { storage: 'nas', enabled: 1, active: 0, shared: 1, avail: 0 },
  ]);
});

test.each([
  ['lvm', 2 * GiB],
  ['lvmthin', 10 * GiB],
])('a blank 8 GiB disk on 10 GiB of %s leaves %i bytes', async (type, avail) => {
  const { api } = await rawCluster({ storages: [{ name: 'disks', type, sizeGiB: 10 }], volumes: [] });
  await api.task('POST /nodes/pve1/qemu', { vmid: 100, scsi0: 'disks:8' });
  expect(await api.get('/nodes/pve1/storage/disks/status')).toMatchObject({ avail });
});

test('copies beyond `parallel` share the bandwidth, and beyond `maxAllocations` time out', async () => {
  const storages = [{ name: 'local', content: ['import', 'images'], parallel: 1 }];
  const { sim, api } = await rawCluster({ storages, seconds: { import: 0.1 } });
  const create = (vmid) => api.exit('POST /nodes/pve1/qemu', { vmid, scsi0: `local:0,import-from=${IMAGE}` });
  const started = performance.now();
  expect(await Promise.all([100, 101, 102].map(create))).toEqual(['OK', 'OK', 'OK']);
  expect(performance.now() - started).toBeGreaterThan(290);
  expect(volids(sim)).toContain('local:100/vm-100-disk-0.qcow2');

  sim.setStorage('local', { maxAllocations: 1 });
  const hold = sim.inject({ fault: { kind: 'taskHeld' } });
  const first = create(103);
  await expect.poll(() => hold.fired).toBe(1);
  expect(await create(104)).toContain("can't lock file '/var/lock/pve-manager/pve-storage-local' - got timeout");
  await hold.release();
  expect(await first).toBe('OK');
});
