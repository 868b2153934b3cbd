import { describe, expect, test } from 'vitest';
import { accepted, everyField, image, machine, read, refusal, specOf, withCluster } from './files.ts';

const UUID = '0b8f3c1e-1111-2222-3333-444455556666';
const device = (fields) => ({ hardware: { networkDevice: fields } });

test('every field of a machine reaches the model, false and zero included', () => {
  const [{ ref, spec, location }] = accepted(everyField).machines;
  expect(ref).toEqual({ source: 'file', namespace: 'default', name: 'web' });
  expect(location).toEqual({ file: 'a.yaml', line: 32 });
  expect(spec.scheduling).toEqual({ node: 'pve1', vmID: 200, storage: 'fast', hosts: ['pve1'] });
  expect(spec.vm).toEqual({
    image: {
      ...image,
      checksum: '0123456789abcdef'.repeat(4),
      checksumType: 'sha256',
      format: 'qcow2',
      cache: 'template',
    },
    hardware: {
      ...{ memory: 8192, cpu: 4, sockets: 2, cpuType: 'host', cpuLimit: 3, bios: 'ovmf', disk: '+10G' },
      networkDevice: {
        ...{ model: 'e1000', bridge: 'vmbr1', firewall: false, linkDown: true, macAddr: 'BC:24:11:00:00:01' },
        ...{ mtu: 9000, queues: 4, rate: '12.5', tag: 20, trunks: [30, 40] },
      },
      extraDisks: [{ size: '1024G', storage: 'bulk' }],
      extraNetworkDevices: [{ model: 'virtio', bridge: 'storage', firewall: true, ipConfig: { ip6: 'auto' } }],
      pciDevices: [{ mapping: 'gpu', pcie: true, mdev: 'nvidia-63' }],
    },
    network: {
      ipConfig: { ip: '192.0.2.10/24', gateway: '192.0.2.1', ip6: '2001:db8::10/64', gateway6: '2001:db8::1' },
      nameServer: '192.0.2.53 192.0.2.54',
      searchDomain: 'lab.example',
    },
    options: {
      ...{ acpi: false, kvm: false, reboot: false, tablet: false, balloon: 0, shares: 0, vcpus: 6 },
      ...{ localTime: true, numa: true, onBoot: true, protection: true, timeDriftFix: true },
      ...{ osType: 'l26', description: 'Café, the web server', tags: ['web', 'prod'], pool: 'k8s/lab' },
    },
    cloudInit: { namespace: 'default', name: 'web_cloud-init', key: expect.any(String) },
  });
});

test("a machine with only an image gets CAPPX's defaults, and no options", () => {
  expect(specOf({}).vm).toEqual({
    image: { ...image, format: 'qcow2' },
    hardware: {
      ...{ memory: 4096, cpu: 2, sockets: 1, disk: '50G', extraDisks: [], extraNetworkDevices: [], pciDevices: [] },
      networkDevice: { model: 'virtio', bridge: 'vmbr0', firewall: true },
    },
    network: { ipConfig: {} },
    options: {},
  });
});

test("Go's empty values mean unset", () => {
  const empty = { node: '', vmID: 0, storage: '', providerID: '', failureDomain: '', cloudInit: { user: {} } };
  const zeros = device({ macAddr: '', mtu: 0, queues: 0, tag: 0, trunks: [] });
  expect(specOf({ ...empty, ...zeros, options: { vcpus: 0, tags: [], description: '' } })).toEqual(specOf({}));
});

test('lists, addresses and tags take their usual spellings', () => {
  const { vm } = specOf({
    ...device({ macAddr: 'bc-24-11-00-00-0a', rate: 10 }),
    network: { nameServer: '192.0.2.53, 2001:db8::53', ipConfig: { ip: 'DHCP' } },
    options: { tags: ['a;b;', 'a'] },
  });
  expect(vm.hardware.networkDevice).toMatchObject({ macAddr: 'BC:24:11:00:00:0A', rate: '10' });
  expect(vm.network).toEqual({ nameServer: '192.0.2.53 2001:db8::53', ipConfig: { ip: 'dhcp' } });
  expect(vm.options.tags).toEqual(['a', 'b']);
});

test('a gateway with no static address is dropped with a note', () => {
  const { notes, machines } = accepted(withCluster(machine({ network: { ipConfig: { gateway: '192.0.2.1' } } })));
  expect(machines[0].spec.vm.network.ipConfig).toEqual({});
  expect(notes).toEqual([expect.stringContaining('spec.network.ipConfig.gateway: is not used')]);
});

test.each([
  ['hardware.disk: is no size', { hardware: { disk: 'junk5junk' } }],
  ['hardware.disk: is less than 1M', { hardware: { disk: 50 } }],
  ['hardware.disk: is larger than any disk', { hardware: { disk: '99999999T' } }],
  ['hardware.memory: must be a number in plain digits', { hardware: { memory: '4Gi' } }],
  ['hardware.memory: must be at least 16', { hardware: { memory: 4 } }],
  ['hardware.cpu: must be a whole number', { hardware: { cpu: 1.5 } }],
  ['hardware.cpuType: is no CPU type', { hardware: { cpuType: 'host cpu' } }],
  ['hardware.bios: must be one of seabios, ovmf. Did you mean "ovmf"?', { hardware: { bios: 'OVMF' } }],
  ['hardware.extraDisks[1].size: must be whole GiB', { hardware: { extraDisks: [{ size: '1G' }, { size: '512M' }] } }],
  ['hardware.pciDevices[0].mapping: is no name', { hardware: { pciDevices: [{ mapping: '0000:01:00.0' }] } }],
  ['hardware.networkDevice.bridge: is no name', device({ bridge: 'vmbr0,tag=5' })],
  ['hardware.networkDevice.macAddr: is no unicast MAC', device({ macAddr: '01:00:5E:00:00:01' })],
  ['hardware.networkDevice.tag: must be at most 4094', device({ tag: 5000 })],
  ['network.ipConfig.ip: must be an IPv4 address with its prefix', { network: { ipConfig: { ip: '192.0.2.10' } } }],
  ['network.ipConfig.ip6: must be an IPv6 address', { network: { ipConfig: { ip6: '192.0.2.10/24' } } }],
  ['network.ipConfig.gateway: must be an IPv4', { network: { ipConfig: { ip: '192.0.2.9/24', gateway: '::1' } } }],
  ['network.nameServer: must be IP addresses', { network: { nameServer: 'dns.example' } }],
  ['options.arch: can be set only by root@pam', { options: { arch: 'aarch64' } }],
  ['options.hugePages: can be set only by root@pam', { options: { hugePages: 0 } }],
  ['options.keepHugePages: can be set only by root@pam', { options: { keepHugePages: true } }],
  ['options.vmGenerationID: can be set only by root@pam', { options: { vmGenerationID: UUID } }],
  ['options.lock: would leave a VM that can be neither', { options: { lock: 'backup' } }],
  ['options.template: would make a template', { options: { template: true } }],
  ['options.vcpus: is more than the 2 of', { options: { vcpus: 3 } }],
  ['options.balloon: is more than the 4096 MiB', { options: { balloon: 8192 } }],
  ['options.tags[0]: is no Proxmox tag', { options: { tags: ['a/b'] } }],
  ['options.tags[0]: looks like one of the tags', { options: { tags: ['slipway-0123456789ab'] } }],
  ['options.tags[0]: looks like one of the tags', { options: { tags: ['slipway.template-0123456789abcdef'] } }],
  ['options.description: begins as the mark', { options: { description: `slipway-unfinished uuid=${UUID} tag=x` } }],
  ['vmID: is reserved by Proxmox', { vmID: 99 }],
  ['node: is no name in Proxmox', { node: '../pve1' }],
  ['node: contradicts the failureDomain "pve2"', { node: 'pve1', failureDomain: 'pve2' }],
  ['providerID: must be proxmox://', { providerID: 'proxmox://200' }],
  ['image: is required', { image: undefined }],
])('refuses spec.%s', (want, spec) => {
  expect(refusal(withCluster(machine(spec)))).toContain(`: spec.${want}`);
});

test('a name must fit a host name', () => {
  expect(refusal(withCluster(machine({}, 'a'.repeat(64))))).toContain('metadata.name: is too long');
  expect(refusal(withCluster(machine({}, 'Web_1')))).toContain('metadata.name: must be a DNS name');
});

describe('a machine with a providerID', () => {
  test('keeps the whole UUID', () => {
    expect(specOf({ providerID: `proxmox://${UUID.toUpperCase()}` }).providerID).toBe(`proxmox://${UUID}`);
  });

  test('is taken over even if only root could have built it', () => {
    const built = {
      providerID: `proxmox://${UUID}`,
      options: { hugePages: 2 },
      image: { url: 'https://a.example/a.vdi' },
    };
    expect(accepted(withCluster(machine(built))).notes).toEqual([
      expect.stringMatching(/spec\.image\.url: .* because the VM exists/),
      expect.stringMatching(/spec\.options\.hugePages: .* because the VM exists/),
    ]);
  });
});

describe('two machines', () => {
  const address = (ip6) => ({ network: { ipConfig: { ip6 } } });
  const pair = (first, second = first) => withCluster(machine(first, 'a'), machine(second, 'b'));

  test.each([
    ['VMID 200', { vmID: 200 }, undefined],
    ['MAC address BC:24:11:00:00:01', device({ macAddr: 'BC:24:11:00:00:01' }), undefined],
    [`providerID proxmox://${UUID}`, { providerID: `proxmox://${UUID}` }, undefined],
    ['address 2001:db8::1', address('2001:db8::1/64'), address('2001:DB8:0::1/48')],
  ])('may not share %s', (what, first, second) => {
    expect(refusal(pair(first, second))).toContain(`${what} is also that of machine "a" (a.yaml:`);
  });

  test('may have one address on separate VLANs', () => {
    const on = (tag) => ({ ...address('2001:db8::1/64'), ...device({ tag }) });
    expect(read(pair(on(10), on(20))).problems).toEqual([]);
  });
});
