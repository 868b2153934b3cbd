import { describe, expect, test } from 'vitest';
import { rawApi, rawCluster } from '../../support/raw-proxmox.ts';

const VM = '/nodes/pve1/qemu/100';
const acl = { '/vms': ['VM.Allocate', 'VM.Audit', 'VM.PowerMgmt', 'VM.Config.Options', 'VM.Config.Network'] };

async function asUser(config, rights = {}) {
  const { sim, api: admin } = await rawCluster({
    guests: [{ vmid: 100, status: 'stopped', config: { tags: 'old' } }],
    ...config,
  });
  return { sim, admin, api: rawApi(sim, sim.addToken({ id: 'ann@pve!cli', acl: { ...acl, ...rights } })) };
}

describe('tags', () => {
  test.each([
    ['free', ['listed', 'old'], 200],
    ['existing', ['listed', 'old'], 403],
    ['list', ['listed'], 403],
    ['none', [], 403],
  ])('under the policy %s a user is told only of %j, and a new tag gets %i', async (allow, allowed, status) => {
    const { api, admin } = await asUser({ userTagAccess: { allow, list: ['listed'] }, registeredTags: ['boss'] });
    expect(await api.get('/cluster/options')).toEqual({ 'allowed-tags': allowed });
    expect((await admin.get('/cluster/options'))['user-tag-access']).toMatchObject({ 'user-allow': allow });
    expect((await api.call(`PUT ${VM}/config`, { tags: 'old;new' })).status).toBe(status);
    expect((await api.call(`PUT ${VM}/config`, { tags: 'old;boss' })).reason).toContain("modifying tag 'boss'");
  });

  test.each([
    ['9.1', 'OK'],
    ['9.2', "Sys.Modify for modifying tag 'HASH("],
  ])('on %s a create with a listed tag ends with %s', async (version, words) => {
    const { api } = await asUser({ version, userTagAccess: { allow: 'list', list: ['listed'] } });
    expect(await api.exit('POST /nodes/pve1/qemu', { vmid: 101, tags: 'listed' })).toContain(words);
  });

  test('a refused tag leaves the rest of the update pending, where it looks applied', async () => {
    const { api } = await asUser({ registeredTags: ['boss'] });
    expect(await api.exit(`POST ${VM}/config`, { description: 'mine', tags: 'boss' })).toContain('403');
    expect(await api.get(`${VM}/config`)).toMatchObject({ description: 'mine' });
    expect(await api.get(`${VM}/config`, { current: 1 })).not.toHaveProperty('description');
  });
});

test('a vnet is a bridge on the hosts of its zone, with rights under that zone', async () => {
  const vnets = [
    { name: 'blue', zone: 'lab', nodes: ['pve1'] },
    { name: 'red', zone: 'lab' },
  ];
  const { api } = await asUser({ vnets }, { '/sdn/zones/lab/blue': ['SDN.Use'] });
  expect(await api.get('/nodes/pve1/network', { type: 'any_bridge' })).toMatchObject([{ iface: 'blue', type: 'vnet' }]);
  expect(await api.get('/nodes/pve2/network', { type: 'any_bridge' })).toEqual([]);
  expect((await api.call(`PUT ${VM}/config`, { net0: 'virtio,bridge=red' })).reason).toContain('/sdn/zones/lab/red');
  await api.data(`PUT ${VM}/config`, { net0: 'virtio,bridge=blue' });
  expect(await api.exit(`POST ${VM}/status/start`)).toBe('OK');
});

test('the VMID range ends before its upper bound, and binds only nextid', async () => {
  const { sim, api, admin } = await asUser({});
  sim.setDatacenter({ nextId: { upper: 101 } });
  expect((await api.call('GET /cluster/nextid')).reason).toBe('unable to get any free VMID in range [100, 101]');
  expect(await api.get('/cluster/nextid', { vmid: 101 })).toBe('101');
  expect((await admin.get('/cluster/options'))['next-id']).toEqual({ upper: '101' });
});

test('a live eject that fails stays pending, and a repeat applies it', async () => {
  const inserted = 'local:iso/a.iso,media=cdrom';
  const { sim, api } = await rawCluster({ guests: [{ vmid: 100, config: { ide2: inserted } }] });
  const eject = () => api.call(`PUT ${VM}/config`, { ide2: 'none,media=cdrom' });
  sim.jamHotplug(100);
  expect((await eject()).errors.ide2).toContain('hotplug problem');
  expect((await api.get(`${VM}/config`)).ide2).toBe('none,media=cdrom');
  expect(await api.get(`${VM}/pending`)).toContainEqual({ key: 'ide2', value: inserted, pending: 'none,media=cdrom' });
  sim.jamHotplug(100, false);
  await eject();
  expect((await api.get(`${VM}/config`, { current: 1 })).ide2).toBe('none,media=cdrom');
});
