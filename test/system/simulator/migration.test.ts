import { describe, expect, test } from 'vitest';
import { rawCluster } from '../../support/raw-proxmox.ts';

const VM = '/nodes/pve1/qemu/100';
const storages = [
  { name: 'local', content: ['iso', 'import', 'images'] },
  { name: 'thin', type: 'lvmthin' },
  { name: 'zfs', type: 'zfspool' },
  { name: 'ceph', type: 'rbd' },
];
const withVm = (guest, config = {}) => rawCluster({ storages, guests: [{ vmid: 100, ...guest }], ...config });
const migrate = (api, params = {}) =>
  api.task(`POST ${VM}/migrate`, { target: 'pve2', online: 1, 'with-local-disks': 1, ...params });
const disks = (sim) => sim.state().volumes.flatMap(({ node, volid, vmid }) => (vmid ? `${node} ${volid}` : []));

describe('a migration', () => {
  test.for([
    ['a running disk goes from ZFS to LVM', { scsi0: 'zfs:1' }, 'running', false, 'finished successfully'],
    ['a stopped one does not', { scsi0: 'zfs:1' }, 'stopped', false, "from storage type 'zfspool' to 'lvmthin'"],
    ['nor does TPM state', { tpmstate0: 'zfs:1' }, 'running', false, "from storage type 'zfspool' to 'lvmthin'"],
    ['nor an unused disk', { unused0: 'zfs:1' }, 'running', false, "from storage type 'zfspool' to 'lvmthin'"],
    ['nor a stopped qcow2', { scsi0: 'local:1,format=qcow2' }, 'stopped', false, "unsupported format 'qcow2'"],
    ['a local snapshot holds a running VM', { scsi0: 'zfs:1' }, 'running', true, 'non-replicated snapshot exists'],
    ['and a stopped one on LVM', { scsi0: 'thin:1' }, 'stopped', true, 'non-migratable snapshot exists'],
    ['a shared one holds none', { scsi0: 'ceph:1' }, 'running', true, 'finished successfully'],
    ['a device of the host holds a stopped VM', { usb0: 'host=1-2' }, 'stopped', false, 'local devices: usb0'],
  ] as const)('%s', async ([, config, status, hasSnapshot, said]) => {
    const { sim, api } = await withVm({ config, status });
    if (hasSnapshot) sim.snapshotGuest(100, 'before');
    expect((await migrate(api, { targetstorage: 'thin' })).log).toContain(said);
  });

  test('is refused for an ISO that only a snapshot names, until that is deleted', async () => {
    const { sim, api } = await withVm({ config: { scsi0: 'ceph:1', ide2: 'local:iso/a.iso,media=cdrom' } });
    expect(await api.exit(`POST ${VM}/snapshot`, { snapname: 'before' })).toBe('OK');
    sim.setGuestConfig(100, { ide2: 'none,media=cdrom' });
    expect((await api.get(`${VM}/snapshot`)).map(({ name }) => name)).toEqual(['before', 'current']);
    expect(await api.get(`${VM}/migrate`)).toMatchObject({
      not_allowed_nodes: { pve2: {}, pve3: {} },
      local_disks: [{ volid: 'local:iso/a.iso', is_attached: 0, referenced_in_snapshot: { before: 1 } }],
    });
    expect((await migrate(api)).log).toContain('local cdrom image');
    expect(await api.exit(`DELETE ${VM}/snapshot/before`)).toBe('OK');
    expect((await migrate(api)).exitstatus).toBe('OK');
  });
});

test("a snapshot keeps its disk from being freed, and its memory goes with the VM's destroy", async () => {
  const { sim, api } = await withVm({ config: { scsi0: 'zfs:1' } });
  sim.snapshotGuest(100, 'before', { withMemory: true });
  await sim.stopGuest(100);
  await api.exit(`POST ${VM}/config`, { delete: 'scsi0' });
  expect(await api.exit(`POST ${VM}/config`, { delete: 'unused0' })).toContain('still in use (snapshot?)');
  expect(disks(sim)).toEqual(['pve1 zfs:vm-100-disk-0', 'pve1 zfs:vm-100-state-before']);
  await api.exit(`DELETE ${VM}`);
  expect(disks(sim)).toEqual([]);
});

describe('a replicated VM', () => {
  async function replicated(status) {
    const { sim, api } = await withVm({ config: { scsi0: 'zfs:1' }, status });
    await api.data('POST /cluster/replication', { id: '100-0', type: 'local', target: 'pve3' });
    return { sim, api };
  }

  test("moves live only to its job's target, which turns the job around", async () => {
    const { sim, api } = await replicated('running');
    sim.snapshotGuest(100, 'before');
    await expect(migrate(api)).rejects.toThrow('not a replication target');
    expect((await migrate(api, { target: 'pve3' })).exitstatus).toBe('OK');
    expect(await api.get('/cluster/replication')).toMatchObject([{ guest: 100, source: 'pve3', target: 'pve1' }]);
    expect(disks(sim)).toEqual(['pve1 zfs:vm-100-disk-0', 'pve3 zfs:vm-100-disk-0']);
  });

  test('leaves its replica behind when it is purged', async () => {
    const { sim, api } = await replicated('stopped');
    await expect(api.exit(`DELETE ${VM}`)).rejects.toThrow("There is a replication job '100-0'");
    await api.exit(`DELETE ${VM}`, { purge: 1 });
    expect(disks(sim)).toEqual(['pve3 zfs:vm-100-disk-0']);
  });

  test('loses its replica with its job', async () => {
    const { sim, api } = await replicated('stopped');
    await api.data('DELETE /cluster/replication/100-0');
    await expect.poll(() => api.get('/cluster/replication')).toEqual([]);
    expect(disks(sim)).toEqual(['pve1 zfs:vm-100-disk-0']);
  });
});

describe('HA', () => {
  const migrations = (sim) => sim.state().tasks.filter(({ type, exitstatus }) => type === 'qmigrate' && exitstatus);

  test.for([
    ['9.1', { haRules: [{ rule: 'home', resources: [100], nodes: 'pve1' }] }, {}],
    ['8.4', { haGroups: [{ group: 'home', nodes: 'pve1:2,pve2:1' }] }, { group: 'home' }],
  ] as const)('of %s takes a VM back to the host that it prefers', async ([version, rules, options]) => {
    const { sim, api } = await withVm({ ha: 'started' }, { version, ...rules });
    await api.data('PUT /cluster/ha/resources/vm:100', options);
    await migrate(api);
    await expect.poll(() => migrations(sim).map(({ node }) => node)).toEqual(['pve1', 'pve2']);
    expect(sim.state().guests[0].node).toBe('pve1');
  });

  test('keeps two VMs apart, and the pre-check says so', async () => {
    const { sim, api } = await withVm({ ha: 'started' });
    sim.addGuest({ vmid: 101, node: 'pve2', ha: 'started' });
    sim.setHaRules({ haRules: [{ rule: 'apart', resources: [100, 101], affinity: 'negative' }] });
    expect(await api.get(`${VM}/migrate`)).toMatchObject({
      allowed_nodes: ['pve3'],
      not_allowed_nodes: { pve2: { 'blocking-ha-resources': [{ sid: 'vm:101', cause: 'resource-affinity' }] } },
    });
    expect((await migrate(api)).log).toContain("cannot migrate resource 'vm:100' to node 'pve2'");
  });

  test('gives up on a VM that does not start, until it has been disabled', async () => {
    const { sim, api } = await withVm({ status: 'stopped', config: { ide2: 'local:iso/a.iso,media=cdrom' } });
    const state = async () => (await api.get(`${VM}/status/current`)).ha.state;
    sim.setHa(100, 'started');
    await expect.poll(state).toBe('error');
    sim.addVolume({ volid: 'local:iso/a.iso' });
    expect((await api.task(`POST ${VM}/status/start`)).log).toContain('must be disabled and fixed first');
    await api.data('PUT /cluster/ha/resources/vm:100', { state: 'disabled' });
    await expect.poll(state).toBe('disabled');
    await api.exit(`POST ${VM}/status/start`);
    await expect.poll(() => sim.state().guests[0].status).toBe('running');
  });
});
