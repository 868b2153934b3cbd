import { describe, expect, test } from 'vitest';
import { IMAGE, rawCluster } from '../../support/raw-proxmox.ts';

const CREATE = 'POST /nodes/pve1/qemu';
const match = { method: 'POST', route: '/nodes/{node}/qemu' };
const vm = { vmid: 100, scsi0: `local-lvm:0,import-from=${IMAGE}` };
const disks = (sim) => sim.state().volumes.filter((volume) => volume.vmid);

describe('injected faults', () => {
  test('a refusal hits only the requests that it names, and they do not run', async () => {
    const { sim, api } = await rawCluster();
    const rule = { match: { ...match, params: { name: 'a' }, nth: 2 }, times: 2 };
    const fault = sim.inject({ ...rule, fault: { kind: 'refuse', message: 'no' } });
    for (const [index, name] of [...'ababaa'].entries()) await api.call(CREATE, { vmid: 100 + index, name });
    expect(sim.state().guests.map(({ vmid }) => vmid)).toEqual([100, 101, 103, 105]);
    expect(fault.fired).toBe(2);
    expect(sim.requests[2]).toMatchObject({
      ...match,
      params: { vmid: '102' },
      status: 500,
      fault: 'refuse',
      user: sim.tokenId,
    });
  });

  test('after a lost reply the task is in the list only with source=all', async () => {
    const { sim, api } = await rawCluster({ seconds: { import: 600 } });
    const fault = sim.inject({ match, fault: { kind: 'loseReply' } });
    await expect(api.call(CREATE, vm)).rejects.toMatchObject({ code: 'ECONNRESET' });
    expect(fault.fired).toBe(1);
    expect(await api.get('/nodes/pve1/tasks')).toEqual([]);
    expect(await api.get('/nodes/pve1/tasks', { source: 'all', typefilter: 'qmcreate', vmid: 100 })).toMatchObject([
      { status: 'RUNNING', user: sim.tokenId, upid: sim.requests[0].upid },
    ]);
  });

  test('a late request runs when it is released, after its sender has given up', async () => {
    const { sim, api } = await rawCluster();
    const late = sim.inject({ match, fault: { kind: 'landLate', reply: 596 } });
    expect((await api.call(CREATE, vm)).status).toBe(596);
    expect(sim.state().guests).toEqual([]);
    await late.release();
    expect(sim.state().guests).toMatchObject([{ vmid: 100 }]);
  });

  test.each([
    [{ kind: 'taskFails', message: 'disk on fire' }, 'disk on fire', [], 0],
    [{ kind: 'taskDies' }, 'unexpected status', ['create'], 1],
    [{ kind: 'taskWarns' }, 'WARNINGS: 1', [undefined], 1],
  ])('%j ends a create as %s', async (fault, exitstatus, locks, diskCount) => {
    const { sim, api } = await rawCluster();
    const handle = sim.inject({ match, fault });
    expect(await api.exit(CREATE, vm)).toBe(exitstatus);
    expect(handle.fired).toBe(1);
    expect(sim.state().guests.map(({ config }) => config.lock)).toEqual(locks);
    expect(disks(sim)).toHaveLength(diskCount);
  });

  test('a fault that its task never reached waits for the next task', async () => {
    const { sim, api } = await rawCluster();
    const fault = sim.inject({ match, fault: { kind: 'taskDies' } });
    await api.task(CREATE, { vmid: 100, ide2: 'local:iso/none.iso,media=cdrom' });
    expect(fault.fired).toBe(0);
    expect(await api.exit(CREATE, vm)).toBe('unexpected status');
  });

  test.each([
    ['9.1', 'OK'],
    ['9.2', 'WARNINGS: 1'],
  ])('on %s a destroy that leaks a disk ends %s', async (version, exitstatus) => {
    const { sim, api } = await rawCluster({ version, faults: [{ fault: { kind: 'leaveDisk' } }] });
    await api.task(CREATE, vm);
    const log = expect.stringContaining("Could not remove disk 'local-lvm:vm-100-disk-0', check manually");
    expect(await api.task('DELETE /nodes/pve1/qemu/100')).toMatchObject({ exitstatus, log });
    expect(sim.state().guests).toEqual([]);
    expect(disks(sim)).toHaveLength(1);
  });
});

describe('the outside world', () => {
  const listed = (api) => api.get('/cluster/resources', { type: 'vm' });

  test('an offline host gives 595, and its guests look well until their sample expires', async () => {
    const { sim, api } = await rawCluster({ guests: [{ vmid: 100, node: 'pve2', name: 'db' }] });
    sim.setNodeOnline('pve2', false);
    expect(await api.call('GET /nodes/pve2/qemu')).toMatchObject({ status: 595, reason: 'No route to host', text: '' });
    await expect(api.raw('GET', '/version', { url: sim.endpoint('pve2').url })).rejects.toThrow();
    expect((await api.get('/nodes')).map((node) => node.status)).toEqual(['online', 'offline', 'online']);
    expect(await listed(api)).toMatchObject([{ status: 'running', name: 'db' }]);
    sim.setSeconds({ sampleExpiry: 0 });
    expect(await listed(api)).toEqual([{ id: 'qemu/100', vmid: 100, node: 'pve2', type: 'qemu', status: 'unknown' }]);
  });

  test('a crash stops guests and leaves a create locked for good', async () => {
    const { sim, api } = await rawCluster({ guests: [{ vmid: 200 }], seconds: { import: 600 } });
    const upid = await api.data(CREATE, vm);
    await sim.crashNode('pve1');
    sim.setNodeOnline('pve1', true);
    expect((await api.ended(upid)).exitstatus).toBe('unexpected status');
    expect(sim.state().guests.map(({ status }) => status)).toEqual(['stopped', 'stopped']);
    expect(await api.exit('DELETE /nodes/pve1/qemu/100')).toBe('VM is locked (create)');
  });

  test('without quorum reads work, a create is refused at once and an update late', async () => {
    const { sim, api } = await rawCluster({ guests: [{ vmid: 200 }] });
    sim.setQuorum(false);
    expect((await api.get('/cluster/status'))[0]).toMatchObject({ type: 'cluster', quorate: 0 });
    expect((await api.call(CREATE, vm)).reason).toBe('cluster not ready - no quorum?');
    expect((await api.call('PUT /nodes/pve1/qemu/200/config', { name: 'a' })).reason).toMatch(
      /^unable to open file.*denied$/,
    );
  });

  test("a move shows at once, and a reused VMID has its predecessor's name until the next sample", async () => {
    const guests = [{ vmid: 100, name: 'old', config: { scsi0: 'local-lvm:8' } }];
    const { sim, api } = await rawCluster({ guests, seconds: { sample: 3600 } });
    sim.migrateGuest(100, 'pve3');
    expect(await listed(api)).toMatchObject([{ node: 'pve3' }]);
    expect(disks(sim)).toMatchObject([{ node: 'pve3' }]);
    await sim.removeGuest(100);
    expect(disks(sim)).toEqual([]);
    sim.addGuest({ vmid: 100, name: 'new', type: 'lxc' });
    expect(await listed(api)).toMatchObject([{ name: 'old', type: 'lxc' }]);
    expect(await api.get('/nodes/pve1/lxc')).toMatchObject([{ name: 'new' }]);
    expect(await api.get('/nodes/pve1/qemu')).toEqual([]);
  });
});
