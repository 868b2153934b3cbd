import { describe, expect, test } from 'vitest';
import { rawApi, rawCluster } from '../../support/raw-proxmox.ts';

const ceph = { name: 'ceph', type: 'rbd' };
const nas = { name: 'nas', type: 'nfs', content: ['iso'] };
const local = { name: 'local', content: ['iso', 'import'] };
const uploads = (sim) => sim.requests.filter(({ route }) => route.endsWith('/upload'));

describe('finding the hosts', () => {
  test('each is at the address and shows the certificate that the cluster reports', async () => {
    const { sim, api } = await rawCluster();
    const addresses = sim.endpoints.map(({ url }) => new URL(url).hostname);
    expect((await api.get('/cluster/status')).slice(1).map(({ ip }) => ip)).toEqual(addresses);
    expect((await api.get('/cluster/config/join')).nodelist).toMatchObject(
      sim.endpoints.map(({ node, fingerprint }, index) => ({
        name: node,
        pve_fp: fingerprint,
        pve_addr: addresses[index],
      })),
    );
    await api.raw('GET', '/nodes/localhost/status', { url: sim.endpoint('pve3').url });
    await api.get('/nodes/pve2/status');
    expect(sim.requests.slice(-2)).toMatchObject([
      { node: 'pve3', servedBy: 'pve3', status: 200 },
      { node: 'pve1', servedBy: 'pve2', status: 200 },
    ]);
  });

  test('with no rights on /, only the certificates and a bridge that may be used tell', async () => {
    const { sim } = await rawCluster();
    const address = new URL(sim.endpoint('pve2').url).hostname;
    const api = rawApi(sim, sim.addToken({ id: 'ann@pve!cli' }));
    for (const path of ['status', 'config/join']) expect((await api.call(`GET /cluster/${path}`)).status).toBe(403);
    expect((await api.get('/nodes/pve2/certificates/info'))[1].san).toContain(address);
    expect(await api.get('/nodes/pve2/network')).toMatchObject([{ iface: 'eno1' }]);
    const user = rawApi(
      sim,
      sim.addToken({ id: 'bob@pve!cli', acl: { '/sdn/zones/localnetwork/vmbr0/7': ['SDN.Use'] } }),
    );
    expect(await user.get('/nodes/pve2/network', { type: 'bridge' })).toMatchObject([{ iface: 'vmbr0', address }]);
  });

  test('one that is joining has no fingerprint, and cannot be reached through another', async () => {
    const { api } = await rawCluster({ nodes: [{ name: 'pve1' }, { name: 'pve2', joining: true }] });
    expect((await api.get('/nodes'))[1]).toMatchObject({ status: 'unknown', ssl_fingerprint: null });
    expect((await api.call('GET /nodes/pve2/status')).status).toBe(596);
  });
});

describe('the daemon', () => {
  test('an upload for another host is cut while SSH runs, and its task finds the file gone', async () => {
    const { sim, api } = await rawCluster({ volumes: [], seconds: { relay: 0.2, uploadCut: 0.05 } });
    await expect(api.upload('pve2', 'a.iso', 'seed')).rejects.toThrow('socket hang up');
    await expect
      .poll(() => sim.state().tasks)
      .toMatchObject([{ exitstatus: expect.stringContaining('failed to stat') }]);
    expect(uploads(sim)).toMatchObject([{ cut: true, status: 200 }]);
    expect(sim.state().volumes).toEqual([]);
  });

  test('three such uploads hold every worker of the host that received them', async () => {
    const { sim, api } = await rawCluster({ seconds: { relay: 600, uploadCut: 0.05, proxyTimeout: 0.1 } });
    await Promise.allSettled([1, 2, 3].map((index) => api.upload('pve2', `${index}.iso`, 'seed')));
    expect((await api.call('GET /nodes/pve1/qemu')).status).toBe(596);
    sim.setSeconds({ proxyTimeout: 30 });
    expect((await api.call('GET /nodes/pve2/qemu')).status).toBe(200);
  });

  test('an upload that is cut while it waits for a worker starts no task', async () => {
    const { sim, api } = await rawCluster({ seconds: { uploadCut: 0.05 } });
    const hold = sim.holdDaemon('pve1');
    await expect(api.upload('pve1', 'a.iso', 'seed')).rejects.toThrow();
    hold.release();
    await expect.poll(() => uploads(sim)[0].error).toMatch(/^temporary file .* does not exist$/);
  });

  test('a crash loses the requests that were waiting for it', async () => {
    const { sim, api } = await rawCluster({ seconds: { proxyTimeout: 0.05 } });
    const hold = sim.holdDaemon('pve2');
    await api.call('POST /nodes/pve2/qemu', { vmid: 100 });
    await sim.crashNode('pve2');
    hold.release();
    sim.bootNode('pve2');
    sim.setSeconds({ proxyTimeout: 30 });
    expect(await api.get('/nodes/pve2/qemu')).toEqual([]);
  });

  test('an upload for the host itself needs no SSH, by its name or as localhost', async () => {
    const { api } = await rawCluster({ seconds: { relay: 600 } });
    for (const node of ['pve1', 'localhost']) {
      expect((await api.ended((await api.upload(node, 'a.iso', 'seed')).data)).exitstatus).toBe('OK');
    }
  });

  test('requests that got a 596 still run once it is free, in order', async () => {
    const { sim, api } = await rawCluster({ seconds: { proxyTimeout: 0.05 } });
    const hold = sim.holdDaemon('pve2');
    for (const name of ['first', 'second']) {
      expect((await api.call('POST /nodes/pve2/qemu', { vmid: 100, name })).status).toBe(596);
    }
    expect(await api.get('/cluster/nextid', { vmid: 100 })).toBe('100');
    hold.release();
    await expect.poll(() => sim.requests.flatMap(({ late }) => late?.status ?? [])).toEqual([200, 500]);
    await expect.poll(() => sim.state().guests).toMatchObject([{ config: { name: 'first' } }]);
  });

  test("a proxy's failure has Proxmox's Server header, and neither type nor length", async () => {
    const { sim, api } = await rawCluster();
    sim.setNodeOnline('pve2', false);
    const { status, headers } = await api.call('GET /nodes/pve2/status');
    expect({ status, server: headers.server }).toEqual({ status: 595, server: 'pve-api-daemon/3.0' });
    expect(Object.keys(headers).sort()).toEqual(['cache-control', 'connection', 'date', 'expires', 'pragma', 'server']);
  });
});

describe('losing a host', () => {
  const cluster = (iso) => ({
    storages: [local, ceph, nas],
    volumes: [{ volid: iso, node: 'pve2' }],
    guests: [{ vmid: 100, node: 'pve2', ha: 'started', config: { scsi0: 'ceph:8', ide2: `${iso},media=cdrom` } }],
    seconds: { fence: 0.05 },
  });

  test('HA restarts its VM elsewhere, and shared files are served by any host', async () => {
    const { sim, api } = await rawCluster(cluster('nas:iso/a.iso'));
    await sim.crashNode('pve2');
    await expect.poll(() => sim.state().guests).toMatchObject([{ node: 'pve1', status: 'running' }]);
    expect(await api.exit('DELETE /nodes/pve3/storage/nas/content/nas:iso/a.iso')).toBe('OK');
  });

  test('a local ISO keeps the recovered VM from starting', async () => {
    const { sim } = await rawCluster(cluster('local:iso/a.iso'));
    await sim.crashNode('pve2');
    await expect
      .poll(() => sim.state().tasks)
      .toMatchObject([{ exitstatus: "volume 'local:iso/a.iso' does not exist" }]);
  });

  test('a removed one is unknown by name, its files are gone and its VMIDs stay taken', async () => {
    const { sim, api } = await rawCluster({ ...cluster('local:iso/a.iso'), seconds: {} });
    await sim.removeNode('pve2');
    expect((await api.get('/nodes')).map(({ node }) => node)).toEqual(['pve1', 'pve3']);
    expect(await api.call('GET /nodes/pve2/qemu')).toMatchObject({
      status: 500,
      reason: expect.stringContaining("hostname lookup 'pve2' failed"),
    });
    expect(await api.get('/cluster/resources', { type: 'vm' })).toMatchObject([{ vmid: 100, node: 'pve2' }]);
    expect(sim.state().volumes).toMatchObject([{ storage: 'ceph' }]);
  });

  test('in maintenance it stays online, and its HA guests leave until that ends', async () => {
    const { sim, api } = await rawCluster(cluster('nas:iso/a.iso'));
    sim.setMaintenance('pve2', true);
    expect((await api.get('/cluster/resources', { type: 'node' }))[1]).toMatchObject({
      status: 'online',
      hastate: 'maintenance',
    });
    await expect.poll(() => sim.state().guests[0].node).toBe('pve1');
    sim.setMaintenance('pve2', false);
    await expect.poll(() => sim.state().guests[0].node).toBe('pve2');
  });
});

test('without KVM a start fails unless the VM does without, and the CPU flags show it', async () => {
  const guests = [
    { vmid: 100, status: 'stopped' },
    { vmid: 101, status: 'stopped', config: { kvm: 0 } },
  ];
  const { api } = await rawCluster({ nodes: [{ name: 'pve1', kvm: false }], guests });
  expect(await api.exit('POST /nodes/pve1/qemu/100/status/start')).toContain(
    'KVM virtualisation configured, but not available.',
  );
  expect(await api.exit('POST /nodes/pve1/qemu/101/status/start')).toBe('OK');
  expect((await api.get('/nodes/pve1/status')).cpuinfo.hvm).toBe('');
});
