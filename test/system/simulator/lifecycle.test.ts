import { describe, expect, test } from 'vitest';
import { IMAGE, IMAGE_URL, rawCluster } from '../../support/raw-proxmox.ts';

const VM = '/nodes/pve1/qemu/100';
const CREATE = 'POST /nodes/pve1/qemu';
const imported = { vmid: 100, scsi0: `local-lvm:0,import-from=${IMAGE}` };
const holdCreate = { match: { route: '/nodes/{node}/qemu', method: 'POST' }, fault: { kind: 'taskHeld' } } as const;

test.each(['8.4', '9.1', '9.2'])('on %s a VM is built, answers, and is destroyed without its ISO', async (version) => {
  const { sim, api } = await rawCluster({ version, volumes: [] });
  const download = { url: IMAGE_URL, content: 'import', filename: 'noble.qcow2' };
  expect(await api.exit('POST /nodes/pve1/storage/local/download-url', download)).toBe('OK');
  await api.ended((await api.upload('pve1', 'seed.iso', 'the seed')).data);
  const options = { name: 'a', memory: 2048, cores: 2, agent: 1, net0: 'virtio,bridge=vmbr0' };
  const create = await api.task(CREATE, { ...imported, ...options, ide2: 'local:iso/seed.iso,media=cdrom' });
  expect(create).toMatchObject({
    exitstatus: 'OK',
    type: 'qmcreate',
    id: '100',
    user: 'admin@pve',
    tokenid: 'simulator',
  });
  expect(create.log).toContain("scsi0: successfully created disk 'local-lvm:vm-100-disk-0,size=2252M'");
  expect(await api.exit(`PUT ${VM}/resize`, { disk: 'scsi0', size: '20G' })).toBe('OK');
  expect(await api.exit(`POST ${VM}/status/start`)).toBe('OK');

  const config = await api.get(`${VM}/config`);
  expect(config).toMatchObject({ memory: '2048', cores: 2, agent: '1', boot: 'order=scsi0;ide2;net0' });
  expect(config.scsi0).toBe('local-lvm:vm-100-disk-0,size=20G');
  const { result } = await api.get(`${VM}/agent/network-get-interfaces`);
  const nic = result.find((entry) => config.net0.toLowerCase().includes(entry['hardware-address']));
  expect(nic['ip-addresses'][0]).toEqual({ 'ip-address': '10.0.0.102', 'ip-address-type': 'ipv4', prefix: 16 });
  expect(sim.readVolume('local:iso/seed.iso').toString()).toBe('the seed');

  expect((await api.call(`DELETE ${VM}`)).reason).toBe('VM 100 is running - destroy failed');
  expect(await api.exit(`POST ${VM}/status/stop`)).toBe('OK');
  expect(await api.exit(`DELETE ${VM}`)).toBe('OK');
  expect(sim.state().guests).toEqual([]);
  expect(sim.state().volumes.map(({ volid }) => volid)).toEqual([IMAGE, 'local:iso/seed.iso']);
});

describe('create', () => {
  test('is anonymous until its task ends, and a repeat times out on the lock', async () => {
    const { sim, api } = await rawCluster({ seconds: { sample: 3600, lockWait: 0.1 } });
    const hold = sim.inject(holdCreate);
    const upid = await api.data(CREATE, { ...imported, name: 'a', tags: 'x', memory: 4096 });
    await expect.poll(() => hold.fired).toBe(1);

    expect(await api.get(`${VM}/config`)).toEqual({ lock: 'create', digest: expect.stringMatching(/^[0-9a-f]{40}$/) });
    const listed = async () => (await api.get('/cluster/resources', { type: 'vm' }))[0];
    const bare = { id: 'qemu/100', vmid: 100, node: 'pve1', type: 'qemu', status: 'unknown', lock: 'create' };
    expect(await listed()).toEqual(bare);
    sim.sample();
    expect((await api.call(CREATE, imported)).reason).toBe(
      "unable to create VM 100 - can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout",
    );
    expect((await api.call('POST /nodes/pve2/qemu', { vmid: 100 })).reason).toBe(
      "unable to create VM 100 - VM 100 already exists on node 'pve1'",
    );

    await hold.release();
    await api.ended(upid);
    expect(await listed()).toMatchObject({ tags: 'x', name: 'VM 100', maxmem: 512 * 2 ** 20 });
    sim.sample();
    expect(await listed()).toMatchObject({ name: 'a', maxmem: 4096 * 2 ** 20 });
  });

  test.each([
    [{ vmid: 200 }, 500, "unable to create VM 200 - CT 200 already exists on node 'pve2'"],
    [{ scsi0: 'nowhere:8' }, 500, "storage 'nowhere' does not exist"],
    [{ scsi0: 'local:8' }, 400, "storage 'local' does not support vm images"],
    [{ scsi0: `local-lvm:8,import-from=${IMAGE}` }, 400, "'import-from' requires special syntax"],
    [{ scsi0: 'local-lvm:0,import-from=local:iso/a.img' }, 400, "has wrong type 'iso'"],
    [
      { scsi0: 'local-lvm:0,import-from=local:import/a.img' },
      500,
      "unable to parse directory volume name 'import/a.img'",
    ],
    [{ scsi0: 'local-lvm:0,import-from=/tmp/a.qcow2' }, 500, 'Only root can pass arbitrary filesystem paths.'],
    [{ ide2: 'local:iso/a.iso' }, 400, "explicit 'media=cdrom' is required"],
    [{ args: '-cpu host' }, 500, "only root can set 'args' config"],
    [{ hostpci0: '0000:01:00.0' }, 500, "only root can set 'hostpci0' config for non-mapped devices"],
    [{ serial0: '/dev/ttyS0' }, 500, "only root can set 'serial0' config for real devices"],
    [{ pool: 'none' }, 403, "Permission check failed (pool 'none' does not exist)"],
    [{ name: 'a_b' }, 400, 'does not look like a valid DNS name'],
    [{ tags: 'a=b' }, 400, 'invalid characters in tag'],
  ])('refuses %j in the reply', async (params, status, text) => {
    const { sim, api } = await rawCluster({ guests: [{ vmid: 200, node: 'pve2', type: 'lxc' }] });
    expect(await api.call(CREATE, { vmid: 100, ...params })).toMatchObject({
      status,
      text: expect.stringContaining(text),
    });
    expect(sim.state().guests).toHaveLength(1);
  });

  test.each([
    [{ scsi0: 'small:0,import-from=local:import/b.qcow2' }, "failed to stat '/var/lib/vz/import/b.qcow2'"],
    [{ ide2: 'local:iso/a.iso,media=cdrom' }, "volume 'local:iso/a.iso' does not exist"],
    [
      { scsi0: `small:0,import-from=${IMAGE}` },
      `cannot import from '${IMAGE}' - not enough free space (1044480 < 2306048)`,
    ],
  ])('fails %j in the task, and frees the VMID and the disks', async (params, text) => {
    const storages = [
      { name: 'local', content: ['iso', 'import'] },
      { name: 'small', type: 'lvm', sizeGiB: 1 },
    ];
    const { sim, api } = await rawCluster({ storages });
    expect(await api.exit(CREATE, { vmid: 100, efidisk0: 'small:1', ...params })).toBe(
      `unable to create VM 100 - ${text}`,
    );
    expect(sim.state()).toMatchObject({ guests: [], volumes: [{ volid: IMAGE }] });
  });

  test.each([
    ['9.1', 'B,a'],
    ['9.2', 'a;b'],
  ])('on %s stores the tags B,a as %s', async (version, tags) => {
    const { api } = await rawCluster({ version });
    await api.task(CREATE, { vmid: 100, tags: 'B,a' });
    expect(await api.get(`${VM}/config`)).toMatchObject({ tags });
  });

  test('ends OK even if the start that it asked for fails', async () => {
    const { sim, api } = await rawCluster();
    await api.task(CREATE, { vmid: 100, start: 1, cores: 64 });
    await sim.tasksDone();
    expect(sim.state().tasks.map((task) => task.exitstatus)).toEqual([
      'OK',
      'MAX 32 vcpus allowed per VM on this node',
    ]);
  });
});

describe('power', () => {
  const stopped = (config = {}) => ({ guests: [{ vmid: 100, status: 'stopped', config }] });

  test.each([
    [{ lock: 'backup' }, 'VM is locked (backup)', ''],
    [{ template: 1 }, "you can't start a vm if it's a template", ''],
    [{ ide2: 'local:iso/gone.iso,media=cdrom' }, "volume 'local:iso/gone.iso' does not exist", ''],
    [{ hostpci0: 'mapping=gpu' }, "PCI device mapping not found for 'gpu'", ''],
    [{ net0: 'virtio,bridge=vmbr9' }, 'start failed: QEMU exited with code 1', "bridge 'vmbr9' does not exist"],
    [{ memory: 999_999 }, 'start failed: QEMU exited with code 1', 'Cannot allocate memory'],
  ])('a start with %j fails in the task', async (config, exitstatus, logged) => {
    const { api } = await rawCluster(stopped(config));
    expect(await api.task(`POST ${VM}/status/start`)).toMatchObject({
      exitstatus,
      log: expect.stringContaining(logged),
    });
  });

  test('a VM on another node counts as missing, but only once the task runs', async () => {
    const { api } = await rawCluster({ guests: [{ vmid: 100, node: 'pve2' }] });
    expect(await api.exit(`POST ${VM}/status/start`)).toBe(
      "Configuration file 'nodes/pve1/qemu-server/100.conf' does not exist",
    );
    expect(await api.exit(`POST ${VM}/status/stop`)).toBe(
      "unable to find configuration file for VM 100 on node 'pve1'",
    );
  });

  test('a second stop is fine and a second start is not', async () => {
    const { api } = await rawCluster(stopped());
    expect(await api.exit(`POST ${VM}/status/stop`)).toBe('OK');
    expect(await api.exit(`POST ${VM}/status/start`)).toBe('OK');
    expect(await api.exit(`POST ${VM}/status/start`)).toBe('VM 100 already running');
  });

  test('a stop gets past a waiting shutdown only by overruling it', async () => {
    const { api } = await rawCluster({ guests: [{ vmid: 100, agent: 'hung' }], seconds: { lockWait: 0.1 } });
    const shutdown = await api.data(`POST ${VM}/status/shutdown`);
    expect(await api.exit(`POST ${VM}/status/stop`)).toContain("can't lock file");
    expect(await api.exit(`POST ${VM}/status/stop`, { 'overrule-shutdown': 1 })).toBe('OK');
    expect((await api.ended(shutdown)).exitstatus).toBe('received interrupt');
  });

  test.each([
    ['9.1', { config: {} }, 'No QEMU guest agent configured'],
    ['9.1', { status: 'stopped' }, 'VM 100 is not running'],
    ['9.1', { agent: 'absent' }, 'QEMU guest agent is not running'],
    ['9.1', { agent: 'hung' }, "VM 100 qga command 'guest-network-get-interfaces' failed - got timeout"],
    ['8.4', { agent: 'hung' }, "VM 100 qmp command 'guest-network-get-interfaces' failed - got timeout"],
  ])('on %s the agent of a guest with %j gives an error', async (version, guest, reason) => {
    const { api } = await rawCluster({ version, guests: [{ vmid: 100, config: { agent: 1 }, ...guest }] });
    expect(await api.call(`GET ${VM}/agent/network-get-interfaces`)).toMatchObject({ status: 500, reason });
  });

  test('a guest runner gets the seed, speaks for the agent and hears of the stop', async () => {
    const events = [];
    const guestRunner = {
      start: (guest, volumes) => void events.push(`start ${guest.vmid} ${volumes.ide2.data}`),
      stop: (guest) => void events.push(`stop ${guest.vmid}`),
      agent: (_guest, command) => ({ asked: command }),
    };
    const volumes = [{ volid: 'local:iso/a.iso', data: 'seed' }];
    const config = { agent: 1, ide2: 'local:iso/a.iso,media=cdrom' };
    const { api } = await rawCluster({ ...stopped(config), volumes }, { guestRunner });
    await api.task(`POST ${VM}/status/start`);
    expect(await api.get(`${VM}/agent/get-host-name`)).toEqual({ result: { asked: 'guest-get-host-name' } });
    await api.task(`POST ${VM}/status/stop`);
    expect(events).toEqual(['start 100 seed', 'stop 100']);
  });
});

describe('destroy', () => {
  const guests = [{ vmid: 100, status: 'stopped', config: { scsi0: 'local-lvm:8' } }];

  test('protection and HA refuse in the reply, a lock only in the task', async () => {
    const { sim, api } = await rawCluster({ guests });
    sim.setProtection(100, true);
    sim.setHa(100, 'stopped');
    sim.setLock(100, 'backup');
    expect((await api.call(`DELETE ${VM}`)).reason).toBe("can't remove VM 100 - protection mode enabled");
    sim.setProtection(100, false);
    expect((await api.call(`DELETE ${VM}`)).reason).toContain('used in HA resources and purge parameter not set.');
    expect(await api.exit(`DELETE ${VM}`, { purge: 1 })).toBe('VM is locked (backup)');
  });

  test.each([
    [0, ['local-lvm:vm-100-disk-7']],
    [1, []],
  ])('destroy-unreferenced-disks=%i leaves %j', async (flag, left) => {
    const { sim, api } = await rawCluster({ guests, volumes: [{ volid: 'local-lvm:vm-100-disk-7' }] });
    await api.task(`DELETE ${VM}`, { 'destroy-unreferenced-disks': flag });
    expect(sim.state().volumes.map(({ volid }) => volid)).toEqual(left);
  });

  test('without quorum the disks go and the VM stays', async () => {
    const { sim, api } = await rawCluster({ guests, volumes: [], quorum: false });
    expect(await api.exit(`DELETE ${VM}`)).toContain('Permission denied');
    expect(sim.state()).toMatchObject({ guests: [{ vmid: 100 }], volumes: [] });
  });
});
