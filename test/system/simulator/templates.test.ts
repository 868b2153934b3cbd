import { describe, expect, test } from 'vitest';
import { rawApi, rawCluster } from '../../support/raw-proxmox.ts';

const VM = '/nodes/pve1/qemu/100';
const storages = [
  { name: 'local', content: ['iso', 'import', 'images'] },
  { name: 'local-lvm', type: 'lvmthin' },
  { name: 'thick', type: 'lvm' },
  { name: 'tank', type: 'zfspool' },
  { name: 'ceph', type: 'rbd' },
];
const vmRights = [
  'Allocate',
  'Audit',
  'Clone',
  'PowerMgmt',
  ...['CDROM', 'Disk', 'Memory', 'Network', 'Options'].map((name) => `Config.${name}`),
];
const acl = {
  '/vms': vmRights.map((name) => `VM.${name}`),
  '/storage': ['Datastore.AllocateSpace', 'Datastore.Audit'],
  '/sdn/zones/localnetwork/vmbr0': ['SDN.Use'],
};

/** VM 100, and the API as a token with few rights sees it. */
async function withGuest(guest, config = {}) {
  const { sim, api: admin } = await rawCluster({
    storages,
    guests: [{ vmid: 100, status: 'stopped', ...guest }],
    ...config,
  });
  return { sim, admin, api: rawApi(sim, sim.addToken({ id: 'ann@pve!cli', acl })) };
}

test('a conversion that times out on the storage lock keeps its flag, and naming the disk finishes it', async () => {
  const { sim, api } = await withGuest({ config: { scsi0: 'ceph:8' } }, { seconds: { lockWait: 0.05 } });
  const hold = sim.holdStorageLock('ceph');
  expect(await api.exit(`POST ${VM}/template`)).toBe("cfs-lock 'storage-ceph' error: got lock request timeout");
  hold.release();
  expect((await api.call(`POST ${VM}/template`)).reason).toBe("you can't convert a template to a template");
  expect(await api.get(`${VM}/feature`, { feature: 'clone' })).toMatchObject({ hasFeature: 0 });
  for (let round = 0; round < 2; round++) expect(await api.exit(`POST ${VM}/template`, { disk: 'scsi0' })).toBe('OK');
  expect(await api.get(`${VM}/feature`, { feature: 'clone' })).toEqual({
    hasFeature: 1,
    nodes: ['pve1', 'pve2', 'pve3'],
  });
});

test('a template that has not been sampled is listed with neither name nor flag', async () => {
  const { sim, api } = await rawCluster({ seconds: { sample: 600 } });
  sim.addGuest({ vmid: 100, name: 'gold', template: true });
  expect(await api.get('/cluster/resources', { type: 'vm' })).toEqual([
    { id: 'qemu/100', vmid: 100, node: 'pve1', type: 'qemu', status: 'unknown' },
  ]);
});

describe("people's templates", () => {
  test.each([
    [
      'a disk that cannot be linked',
      { scsi1: 'thick:8' },
      "Linked clone feature is not supported for 'thick:vm-100-disk-0' (scsi1)",
    ],
    ['a forbidden bridge', { net1: 'virtio,bridge=vmbr9' }, '(/sdn/zones/localnetwork/vmbr9, SDN.Use)'],
    ["the host's CD drive", { ide2: 'cdrom,media=cdrom' }, '(/, Sys.Console)'],
    ["a host's disk", { scsi1: '/dev/sdb' }, "unable to parse volume ID '/dev/sdb'"],
    ["a host's USB port", { usb0: 'host=1-2' }, "only root can set 'usb0' config for real devices"],
    ['a mapped device', { hostpci0: 'mapping=gpu' }, '(/mapping/pci/gpu, Mapping.Use)'],
  ])('one with %s is not cloned', async (_name, config, words) => {
    const { api } = await withGuest({ template: true, config: { scsi0: 'ceph:8', ...config } });
    expect((await api.call(`POST ${VM}/clone`, { newid: 101 })).reason).toContain(words);
  });

  test('a balloon above the new memory is in the way even of a request that deletes it', async () => {
    const { api } = await withGuest({ memoryMiB: 4096, config: { balloon: 2048 } });
    expect((await api.call(`PUT ${VM}/config`, { memory: 1024, delete: 'balloon' })).reason).toContain(
      'balloon value too large',
    );
    expect((await api.call(`PUT ${VM}/config`, { memory: 1024, balloon: 0 })).status).toBe(200);
  });

  test.each([
    ['a NIC on a forbidden bridge', { net1: 'virtio,bridge=vmbr9' }, { delete: 'net1' }, 'vmbr9, SDN.Use'],
    ['a cloud-init drive', { ide2: 'ceph:vm-100-cloudinit,media=cdrom' }, { delete: 'ide2' }, 'VM.Config.Cloudinit'],
    ['no such boot device', {}, { boot: 'order=scsi5' }, "invalid bootorder: device 'scsi5'"],
  ])('an update fails in its task on %s', async (_name, config, params, words) => {
    const { api } = await withGuest({ config });
    expect(await api.exit(`POST ${VM}/config`, params)).toContain(words);
  });

  test.each([
    [{ vcpus: 4 }, 'maxcpus (1) < smp_cpus (4)'],
    [{ hotplug: 'memory' }, 'NUMA needs to be enabled for memory hotplug'],
    [{ hotplug: 'memory', numa: 1, memory: 1100 }, 'memory size (1100) must be aligned to 512'],
    [{ numa: 1, numa0: 'cpus=0,memory=4096' }, 'total memory for NUMA nodes'],
  ])('a start fails with %j', async (config, words) => {
    const { api } = await withGuest({ config });
    expect((await api.task(`POST ${VM}/status/start`)).log).toContain(words);
  });

  test('a low vcpus silently limits the VM', async () => {
    const { api } = await withGuest({ cpus: 8, status: 'running', config: { vcpus: 2 } });
    expect(await api.get(`${VM}/status/current`)).toMatchObject({ cpus: 2 });
  });
});

describe("from a shared template to another host's local storage", () => {
  const template = { template: true, config: { scsi0: 'ceph:8' } };

  test('neither a clone nor an import goes there directly', async () => {
    const { api } = await withGuest(template);
    const clone = { newid: 101, target: 'pve2', full: 1, storage: 'local-lvm' };
    expect((await api.call(`POST ${VM}/clone`, clone)).reason).toBe("can't clone to non-shared storage 'local-lvm'");
    const create = { vmid: 101, scsi0: 'local-lvm:0,import-from=ceph:base-100-disk-0' };
    expect(await api.exit('POST /nodes/pve2/qemu', create)).toContain('owner VM 100 not on local node');
    expect(await api.exit('POST /nodes/pve1/qemu', create)).toBe('OK');
  });

  test('a linked clone on that host can move its disk', async () => {
    const { sim, api } = await withGuest(template);
    await api.task(`POST ${VM}/clone`, { newid: 101, target: 'pve2' });
    const move = ['POST /nodes/pve2/qemu/101/move_disk', { disk: 'scsi0', storage: 'local-lvm', delete: 1 }];
    expect(await api.task(...move)).toMatchObject({ type: 'qmmove', exitstatus: 'OK' });
    expect(sim.state().volumes.filter(({ vmid }) => vmid === 101)).toMatchObject([
      { node: 'pve2', volid: 'local-lvm:vm-101-disk-0' },
    ]);
    expect((await api.call(...move)).reason).toBe("you can't move to the same storage with same format");
  });

  test.each([
    ['local-lvm:8', 'thick', 'thick:vm-100-disk-0', 'finished successfully'],
    ['ceph:8', 'thick', 'ceph:vm-100-disk-0', 'finished successfully'],
    [
      'local-lvm:8',
      'local-lvm:tank',
      'local-lvm:vm-100-disk-0',
      "cannot migrate from storage type 'lvmthin' to 'zfspool'",
    ],
    ['local:8,format=qcow2', 'local-lvm', 'local:100/', "unsupported format 'qcow2' for storage type lvmthin"],
  ])('an offline migration of %s with targetstorage %s leaves %s', async (scsi0, targetstorage, disk, line) => {
    const { sim, api, admin } = await withGuest({ config: { scsi0 } });
    const migrate = [`POST ${VM}/migrate`, { target: 'pve2', targetstorage }];
    expect((await api.call(...migrate)).reason).toContain('VM.Migrate');
    expect((await admin.task(...migrate)).log).toContain(line);
    expect(sim.state().guests[0].config.scsi0).toContain(disk);
  });
});
