// A VM is ours by its cluster, its VMID and its UUID together.
import { describe, test } from 'vitest';
import { orphans } from '../../../src/operations/orphans/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { poolOf, ROUTES, Site } from '../../support/site.ts';

const lab = labForFile();
const otherHome = labForFile();
const ONE_HOST = { nodes: [{ name: 'pve1' }] };
const STATIC = { network: { ipConfig: { ip: '192.0.2.10/24' } } };
const vmidsOf = (site) => site.vms().map(({ vmid }) => vmid);

async function built(spec = {}) {
  const site = await lab.site(ONE_HOST);
  const [{ vmid }] = await site.apply({ a: { ...STATIC, ...spec } });
  const seed = site.files().find(({ content }) => content === 'iso').volid;
  return { site, vmid, seed };
}

async function orphansOf(site, options = {}) {
  const session = new Session({ env: lab.env });
  const files = [{ name: 'machines.yaml', text: site.manifest({}) }];
  const { items } = await orphans(session, { files, namespace: site.namespace, ...options }).finally(() =>
    session.close(),
  );
  return items.filter(({ kind }) => kind !== 'image');
}

describe.concurrent('a restored backup', () => {
  test('outlives a deletion whose first attempt destroyed the VM and failed on the seed', async ({ expect }) => {
    const { site, vmid, seed } = await built();
    const backup = site.sim.backUp(vmid);
    const match = { method: 'DELETE', route: '/nodes/{node}/storage/{storage}/content/{volume}' };
    const refusal = site.sim.inject({ match, times: Infinity, fault: { kind: 'refuse', message: 'out of luck' } });
    expect(await site.delete(['a'])).toEqual(['failed']);
    backup.restore({ vmid: 900 });
    refusal.remove();
    expect([await site.delete(['a']), vmidsOf(site)]).toEqual([['done'], [900]]);
    expect(site.leftovers()).toContain(seed);
  });

  test('is named and keeps its seed when its machine is deleted', async ({ expect }) => {
    const { site, vmid, seed } = await built();
    site.sim.backUp(vmid).restore({ vmid: 500, status: 'running' });
    await site.sim.removeGuest(vmid);
    await site.reaches('a', { reason: 'VmMissing', message: expect.stringContaining('VM 500 on pve1') });

    const [{ state, item }] = await lab.slipway.delete({ names: ['a'], namespace: site.namespace });
    expect([state, item.warnings]).toEqual(['done', [expect.stringMatching(`VM 500 on pve1 is a copy.*${seed}`)]]);
    expect(site.vms()).toMatchObject([{ vmid: 500, status: 'running' }]);
    expect(site.leftovers()).toContain(seed);
  });

  test('is taken over by a retry', async ({ expect }) => {
    const { site, vmid } = await built();
    site.sim.backUp(vmid).restore({ vmid: 500 });
    await site.sim.removeGuest(vmid);
    await site.reaches('a', { reason: 'VmMissing' });
    expect(await site.retry('a')).toMatchObject([{ phase: 'Running', vmid: 500 }]);
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test("is an orphan, whose deletion leaves the original's seed", async ({ expect }) => {
    const { site, vmid, seed } = await built();
    site.sim.backUp(vmid).restore({ vmid: 500 });
    const [copy, ...more] = await eventually(() => orphansOf(site))
      .toHaveLength(1)
      .then(() => orphansOf(site));
    expect([copy.vmid, copy.cluster, more]).toEqual([500, 'lab', []]);
    await orphansOf(site, { delete: [copy.uuid] });
    expect([vmidsOf(site), site.leftovers().includes(seed)]).toEqual([[vmid], true]);
  });

  test('on another host hides no seed that was left behind', async ({ expect }) => {
    const site = await lab.site();
    const [{ vmid }] = await site.apply({ a: { ...STATIC, node: 'pve1' } });
    site.sim.backUp(vmid).restore({ vmid: 500, node: 'pve2' });
    await site.delete(['a'], { forget: true });
    await site.sim.removeGuest(vmid);
    await eventually(async () => (await orphansOf(site)).map(({ kind, host }) => `${kind} on ${host}`)).toEqual([
      'vm on pve2',
      'seed on pve1',
    ]);
    expect(vmidsOf(site)).toEqual([500]);
  });

  test('on another cluster, at the same VMID, is not destroyed; nor does its absence end a deletion', async ({
    expect,
  }) => {
    const [{ site, vmid }, other] = await Promise.all([built(), lab.site(ONE_HOST)]);
    const { smbios1, tags } = site.vms()[0].config;
    other.sim.addGuest({ vmid, status: 'running', config: { smbios1, tags } });
    await other.apply({});
    const { connection } = (await site.record('a')).spec.cluster;
    const astray = { endpoints: [`${other.sim.url}`], tls: { fingerprints: [other.sim.fingerprint] } };
    await site.handle('a').signal('connection', {
      connection: { ...astray, credentials: { namespace: other.namespace, name: 'pve' } },
    });
    await site.reaches('a', { phase: 'Unknown', reason: 'WrongCluster' });
    expect([await site.delete(['a']), other.writes()]).toEqual([['failed'], []]);
    await other.sim.removeGuest(vmid);
    expect(await site.delete(['a'])).toEqual(['failed']);

    await site.handle('a').signal('connection', { connection });
    await site.handle('a').result();
    expect(site.leftovers()).toEqual([]);
  });
});

describe.concurrent('a VM that is gone', () => {
  test('leaves a newcomer at its VMID alone', async ({ expect }) => {
    const { site, vmid } = await built();
    const { name, tags } = site.vms()[0].config;
    await site.sim.removeGuest(vmid);
    site.sim.addGuest({ vmid, name, status: 'running', config: { tags } });
    expect([await site.delete(['a']), site.vms()]).toMatchObject([['done'], [{ vmid, status: 'running' }]]);
  });

  test('is built anew from a corrected spec, but not for a new token', async ({ expect }) => {
    const { site, vmid } = await built();
    await site.sim.removeGuest(vmid);
    await site.reaches('a', { reason: 'VmMissing' });
    site.credentials.secret = site.sim.renewToken();
    expect([await site.apply({ a: STATIC }), site.vms()]).toMatchObject([[{ reason: 'VmMissing', attempt: 1 }], []]);
    expect(await site.apply({ a: { ...STATIC, hardware: { memory: 1024 } } })).toMatchObject([{ phase: 'Running' }]);
    expect(site.vms()).toMatchObject([{ config: { memory: '1024' } }]);
  });
});

describe.concurrent('a tag that someone removes', () => {
  test("is put back, beside that person's own", async ({ expect }) => {
    const { site, vmid } = await built();
    const { tags } = site.vms()[0].config;
    site.sim.setGuestConfig(vmid, { tags: 'mine' });
    await eventually(() => site.vms()[0].config.tags.split(';').sort()).toEqual(['mine', ...tags.split(';')].sort());
    expect(await site.status('a')).toMatchObject({ phase: 'Running', attempt: 1, warnings: [] });
  });

  test('is stood in for by the seed, once the record is lost too', async ({ expect }) => {
    const { site, vmid } = await built();
    await site.handle('a').terminate();
    site.sim.setGuestConfig(vmid, { tags: null, name: 'renamed' });
    await eventually(() => orphansOf(site)).toMatchObject([{ kind: 'vm', vmid }]);

    const options = {
      files: [{ name: 'a.yaml', text: site.manifest({ a: STATIC }) }],
      namespace: site.namespace,
      adopt: true,
    };
    expect((await lab.slipway.plan(options)).objects).toMatchObject([{ action: 'created', adopted: true }]);
    expect(await lab.slipway.apply(options)).toMatchObject([{ action: 'created', adopted: true, item: { vmid } }]);
    expect(vmidsOf(site)).toEqual([vmid]);
  });

  test("does not hide a pool's member", async ({ expect }) => {
    const site = await lab.site(ONE_HOST);
    site.extras = poolOf('web', { replicas: 1 });
    await site.apply({});
    const [{ vmid, config }] = site.vms();
    await Promise.all([site.handle('web', 'pool').terminate(), site.handle(config.name).terminate()]);
    site.sim.setGuestConfig(vmid, { tags: null });
    expect(await site.apply({}, { adopt: true })).toMatchObject([{ phase: 'Ready' }]);
    expect(vmidsOf(site)).toEqual([vmid]);
  });
});

describe.concurrent('one machine', () => {
  test.for([
    [200, 300],
    [300, 200],
  ])('that two homes build at once, at VMIDs %i and %i, gets one VM', async (vmids, { expect }) => {
    const here = await lab.site(ONE_HOST);
    const there = new Site(otherHome, here.sim, here.namespace);
    const held = here.sim.inject({ match: ROUTES.upload, times: 2, fault: { kind: 'taskHeld' } });
    const applied = [here, there].map((site, at) => site.apply({ a: { ...STATIC, vmID: vmids[at] } }));
    await eventually(() => held.fired).toBe(2);
    await held.release();

    const ends = (await Promise.all(applied)).flat().map(({ phase, reason }) => reason ?? phase);
    expect(ends.sort()).toEqual(['AlreadyExists', 'Running']);
    expect([here.vms(), here.files()]).toMatchObject([[{ status: 'running' }], { length: 2 }]);
  });

  test('keeps its VM from a second machine that names it, until it is forgotten', async ({ expect }) => {
    const { site, vmid } = await built();
    const renamed = { b: { providerID: (await site.status('a')).providerID } };
    await eventually(async () => (await lab.slipway.get('machines', { namespace: site.namespace }))[0].providerID).toBe(
      renamed.b.providerID,
    );
    await expect(site.apply(renamed)).rejects.toThrow(`spec.providerID: names the VM of machine ${site.namespace}/a`);
    await site.delete(['a'], { forget: true });
    expect(await site.apply(renamed)).toMatchObject([{ phase: 'Running', vmid }]);
  });

  test('cannot have the static address of another on its bridge and VLAN', async ({ expect }) => {
    const { site } = await built();
    await site.apply(
      { waiting: { hardware: { memory: 4_000_000 }, network: { ipConfig: { ip: '192.0.2.11/24' } } } },
      { wait: 'none' },
    );
    const refused = (ip, holder) =>
      eventually(() => site.apply({ b: { network: { ipConfig: { ip } } } }).catch(String)).toMatch(
        new RegExp(`InputError.*spec.network.ipConfig.ip.*address of machine ${site.namespace}/${holder}`),
      );
    await refused('192.0.2.10/25', 'a');
    await refused('192.0.2.11/24', 'waiting');
    expect(await site.apply({ b: { ...STATIC, hardware: { networkDevice: { tag: 7 } } } })).toMatchObject([
      { phase: 'Running' },
    ]);
  });

  test('shares its ledger with those that are placed after a new certificate', async ({ expect }) => {
    const { site } = await built();
    site.sim.renewCertificate('pve1');
    await site.apply({ b: {} });
    const [a, b] = await Promise.all([site.record('a'), site.record('b')]);
    expect([b.claim.ledger, b.claim.clusterId]).toEqual([a.claim.ledger, a.claim.clusterId]);
  });
});

auditLab(lab);
