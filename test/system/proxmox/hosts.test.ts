// How requests reach a cluster's hosts, and what becomes of those that get no answer.
import { describe, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { startReverseProxy } from '../../support/reverse-proxy.ts';
import { ROUTES, several } from '../../support/site.ts';

const lab = labForFile();
const STATIC = { network: { ipConfig: { ip: '192.0.2.10/24' } } };
const phasesOf = (machines) => [...new Set(machines.map(({ phase }) => phase))];
const SHARED = [
  { name: 'nas', type: 'nfs', content: ['iso', 'import'] },
  { name: 'ceph', type: 'rbd' },
];

function useEveryEndpoint(site) {
  const [, ...others] = site.sim.endpoints;
  const fingerprints = site.sim.endpoints.map(({ fingerprint }) => fingerprint);
  site.cluster = { serverRef: { fallbackEndpoints: others.map(({ url }) => url), tls: { fingerprints } } };
}

describe.concurrent('seeds for another host', () => {
  // Three at once would take all the workers, and the fourth would be cut.
  const seconds = { relay: 1.5, uploadCut: 2.9 };
  const uploadsOf = (site) => site.requests(ROUTES.upload).map(({ node, params }) => `${node} for ${params.node}`);

  test('go one at a time through a single endpoint, so that none is cut', async ({ expect }) => {
    const site = await lab.site({ seconds });
    expect(phasesOf(await site.apply(several(5, { node: 'pve2' })))).toEqual(['Running']);
    expect(uploadsOf(site)).toEqual(Array(5).fill('pve1 for pve2'));
  });

  test("go to that host's own endpoint, as does every other call for it", async ({ expect }) => {
    const site = await lab.site({ seconds });
    useEveryEndpoint(site);
    // A first call does not wait for a slow handshake, which is what tells the endpoints apart.
    await site.apply({ first: { node: 'pve2' } });
    const known = site.sim.requests.length;

    expect(phasesOf(await site.apply(several(5, { node: 'pve2' })))).toEqual(['Running']);
    expect(uploadsOf(site).slice(-5)).toEqual(Array(5).fill('pve2 for pve2'));
    expect(
      site.sim.requests.slice(known).filter(({ node, params }) => ![node, 'localhost'].includes(params.node ?? node)),
    ).toEqual([]);
  });

  test("go through another host while that host's endpoint is down", async ({ expect }) => {
    const site = await lab.site();
    useEveryEndpoint(site);
    await site.apply({ a: { node: 'pve2' } });
    await site.sim.endpoint('pve2').down();
    expect(phasesOf(await site.apply({ b: { node: 'pve2' } }))).toEqual(['Running']);
    expect(uploadsOf(site).at(-1)).toBe('pve1 for pve2');
  });

  test('are written to a shared storage by the host that receives them', async ({ expect }) => {
    const site = await lab.site({ seconds, storages: SHARED });
    expect(phasesOf(await site.apply(several(2, { node: 'pve2' })))).toEqual(['Running']);
    expect(uploadsOf(site)).toEqual(Array(2).fill('pve1 for localhost'));
  });

  test('are relayed after all if the receiving host lacks that shared storage', async ({ expect }) => {
    const site = await lab.site({ storages: SHARED.map((storage) => ({ ...storage, nodes: ['pve2', 'pve3'] })) });
    expect(phasesOf(await site.apply({ a: { node: 'pve2' } }))).toEqual(['Running']);
    expect(uploadsOf(site).at(-1)).toBe('pve1 for pve2');
  });

  test("that are cut all the same name the hosts' SSH", async ({ expect }) => {
    const site = await lab.site({ seconds: { relay: 1, uploadCut: 0.2 } });
    await site.apply({ a: { node: 'pve2' } }, { wait: 'none' });
    await site.reaches('a', {
      reason: 'OutcomeUnknown',
      message: expect.stringMatching(/pve1 passes it to pve2 by SSH/),
    });
    site.sim.setSeconds({ uploadCut: 5 });
    await site.reaches('a', { phase: 'Running', attempt: 1 });
  });
});

describe.concurrent('a create that got no answer', () => {
  test("keeps a deletion waiting for as long as the host's daemon is busy", async ({ expect }) => {
    const site = await lab.site({ nodes: [{ name: 'pve1' }], seconds: { proxyTimeout: 2 } });
    let daemon;
    site.before(ROUTES.create, () => (daemon = site.sim.holdDaemon('pve1')));
    await site.apply({ a: STATIC }, { wait: 'none' });
    await site.reaches('a', { reason: 'OutcomeUnknown' });
    await site.handle('a').signal('delete');

    await site.reaches('a', {
      phase: 'Deleting',
      reason: 'ProxmoxBusy',
      message: expect.stringContaining('pvedaemon'),
    });
    daemon.release();
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
    expect(site.requests(ROUTES.destroy)).toHaveLength(1);
  });

  /** The machine is deleted, and its first clone is still on its way. */
  async function outlived() {
    const site = await lab.site({ nodes: [{ name: 'pve1' }], guests: [{ vmid: 9000, template: true }] });
    const late = site.sim.inject({ match: ROUTES.clone, fault: { kind: 'landLate', reply: 596 } });
    const [{ vmid }] = await site.apply({ a: { image: { template: 9000 }, ...STATIC } });
    const [{ config }] = site.vms();
    await site.delete(['a']);
    return { site, late, vmid, config };
  }

  test('keeps its VMID out of use, and its VM is removed when it turns up', async ({ expect }) => {
    const { site, late, vmid } = await outlived();
    expect(await site.apply({ b: STATIC })).toMatchObject([{ vmid: vmid + 1 }]);
    await site.apply({ c: { vmID: vmid } }, { wait: 'none' });
    await site.reaches('c', { reason: 'NoVmidFree', message: expect.stringContaining('kept out of use until') });
    await site.delete(['b', 'c']);

    await late.release();
    await eventually(() => site.requests(ROUTES.destroy).filter(({ params }) => +params.vmid === vmid)).toHaveLength(2);
    await eventually(site.leftovers).toEqual([]);
  });

  test('does not cost a backup that someone restores to that VMID', async ({ expect }) => {
    const { site, vmid, config } = await outlived();
    site.sim.addGuest({ vmid, status: 'stopped', config: { smbios1: config.smbios1, tags: config.tags } });
    const query = `WorkflowId STARTS_WITH 'sweep/file/${site.namespace}/' AND ExecutionStatus = 'Completed'`;
    await eventually(async () => (await lab.temporal.client.workflow.count(query)).count).toBe(1);
    expect(site.vms()).toMatchObject([{ vmid }]);
  });
});

describe.concurrent('a deletion whose host is gone', () => {
  test('removes the shared files of a VM that HA has moved off it', async ({ expect }) => {
    const site = await lab.site({ storages: SHARED });
    const [{ vmid }] = await site.apply({ a: { node: 'pve2', ...STATIC } });
    site.sim.setHa(vmid, 'started');
    await site.sim.crashNode('pve2');
    await site.sim.recoverGuest(vmid, 'pve3');
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test('waits for local files until the host is removed from the cluster', async ({ expect }) => {
    const site = await lab.site();
    await site.apply({ a: { node: 'pve2', ...STATIC } });
    await site.sim.crashNode('pve2');
    await site.handle('a').signal('delete');
    await site.reaches('a', { reason: 'HostOffline', message: expect.stringContaining('pvecm delnode pve2') });
    await site.sim.removeNode('pve2', { keepGuests: false });
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test('names the config that a removed host has left, and ends once that is removed', async ({ expect }) => {
    const site = await lab.site({ storages: [SHARED[0], { name: 'local-lvm', type: 'lvmthin' }] });
    const [{ vmid }] = await site.apply({ a: { node: 'pve2', ...STATIC } });
    await site.sim.removeNode('pve2');
    await site.handle('a').signal('delete');
    await site.reaches('a', { message: expect.stringContaining(`/etc/pve/nodes/pve2/qemu-server/${vmid}.conf`) });
    await site.sim.removeGuest(vmid);
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });
});

describe.concurrent('behind a reverse proxy', () => {
  async function proxied(onTestFinished) {
    const site = await lab.site();
    const proxy = await startReverseProxy(site.sim);
    onTestFinished(proxy.close);
    site.cluster = { serverRef: { endpoint: proxy.url, tls: { fingerprints: [proxy.fingerprint] } } };
    return { site, proxy };
  }

  test('a machine is built and deleted, though the proxy refuses an escaped slash', async (context) => {
    const { site } = await proxied(context.onTestFinished);
    await site.apply({ a: STATIC });
    context.expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test('a create that the proxy passes on and then refuses makes one VM', async (context) => {
    const { site, proxy } = await proxied(context.onTestFinished);
    proxy.intercept = (method, path) =>
      method === 'POST' && path.endsWith('/qemu') ? { status: 403, body: '<h1>Denied</h1>', passOn: true } : undefined;
    context.expect(await site.apply({ a: STATIC })).toMatchObject([{ phase: 'Running', attempt: 1 }]);
    context.expect([site.vms().length, site.requests(ROUTES.create).length]).toEqual([1, 1]);
  });

  test("its redirect is said not to be Proxmox's, and is outwaited", async (context) => {
    const { site, proxy } = await proxied(context.onTestFinished);
    proxy.intercept = () => ({ status: 302, headers: { location: 'https://login.example/?state=private' } });
    await site.apply({ a: STATIC }, { wait: 'none' });
    const message = context.expect.stringMatching(
      /302 Found to https:..login.example., which is not a reply of Proxmox's/,
    );
    await site.reaches('a', { reason: 'ProxmoxUnreachable', message });
    proxy.intercept = () => undefined;
    await site.reaches('a', { phase: 'Running', attempt: 1 });
  });
});

describe.concurrent('the datacenter', () => {
  test('may have a host that is joining, and has no certificate yet', async ({ expect }) => {
    const site = await lab.site({ nodes: [{ name: 'pve1' }, { name: 'pve2', joining: true }] });
    expect(await site.apply({ a: {} })).toMatchObject([{ phase: 'Running', host: 'pve1' }]);
  });

  test('has a range of VMIDs that is never passed, and that stops no pinned machine when it is full', async ({
    expect,
  }) => {
    const site = await lab.site({ nextId: { lower: 200, upper: 202 } });
    await site.apply(several(3), { wait: 'none' });
    const statuses = () => Promise.all(['m1', 'm2', 'm3'].map(site.status));
    await eventually(async () => (await statuses()).map(({ phase, reason }) => reason ?? phase).sort()).toEqual([
      'NoVmidFree',
      'Running',
      'Running',
    ]);
    expect(await site.apply({ pinned: { vmID: 500 } })).toMatchObject([{ phase: 'Running' }]);
    expect(
      site
        .vms()
        .map(({ vmid }) => vmid)
        .sort(),
    ).toEqual([200, 201, 500]);
  });
});

test("a build never has a host's task history read, nor a storage for backups woken", async ({ expect }) => {
  const storages = [...SHARED, { name: 'backups', type: 'nfs', content: ['backup'], wakeSeconds: 600 }];
  const site = await lab.site({ nodes: [{ name: 'pve1' }], storages, seconds: { import: 1 } });
  expect(phasesOf(await site.apply(several(4)))).toEqual(['Running']);
  const lists = site.requests({ method: 'GET', route: '/nodes/{node}/tasks' });
  expect([...new Set(lists.map(({ params }) => params.source))]).toEqual(['active']);
});

auditLab(lab);
