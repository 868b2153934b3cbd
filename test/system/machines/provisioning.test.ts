import { describe, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { partsOf, readIso } from '../../support/iso.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { CHECKSUM, IMAGE_URL, PAYLOAD, ROUTES, SECRET_MARK, several } from '../../support/site.ts';

const lab = labForFile();
const template = { vmid: 9000, node: 'pve1', name: 'golden', template: true };
const seedOf = (site, vm) => readIso(site.sim.readVolume(vm.config.scsi30.split(',')[0], vm.node)).files;
const ipsOf = ({ addresses }) => addresses.filter(({ type }) => type === 'InternalIP').map(({ address }) => address);

describe.concurrent('a machine', () => {
  test('is built with its identity and its payload, and deleted without a trace', async ({ expect }) => {
    const site = await lab.site();
    const [machine] = await site.apply({ a: { hardware: { cpu: 3, memory: 3072, disk: '30G' } } });
    const [vm, ...others] = site.vms();
    expect(others).toEqual([]);
    expect(machine).toMatchObject({ phase: 'Running', host: vm.node, vmid: vm.vmid, attempt: 1, reason: null });
    expect(vm).toMatchObject({ status: 'running', config: { name: 'a', cores: '3', memory: '3072' } });
    expect(machine.providerID).toBe(vm.config.smbios1.replace('uuid=', 'proxmox://'));
    expect(vm.config.scsi0).toContain('size=30G');
    expect(String(seedOf(site, vm)['user-data'])).toBe(PAYLOAD);

    const writes = site.writes().length;
    expect(await site.apply({ a: { hardware: { cpu: 3, memory: 3072, disk: '30G' } } })).toMatchObject([
      { attempt: 1 },
    ]);
    expect(site.writes()).toHaveLength(writes);
    await expect(site.apply({ a: { hardware: { cpu: 4, memory: 3072, disk: '20G' } } })).rejects.toThrow(
      'hardware.disk',
    );

    expect(await site.delete(['a'])).toEqual(['done']);
    expect(site.leftovers()).toEqual([]);
  });

  test('gets extra disks and NICs, UEFI, a PCI device and a pool', async ({ expect }) => {
    const site = await lab.site({
      nodes: [{ name: 'pve1' }, { name: 'pve2', bridges: ['vmbr0', 'vmbr1'] }],
      pools: ['k8s'],
      mappings: [{ id: 'gpu', nodes: ['pve2'] }],
    });
    const hardware = {
      bios: 'ovmf',
      disk: '+10G',
      extraDisks: [{ size: '7G' }],
      extraNetworkDevices: [{ bridge: 'vmbr1', tag: 40 }],
      pciDevices: [{ mapping: 'gpu', pcie: true }],
    };
    const options = { pool: 'k8s', tags: ['blue'], onBoot: false, protection: true, description: 'a & b; c=d' };
    expect(await site.apply({ a: { hardware, options } })).toMatchObject([{ phase: 'Running', host: 'pve2' }]);
    const [{ config, pool }] = site.vms();
    expect(pool).toBe('k8s');
    expect(config).toMatchObject({ bios: 'ovmf', onboot: '0', protection: '1', description: 'a & b; c=d' });
    expect([config.scsi1, config.net1, config.hostpci0, config.efidisk0, config.tags].join(' ')).toMatch(
      /size=7G.*bridge=vmbr1.*tag=40.*mapping=gpu.*efitype=4m.*blue;slipway-/,
    );
    expect(await site.delete(['a'], { unprotect: true })).toEqual(['done']);
    expect(site.leftovers()).toEqual([]);
  });

  test('is cloned from a template, which stays as it was', async ({ expect }) => {
    const site = await lab.site({ guests: [{ ...template, config: { protection: 1, tags: 'base' } }] });
    const before = site.sim.state().guests;
    const [machine] = await site.apply({ a: { image: { template: 'golden' }, hardware: { disk: '40G' } } });
    const [{ config }] = site.vms();
    expect(machine).toMatchObject({ phase: 'Running', providerID: config.smbios1.replace('uuid=', 'proxmox://') });
    expect([config.scsi0, config.tags, config.description].join(' ')).toMatch(
      /size=40G slipway-\w+;slipway\.installation-\w+ Slipway machine/,
    );
    await site.delete(['a']);
    expect(site.sim.state().guests).toEqual(before);
    expect(site.leftovers()).toEqual([]);
  });

  test('keeps a version that the catalogue has dropped', async ({ expect }) => {
    const site = await lab.site();
    const spec = { image: { name: 'ubuntu', version: '24.04' } };
    const catalogue = (version) => [{ name: 'ubuntu', versions: [{ version, sourceURL: `${IMAGE_URL}?${version}` }] }];
    site.cluster = { machineImages: catalogue('24.04') };
    const [{ vmid }] = await site.apply({ a: spec });
    site.cluster = { machineImages: catalogue('26.04') };
    await site.apply({ a: spec });
    await site.sim.removeGuest(vmid);
    await site.reaches('a', { phase: 'Failed', reason: 'VmMissing' });
    expect(await site.retry('a')).toMatchObject([{ phase: 'Running' }]);
    expect(site.files().filter(({ url }) => url)).toMatchObject([{ url: `${IMAGE_URL}?24.04` }]);
  });

  test('that failed takes a corrected spec, and keeps its VM', async ({ expect }) => {
    const site = await lab.site();
    site.sim.inject({
      match: ROUTES.start,
      fault: { kind: 'taskFails', message: 'start failed: QEMU exited with code 1' },
    });
    const [failed] = await site.apply({ a: { hardware: { cpuType: 'EPYC', disk: '+5G' } } });
    expect(failed).toMatchObject({ phase: 'Failed', reason: 'StartFailed' });
    const [{ config }] = site.vms();
    const [mended] = await site.apply({ a: { hardware: { cpuType: 'host', disk: '+5G' } } });
    expect(mended).toMatchObject({ phase: 'Running', attempt: 2, providerID: failed.providerID, vmid: failed.vmid });
    expect(site.vms()).toMatchObject([{ config: { cpu: 'host', scsi0: config.scsi0 } }]);
  });

  test('is retried by a signal with no arguments, and ignores signals that make no sense', async ({ expect }) => {
    const site = await lab.site({ urls: { [IMAGE_URL]: { httpError: 503 } } });
    expect(await site.apply({ a: {} })).toMatchObject([{ phase: 'Failed', reason: 'DownloadFailed' }]);
    for (const name of ['apply', 'progress', 'observed', 'pause']) {
      for (const args of [[], [null], ['text'], [{ spec: {} }]]) await site.handle('a').signal(name, ...args);
    }
    site.sim.setUrl(IMAGE_URL, {});
    await site.handle('a').signal('retry');
    await site.reaches('a', { phase: 'Running', attempt: 2 });
  });

  test('sees warnings of clone, start and destroy as success', async ({ expect }) => {
    const site = await lab.site({ guests: [template] });
    const faults = [ROUTES.clone, ROUTES.start, ROUTES.destroy].map((match) =>
      site.sim.inject({ match, fault: { kind: 'taskWarns', message: `mind ${match.route.split('/').pop()}` } }),
    );
    const [{ phase, warnings }] = await site.apply({ a: { image: { template: 9000 } } });
    expect([phase, site.vms().length]).toEqual(['Running', 1]);
    expect(warnings.join()).toMatch(/mind clone.*mind start/);
    expect(await site.delete(['a'])).toEqual(['done']);
    expect((await site.status('a')).warnings.join()).toContain('qmdestroy');
    expect([faults.map(({ fired }) => fired), site.leftovers()]).toEqual([[1, 1, 1], []]);
  });
});

describe.concurrent('an image', () => {
  test('is downloaded once per storage, however many want it', async ({ expect }) => {
    const site = await lab.site({ seconds: { download: 1 } });
    await site.apply(several(6));
    const hosts = site.requests(ROUTES.download).map(({ params }) => params.node);
    expect(hosts.sort()).toEqual(['pve1', 'pve2', 'pve3']);
    expect(site.requests(ROUTES.download)[0].params.filename).toMatch(/\.qcow2$/);
  });

  test('that changed behind its URL fails only where no verified copy is', async ({ expect }) => {
    const site = await lab.site();
    await site.apply({ a: { node: 'pve1' } });
    site.sim.setUrl(IMAGE_URL, { checksum: 'cd'.repeat(32) });
    const [kept, fresh] = await site.apply({ b: { node: 'pve1' }, c: { node: 'pve2' } });
    expect(kept.phase).toBe('Running');
    expect(fresh).toMatchObject({
      phase: 'Failed',
      reason: 'ChecksumMismatch',
      message: expect.stringContaining(CHECKSUM),
    });
    expect(site.sim.state().volumes.filter(({ content }) => content === 'import')).toMatchObject([{ node: 'pve1' }]);
    expect(site.requests(ROUTES.download)).toHaveLength(2);
  });

  test('with cache: template is imported once per storage, and linked', async ({ expect }) => {
    const site = await lab.site({ nodes: [{ name: 'pve1' }, { name: 'pve2' }] });
    const machines = await site.apply(several(6, { image: { url: IMAGE_URL, cache: 'template' } }));
    expect(machines.map(({ phase }) => phase)).toEqual(Array(6).fill('Running'));
    expect([site.requests(ROUTES.create).length, site.requests(ROUTES.clone).length]).toEqual([2, 6]);
    expect(site.requests(ROUTES.clone).map(({ params }) => params.full)).toEqual(Array(6).fill('0'));
    await site.delete(Object.keys(several(6)));
    expect(site.vms().map(({ config }) => config.template)).toEqual(['1', '1']);
    expect(
      site
        .files()
        .map(({ volid }) => volid)
        .join(),
    ).toMatch(/^[^,]+base-[^,]+,[^,]+base-[^,]+$/);
  });

  test('with cache: template is imported where the storage cannot link', async ({ expect }) => {
    const storages = [
      { name: 'local', content: ['iso', 'import'] },
      { name: 'san', type: 'lvm' },
    ];
    const site = await lab.site({ storages });
    const [{ phase, warnings }] = await site.apply({ a: { image: { url: IMAGE_URL, cache: 'template' } } });
    expect([phase, site.vms().length]).toEqual(['Running', 1]);
    expect(warnings.join()).toContain('has no linked clones');
  });
});

describe.concurrent('the seed', () => {
  test('reaches a host other than the one that takes the upload, before the VM starts', async ({ expect }) => {
    const site = await lab.site();
    const fault = site.sim.inject({
      match: ROUTES.upload,
      fault: { kind: 'taskFails', message: 'import failed: scp' },
    });
    expect(await site.apply({ a: { node: 'pve2' } })).toMatchObject([{ phase: 'Running', attempt: 1 }]);
    expect(fault.fired).toBe(1);
    expect(site.requests(ROUTES.upload).map(({ upid }) => upid.split(':')[1])).toEqual(['pve1', 'pve1']);
    const tasks = site.sim.state().tasks.filter(({ type }) => ['imgcopy', 'qmstart'].includes(type));
    expect(tasks.map(({ type, exitstatus }) => [type, exitstatus === 'OK']).join(' ')).toBe(
      'imgcopy,false imgcopy,true qmstart,true',
    );
  });

  test('holds the payload unchanged, and every addition beside it', async ({ expect }) => {
    const site = await lab.site();
    site.payload = `## template: jinja\n${PAYLOAD}ntp: {enabled: true}\nmounts: [[a, b]]\nusers: [{name: u, sudo: ALL}]\n`;
    const user = { ssh_pwauth: false, runCmd: [`echo ${SECRET_MARK}`], user: 'ops' };
    await site.apply({ a: { cloudInit: { user } } });
    const userData = String(seedOf(site, site.vms()[0])['user-data']);
    const [payload, additions] = partsOf(Buffer.from(userData)).map(String);
    expect(payload).toBe(site.payload);
    expect(additions).toMatch(/ssh_pwauth: false/);
    expect(userData).toContain('list(prepend)');
  });
});

describe.concurrent('addresses', () => {
  test('that are static are there at once, with no agent', async ({ expect }) => {
    const site = await lab.site({ agent: 'absent' });
    const network = { ipConfig: { ip: '10.1.0.5/24', gateway: '10.1.0.1', ip6: 'fd00::5/64' } };
    const [machine] = await site.apply({ a: { network } }, { wait: 'address' });
    expect(ipsOf(machine)).toEqual(['10.1.0.5', 'fd00::5']);
  });

  test('from DHCP come later, without loopback, pod or virtual ones', async ({ expect }) => {
    const site = await lab.site({ agent: 'absent' });
    site.cluster = { controlPlaneEndpoint: { host: '10.1.0.250', port: 6443 } };
    const [machine] = await site.apply({ a: {} });
    expect([machine.phase, ipsOf(machine)]).toEqual(['Running', []]);
    const mac = /=([\w:]{17})/.exec(site.vms()[0].config.net0)[1].toLowerCase();
    site.sim.setAgent(machine.vmid, 'present', [
      { name: 'lo', addresses: ['127.0.0.1/8'] },
      { name: 'eth0', mac, addresses: ['10.1.0.250/24', '10.1.0.99/32', '10.1.0.7/24', 'fe80::1/64'] },
      { name: 'cni0', mac: 'aa:bb:cc:00:00:01', addresses: ['10.244.0.1/24'] },
    ]);
    await eventually(async () => ipsOf(await site.status('a'))).toEqual(['10.1.0.7']);
  });
});

auditLab(lab);
