import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { orphans } from '../../../src/operations/orphans/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { eventually } from '../../support/eventually.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { SECRET_MARK, type Site } from '../../support/site.ts';
import { uuidOf } from '../../support/workload.ts';

const lab = labForFile();
const STATIC = { network: { ipConfig: { ip: '192.0.2.5/24' } } };
const TALOS = `version: v1alpha1\nmachine:\n  token: ${SECRET_MARK}\n`;
const STATUS = { method: 'GET', route: '/nodes/{node}/qemu/{vmid}/status/current' };

const seedsOf = (site: Site) => site.files().filter(({ content }) => content === 'iso');
const dueOf = async (site: Site, name = 'a') => (await site.record(name)).due;

async function siteWith(config = {}) {
  return Object.assign(await lab.site(config), { clusterAnnotations: {} });
}

/** Its guest's agent never answers. `bootSeconds` is how long the guest takes to boot. */
async function silentGuest(bootSeconds: number, spec = STATIC) {
  const site = await siteWith({ seconds: { boot: bootSeconds } });
  const [{ vmid }] = await site.apply({ a: spec });
  site.sim.setAgent(vmid, 'absent');
  return { site, vmid };
}

describe.concurrent("a new machine's seed", () => {
  test('goes once its guest is up, and the VM still restarts, moves, is found without its tag, and is deleted', async ({
    expect,
    onTestFinished,
  }) => {
    const site = await siteWith();
    const [{ vmid, host, specDigest }] = await site.apply({ a: {} });
    const hasCopy = () => existsSync(join(lab.env.SLIPWAY_HOME, 'seeds', uuidOf(site.vm('a'))));
    expect([seedsOf(site).length, hasCopy()]).toEqual([1, true]);
    await eventually(() => [seedsOf(site), hasCopy()]).toEqual([[], false]);
    expect(site.vm('a').config.scsi30).toMatch(/^none,media=cdrom/);
    expect([site.vm('a').config.boot, site.vm('a').pending]).toEqual(['order=scsi0', {}]);
    expect(await site.apply({ a: {} })).toMatchObject([{ specDigest, warnings: [] }]);
    const session = new Session({ env: lab.env });
    onTestFinished(() => session.close());
    expect((await orphans(session, { files: site.filesOf({ a: {} }), namespace: site.namespace })).items).toEqual([]);

    await site.run('restart', { names: ['a'] });
    await site.run('drain', { host });
    expect(site.vms()).toMatchObject([{ vmid, status: 'running', node: expect.not.stringMatching(host) }]);
    expect(seedsOf(site)).toEqual([]);

    await site.delete(['a'], { forget: true });
    site.sim.setGuestConfig(vmid, { tags: null });
    expect(await site.apply({ a: {} }, { adopt: true })).toMatchObject([{ vmid, phase: 'Running' }]);
    expect(site.vms()).toHaveLength(1);
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test('is not booted from after a move, though Proxmox lists each drive whose medium changes', async ({ expect }) => {
    const site = await siteWith();
    const [{ host }] = await site.apply({ a: { annotations: { 'slipway/eject-seed': 'false' } } });
    await site.run('drain', { host });
    const { node, config, pending } = site.vm('a');
    expect([node === host, config.boot, pending]).toEqual([false, 'order=scsi0', {}]);
    expect(config.scsi30).toContain(':iso/');
  });

  test('goes with a static address too, and stays for Talos and on request', async ({ expect }) => {
    const [site, talos] = [await siteWith(), await siteWith()];
    talos.payload = TALOS;
    await talos.apply({ a: {} }, { wait: 'address' });
    // As Cluster API's controller does once there is a Node.
    await talos.handle('a').signal('ejectSeed');
    await site.apply({ kept: { annotations: { 'slipway/eject-seed': 'false' } } }, { wait: 'address' });
    await site.apply({ a: STATIC });

    await eventually(() => seedsOf(site)).toHaveLength(1);
    expect(site.seed('kept')).toHaveProperty('user-data');
    expect(talos.seed('a')).toHaveProperty('user-data');
    expect([await dueOf(site, 'kept'), await dueOf(talos)].map(({ ejectAt }) => ejectAt)).toEqual([
      undefined,
      undefined,
    ]);
  });

  test("goes by QEMU's counters if the guest has no agent, but not in its first five minutes", async ({ expect }) => {
    const { site, vmid } = await silentGuest(0);
    const first = await eventually(async () => (await dueOf(site)).ejectAt)
      .toBeDefined()
      .then(() => dueOf(site));
    await eventually(async () => (await dueOf(site)).ejectAt).toBeGreaterThan(first.ejectAt);
    expect((await dueOf(site)).guestWasUp).toBeUndefined();
    site.sim.addUptime(vmid, 300);
    await eventually(() => seedsOf(site)).toEqual([]);
    expect((await site.status('a')).warnings).toEqual([]);
  });

  test('goes if the token may not ask the agent', async () => {
    const vms = ['Allocate', 'Audit', 'PowerMgmt'].map((name) => `VM.${name}`);
    const config = 'CDROM CPU Disk HWType Memory Network Options'.split(' ').map((name) => `VM.Config.${name}`);
    const site = await siteWith();
    site.credentials = site.sim.addToken({ id: 'deaf@pve!cli', acl: { '/': ['*'], '/vms': [...vms, ...config] } });
    const [{ vmid }] = await site.apply({ a: {} });
    site.sim.addUptime(vmid, 300);
    await eventually(() => seedsOf(site)).toEqual([]);
  });

  test('stays, with a warning, while the guest has not booted', async ({ expect }) => {
    const { site, vmid } = await silentGuest(86_400);
    site.sim.addUptime(vmid, 3_600);
    await site.reaches('a', { warnings: [expect.stringContaining('Nothing shows that the guest has read it')] });
    expect(site.seed('a')).toHaveProperty('user-data');
  });

  test('stays if the guest was up, but is booting again when its time comes', async ({ expect }) => {
    const site = await siteWith();
    await site.apply({ a: {} }, { wait: 'address' });
    await eventually(() => dueOf(site)).toMatchObject({ guestWasUp: true });
    site.sim.setSeconds({ boot: 86_400 });
    const looks = site.requests(STATUS).length;
    await eventually(async () => (await dueOf(site)).guestWasUp).toBeUndefined();
    expect(site.requests(STATUS).length).toBeGreaterThan(looks);
    expect(site.seed('a')).toHaveProperty('user-data');
  });
});

auditLab(lab);
