import { expect, test } from 'vitest';
import { IMAGE, IMAGE_URL, rawApi, rawCluster } from '../../support/raw-proxmox.ts';

const CREATE = 'POST /nodes/pve1/qemu';

async function withToken(acl, config = {}) {
  const { sim } = await rawCluster(config);
  return { sim, api: rawApi(sim, sim.addToken({ id: 'ci@pve!build', acl })) };
}

test('a token with no rights sees empty lists, but every VMID', async () => {
  const { api } = await withToken({}, { guests: [{ vmid: 100 }] });
  expect(await api.get('/cluster/resources', { type: 'vm' })).toEqual([]);
  expect(await api.get('/nodes/pve1/qemu')).toEqual([]);
  expect(await api.get('/nodes/pve1/storage')).toEqual([]);
  expect(await api.get('/nodes/pve1/network', { type: 'any_bridge' })).toEqual([]);
  expect((await api.get('/nodes'))[0]).not.toHaveProperty('maxmem');
  expect((await api.call('GET /cluster/nextid', { vmid: 100 })).errors).toEqual({ vmid: 'VM 100 already exists' });
});

test('a 403 comes before a 400 and before "does not exist"', async () => {
  const { api } = await withToken({});
  expect(await api.call('GET /nodes/pve1/qemu/555/config', { nonsense: 1 })).toMatchObject({
    status: 403,
    reason: 'Permission check failed (/vms/555, VM.Audit)',
  });
});

test.each([
  [{ '/vms': [] }, 'Permission check failed'],
  [
    { '/vms': ['VM.Allocate', 'VM.Config.Disk', 'VM.Config.Network'] },
    'Permission check failed (/vms/100, VM.Config.CPU)',
  ],
  [{ '/storage/local-lvm': [] }, 'Permission check failed (/storage/local-lvm, Datastore.AllocateSpace)'],
  [{ '/storage/local': [] }, 'Permission check failed (/storage/local, Datastore.AllocateSpace|Datastore.Audit)'],
  [{ '/sdn': [] }, 'Permission check failed (/sdn/zones/localnetwork/vmbr0/7, SDN.Use)'],
])('a create with everything but %j is refused', async (less, reason) => {
  const { api } = await withToken({ '/': ['*'], ...less });
  const params = { vmid: 100, cores: 2, scsi0: `local-lvm:0,import-from=${IMAGE}`, net0: 'virtio,bridge=vmbr0,tag=7' };
  expect(await api.call(CREATE, params)).toMatchObject({ status: 403, reason });
});

test('files need rights of their own to be fetched, uploaded and deleted', async () => {
  const { sim, api } = await withToken({ '/storage': ['Datastore.AllocateTemplate'] });
  const download = { url: IMAGE_URL, content: 'import', filename: 'a.qcow2' };
  expect((await api.call('POST /nodes/pve1/storage/local/download-url', download)).reason).toBe(
    'Permission check failed',
  );
  expect((await api.call(`DELETE /nodes/pve1/storage/local/content/${IMAGE}`)).reason).toContain('Datastore.Allocate)');
  sim.setAcl('ci@pve!build', {});
  expect(await api.upload('pve1', 'a.iso', 'x')).toMatchObject({ status: 403, text: '' });
});

test('a separated token has only what its user has too', async () => {
  const users = [{ id: 'ci@pve', acl: { '/vms': ['VM.Audit', 'VM.Clone'] } }];
  const { api } = await withToken({ '/vms': ['VM.Audit', 'VM.Allocate'] }, { users });
  expect(await api.get('/access/permissions', { path: '/vms/100' })).toEqual({ '/vms/100': { 'VM.Audit': 1 } });
});

test('rights on a pool reach a VM only while it is a member', async () => {
  const { sim, api } = await withToken({ '/pool/k8s': ['*'] }, { pools: ['k8s'] });
  const readConfig = async () => (await api.call('GET /nodes/pve1/qemu/100/config')).status;
  const hold = sim.inject({ fault: { kind: 'taskHeld' } });
  const upid = await api.data(CREATE, { vmid: 100, pool: 'k8s', name: 'a', tags: 'x' });
  expect(await readConfig()).toBe(403);
  await hold.release();
  await api.ended(upid);
  expect(await readConfig()).toBe(200);
  expect(await api.exit('DELETE /nodes/pve1/qemu/100')).toBe('OK');
  expect(await readConfig()).toBe(403);
});

test('from 9.2 rights on a pool are not enough to create with tags', async () => {
  const { api } = await withToken({ '/pool/k8s': ['*'] }, { version: '9.2', pools: ['k8s'] });
  expect(await api.exit(CREATE, { vmid: 100, pool: 'k8s', tags: 'x' })).toBe(
    'unable to create VM 100 - 403 Permission check failed (/vms/100, VM.Config.Options)',
  );
});

test('a registered tag needs Sys.Modify', async () => {
  const { api } = await withToken({ '/vms': ['*'] }, { guests: [{ vmid: 100 }], registeredTags: ['backup'] });
  expect((await api.call('PUT /nodes/pve1/qemu/100/config', { tags: 'backup' })).reason).toBe(
    "Permission check failed (/, Sys.Modify for modifying tag 'backup')",
  );
});

test.each([
  ['8.4', 'VM.Monitor', 'VM.GuestAgent.Audit'],
  ['9.1', 'VM.GuestAgent.Audit', 'VM.Monitor'],
])('on %s the agent takes %s, and %s does not exist', async (version, known, unknown) => {
  const { sim, api } = await withToken({ '/vms': [known] }, { version, guests: [{ vmid: 100, config: { agent: 1 } }] });
  expect((await api.call('GET /nodes/pve1/qemu/100/agent/network-get-interfaces')).status).toBe(200);
  expect(() => sim.addToken({ id: 'x@pve!yz', acl: { '/': [unknown] } })).toThrow(`has no privilege '${unknown}'`);
});

test("a token reads its own tasks and not another's, and stops working once revoked", async () => {
  const { sim, api } = await withToken({ '/vms': ['*'] });
  const others = await rawApi(sim).task(CREATE, { vmid: 100 });
  const own = await api.task(CREATE, { vmid: 101 });
  expect((await api.get('/nodes/pve1/tasks')).map((task) => task.upid)).toEqual([own.upid]);
  expect(await api.get('/cluster/tasks')).toEqual([]);
  await expect(api.ended(others.upid)).rejects.toThrow('/nodes/pve1, Sys.Audit');
  sim.revokeToken('ci@pve!build');
  expect((await api.call('GET /version')).status).toBe(401);
});
