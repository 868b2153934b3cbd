// Templates as people really have them.
import { describe, test } from 'vitest';
import { doctor } from '../../../src/operations/doctor/index.ts';
import { Session } from '../../../src/operations/session.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { IMAGE_URL, ROUTES } from '../../support/site.ts';

const lab = labForFile();
const image = { template: 'golden' };
const nodes = [{ name: 'pve1', bridges: ['vmbr0', 'vmbr1'] }];
const storages = [
  { name: 'local', content: ['iso', 'import'] },
  { name: 'local-lvm', type: 'lvmthin' },
  { name: 'san', type: 'lvm' },
];
const golden = (config) => ({ vmid: 9000, name: 'golden', template: true, cpus: 8, memoryMiB: 8192, config });
const disks = (count: number) => Array(count).fill({ size: '1G' });
const BOOT = { scsi0: 'local-lvm:4', boot: 'order=scsi0' };

/** These tokens have all rights but a few, so each of them could delete backups. Most cannot see the quorum. */
async function problemsOf(site, machines) {
  const files = [{ name: 'lab.yaml', text: site.manifest(machines) }];
  const [{ findings }] = await doctor(new Session({ env: lab.env }), { files });
  const isExpected = ({ check, message }) => check === 'backups' || message.includes('`slipway maintain`');
  return findings.filter((one) => one.level === 'problem' || (one.level === 'warning' && !isExpected(one)));
}

/** All rights, but for these paths. */
const tokenWith = (site, acl) =>
  (site.credentials = site.sim.addToken({
    id: 'admin@pve!lesser',
    acl: { '/vms': ['*'], '/nodes': ['*'], '/storage': ['*'], '/sdn/zones/localnetwork/vmbr0': ['*'], ...acl },
  }));

describe.concurrent('a clone is the machine that its manifest asks for', () => {
  test.for([
    { name: 'a balloon above its memory', has: { balloon: 4096 }, lacks: ['balloon'] },
    { name: 'few vCPUs and a CPU limit', has: { vcpus: 1, cpulimit: 1 }, lacks: ['vcpus', 'cpulimit'] },
    { name: 'a second NIC', has: { net0: 'virtio,bridge=vmbr1', net1: 'virtio,bridge=vmbr1' }, lacks: ['net1'] },
    { name: 'a NUMA layout', has: { numa: 1, numa0: 'cpus=0-7,memory=8192' }, lacks: ['numa0'] },
    { name: 'memory hot-plug', has: { numa: 1, hotplug: 'disk,memory' }, memory: 1200, gets: { hotplug: 'disk' } },
    { name: 'memory hot-plug that fits', has: { numa: 1, hotplug: 'disk,memory' }, gets: { hotplug: 'disk,memory' } },
    { name: 'a second disk that cannot be linked', has: { scsi1: 'san:2' }, gets: { scsi1: /^local-lvm:vm-/ } },
    {
      name: 'a disk where extra disks go',
      has: { scsi15: 'local-lvm:9' },
      extra: 1,
      gets: { scsi15: /=9G/, scsi16: /=1G/ },
    },
    {
      name: "a disk in the seed's slot",
      has: { scsi30: 'local-lvm:9' },
      gets: { scsi30: /=9G/, scsi29: /iso.slipway-/ },
    },
    { name: 'no slot of its own for 16 disks', has: {}, extra: 16, gets: { scsi1: /=1G/, scsi30: /iso.slipway-/ } },
    {
      name: 'a boot order of two disks',
      has: { sata1: 'local-lvm:2', boot: 'order=scsi0;sata1' },
      gets: { boot: 'order=scsi0;sata1' },
    },
  ])('though its template has $name', async ({ has, lacks = [], gets = {}, memory = 2048, extra = 0 }, { expect }) => {
    const site = await lab.site({ nodes, storages, guests: [golden({ ...BOOT, ...has })] });
    const hardware = { cpu: 4, memory, extraDisks: disks(extra) };
    expect(await site.apply({ a: { image, hardware } })).toMatchObject([{ phase: 'Running', attempt: 1 }]);
    const [{ config }] = site.vms();
    expect(config).toMatchObject({ cores: '4', memory: String(memory), net0: expect.stringContaining('bridge=vmbr0') });
    expect(lacks.filter((key) => key in config)).toEqual([]);
    for (const [key, want] of Object.entries(gets)) expect(config[key]).toMatch(want);
    expect(Object.values(config).filter((value) => /size=1G/.test(value))).toHaveLength(extra);
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test("though it keeps the version and options of its template's machine type", async ({ expect }) => {
    const machine = 'pc-q35-9.0,viommu=intel';
    const site = await lab.site({ nodes, storages, mappings: [{ id: 'gpu' }], guests: [golden({ ...BOOT, machine })] });
    await site.apply({ a: { image, hardware: { pciDevices: [{ mapping: 'gpu', pcie: true }] } } });
    expect(site.vm('a').config).toMatchObject({ machine, hostpci0: 'mapping=gpu,pcie=1' });
  });

  test('though its template has a tag that no token may remove, which it says', async ({ expect }) => {
    const site = await lab.site({ nodes, registeredTags: ['backup'], guests: [golden({ tags: 'backup;base' })] });
    tokenWith(site, {});
    const [{ phase, warnings }] = await site.apply({ a: { image } });
    expect([phase, warnings]).toEqual(['Running', [expect.stringContaining("its template's tag backup")]]);
    expect(site.vms()[0].config.tags).toMatch(/^backup;slipway-\w+;slipway\.installation-\w+$/);
  });

  test('though its template is too new to be listed by name', async ({ expect }) => {
    const site = await lab.site({ nodes, seconds: { sample: 600 } });
    site.sim.addGuest(golden({}));
    expect(await site.apply({ a: { image } })).toMatchObject([{ phase: 'Running', attempt: 1 }]);
  });
});

describe.concurrent('the doctor and the failure name the setting', () => {
  const many = Object.fromEntries([1, 2, 3, 4].map((slot) => [`scsi${slot}`, 'local-lvm:1']));
  const vmRights = ['Allocate', 'Audit', 'Clone', 'PowerMgmt', 'GuestAgent.Audit'].map((right) => `VM.${right}`);
  const configRights = ['CDROM', 'CPU', 'Disk', 'HWType', 'Memory', 'Network', 'Options'].map(
    (part) => `VM.Config.${part}`,
  );

  test.for([
    {
      name: 'a NIC on a forbidden bridge',
      has: { net1: 'virtio,bridge=vmbr1' },
      says: /net1 on bridge vmbr1.*SDN.Use on .sdn.zones.localnetwork.vmbr1/,
    },
    { name: 'too many disks', has: many, extra: 28, says: /uses 5 of the 31 SCSI slots.*hardware.extraDisks/ },
    {
      name: 'a cloud-init drive',
      has: { ide2: 'local-lvm:vm-9000-cloudinit,media=cdrom' },
      acl: { '/vms': [...vmRights, ...configRights] },
      says: /ide2, a cloud-init drive.*VM.Config.Cloudinit/,
    },
  ])('for $name', async ({ has, says, extra = 0, acl = {} }, { expect }) => {
    const volumes = [{ volid: 'local-lvm:vm-9000-cloudinit', sizeGiB: 0.004 }];
    const site = await lab.site({ nodes, volumes, guests: [golden({ ...BOOT, ...has })] });
    tokenWith(site, acl);
    const machines = { a: { image, hardware: { extraDisks: disks(extra) } } };
    const message = expect.stringMatching(says);
    expect(await problemsOf(site, machines)).toEqual([{ check: 'templates', level: 'problem', message }]);
    expect(await site.apply(machines)).toMatchObject([{ reason: 'TemplateUnusable', message }]);
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });
});

describe.concurrent('the doctor foresees once, and the failure names the same cure', () => {
  test.for([
    {
      name: 'a pool that does not exist',
      spec: { options: { pool: 'k8s' } },
      check: 'pools',
      cure: 'pveum pool add k8s',
    },
    {
      name: 'a datacenter that restricts tags',
      config: { version: '9.2', userTagAccess: { allow: 'existing' } },
      acl: { '/': ['Sys.Audit'] },
      check: 'tags',
      cure: 'pvesh set /cluster/options --user-tag-access user-allow=free',
    },
    {
      name: 'a registered tag',
      config: { version: '9.2', registeredTags: ['backup'], guests: [{ vmid: 500, config: { tags: 'backup' } }] },
      spec: { options: { tags: ['backup'] } },
      check: 'tags',
      cure: 'keep registered tags out of options.tags',
    },
    {
      name: 'a host without KVM',
      config: { nodes: [{ name: 'pve1', kvm: false }] },
      check: 'kvm',
      cure: 'options.kvm: false',
    },
  ])('$name', async ({ config = {}, spec = {}, acl = {}, check, cure }, { expect }) => {
    const site = await lab.site(config);
    tokenWith(site, acl);
    const message = expect.stringContaining(cure);
    expect(await problemsOf(site, { a: spec, b: spec })).toMatchObject([{ check, level: 'problem', message }]);
    expect(await site.apply({ a: spec })).toMatchObject([{ phase: 'Failed', message }]);
  });

  test('an SDN vnet that the token may not use', async ({ expect }) => {
    const site = await lab.site({ vnets: [{ name: 'k8snet', zone: 'lab' }] });
    tokenWith(site, {});
    const machines = { a: { hardware: { networkDevice: { bridge: 'k8snet' } } } };
    const [problem, ...others] = await problemsOf(site, machines);
    expect([problem.cure.at(-1), others]).toEqual([expect.stringContaining('modify /sdn/zones/lab/k8snet '), []]);
    await site.apply(machines, { wait: 'none' });
    await site.reaches('a', { reason: 'NoHostFits', message: expect.stringContaining('let the token use it') });
    site.sim.setAcl('admin@pve!lesser', {
      '/vms': ['*'],
      '/nodes': ['*'],
      '/storage': ['*'],
      '/sdn/zones/lab/k8snet': ['SDN.Use'],
    });
    await site.reaches('a', { phase: 'Running' });
    expect(await problemsOf(site, machines)).toEqual([]);
  });

  test('and sees no problem in a VM that the token is building', async ({ expect }) => {
    const site = await lab.site();
    const held = site.sim.inject({ match: ROUTES.create, fault: { kind: 'taskHeld' } });
    await site.apply({ a: {} }, { wait: 'none' });
    await expect.poll(() => held.fired).toBe(1);
    expect(await problemsOf(site, { b: {} })).toEqual([]);
    await held.release();
  });
});

describe.concurrent('a template on shared storage', () => {
  const shared = [...storages.slice(0, 2), { name: 'ceph', type: 'rbd' }];
  const guests = [golden({ scsi0: 'ceph:4', scsi1: 'ceph:2', boot: 'order=scsi0' })];
  const machines = { a: { image, node: 'pve2', storage: 'local-lvm', hardware: { extraDisks: disks(1) } } };
  const volumesOf = (site) =>
    site
      .files()
      .map(({ node, volid }) => `${node} ${volid.split(':')[0]}`)
      .sort();
  const WANTED = ['pve2 local', ...Array(3).fill('pve2 local-lvm')];

  test('gives a machine a local disk on another host', async ({ expect }) => {
    const site = await lab.site({ storages: shared, guests });
    expect(await site.apply(machines)).toMatchObject([{ phase: 'Running', host: 'pve2', storage: 'local-lvm' }]);
    expect(volumesOf(site)).toEqual(WANTED);
    expect([await site.delete(['a']), site.leftovers()]).toEqual([['done'], []]);
  });

  test('does so too when a move fails and the machine is retried', async ({ expect }) => {
    const site = await lab.site({ storages: shared, guests });
    site.sim.inject({ match: { path: /move_disk$/, nth: 2 }, fault: { kind: 'taskFails', message: 'out of luck' } });
    expect(await site.apply(machines)).toMatchObject([{ phase: 'Failed' }]);
    expect(await site.retry('a')).toMatchObject([{ phase: 'Running', storage: 'local-lvm' }]);
    expect(volumesOf(site)).toEqual(WANTED);
  });
});

test.concurrent("a cached template whose conversion met the storage's lock is finished", async ({ expect }) => {
  const site = await lab.site({ nodes });
  const conversion = { method: 'POST', route: '/nodes/{node}/qemu/{vmid}/template' };
  const stop = site.sim.onRequest(({ route }) => {
    if (route !== conversion.route) return;
    site.sim.holdStorageLock('local-lvm', 'pve1', 1.5);
    stop();
  });
  expect(await site.apply({ a: { image: { url: IMAGE_URL, cache: 'template' } } })).toMatchObject([
    { phase: 'Running' },
  ]);
  expect(site.requests(conversion).at(-1).params.disk).toBe('scsi0');
});

auditLab(lab);
