// The plan of a move against what Proxmox then does, with no workflow between them.
import { describe, expect, onTestFinished, test } from 'vitest';
import { explained } from '../../../src/core/reasons.ts';
import { ProxmoxClients } from '../../../src/proxmox/client/index.ts';
import { placeMachines } from '../../../src/proxmox/hosts/place.ts';
import { machineTag, seedFileName } from '../../../src/proxmox/marks.ts';
import { migrateVm, planMove } from '../../../src/proxmox/vm/migrate.ts';
import { rawCluster } from '../../support/raw-proxmox.ts';
import { claimAt, SPEC } from '../../unit/machines/records.ts';

const VM = '/nodes/pve1/qemu/100';
const UUID = '7d0c3a52-1f1e-4b8a-9d55-0a6c1f6f2b11';
const ref = { source: 'file', namespace: 'default', name: 'a' };
const SEED = `local:iso/${seedFileName(machineTag('lab', ref), UUID)}`;
const claim = claimAt('seen', { uuid: UUID });
const local = { name: 'local', content: ['iso', 'import'] };
const [thin, zfs, ceph] = [
  { name: 'thin', type: 'lvmthin' },
  { name: 'zfs', type: 'zfspool' },
  { name: 'ceph', type: 'rbd' },
];
const only = (storage: object, ...nodes: string[]) => ({ ...storage, nodes });
const ZFS_TO_LVM = [local, only(zfs, 'pve1'), only(thin, 'pve2', 'pve3')];
const UNLIKE = [{ name: 'pve1', cpuModel: 'EPYC' }, { name: 'pve2' }, { name: 'pve3' }];

/** VM 100 on pve1. With nothing against it, it goes to pve2. */
async function cluster({ config = {}, guest = {}, scheduling = {}, given = undefined, ...rest }) {
  const vm = { vmid: 100, ...guest, config: { smbios1: `uuid=${UUID}`, scsi0: 'thin:8', ...config } };
  const { sim, api: raw } = await rawCluster({
    storages: [local, thin, zfs, ceph],
    volumes: [],
    guests: [vm],
    ...rest,
  });
  const connection = { ...SPEC.cluster.connection, endpoints: [sim.url], tls: { fingerprints: [sim.fingerprint] } };
  const data = { PROXMOX_TOKENID: sim.tokenId, PROXMOX_SECRET: sim.secret };
  const clients = new ProxmoxClients({ credentials: async () => ({ connection, data }) });
  onTestFinished(() => clients.close());
  const api = await clients.connect(connection);
  const hardware = { ...SPEC.vm.hardware, networkDevice: { bridge: 'vmbr0' }, extraNetworkDevices: [], pciDevices: [] };
  const spec = { ...SPEC, cluster: { ...SPEC.cluster, connection }, vm: { ...SPEC.vm, hardware }, scheduling };

  async function plan(to?: string) {
    const planned = await planMove(api, claim, { ref, spec, from: 'pve1', to }).catch(explained);
    if ('reason' in planned) return { why: `${planned.reason}: ${planned.message}` };
    const [answer] = await placeMachines(clients, {}, [planned.request]);
    return answer.kind === 'granted'
      ? { ...answer.reservation, seed: planned.seed }
      : { why: `${answer.reason}: ${answer.message}` };
  }
  const send = (to: object) => migrateVm(api, claim, { from: { host: 'pve1' }, to }, Date.now() + 15_000);

  /** Plans, and returns the VM where that has taken it. */
  async function move() {
    const { why, placement, seed } = await plan();
    expect(why).toBeUndefined();
    if (seed) sim.setGuestConfig(100, { [seed.drive]: 'none,media=cdrom' });
    await send(placement);
    const moved = sim.state().guests[0];
    expect(moved.node).toBe(placement.host);
    return moved;
  }
  const world = { sim, raw, scheduling, plan, send, move };
  await given?.(world);
  return world;
}

const stop = ({ sim }) => sim.stopGuest(100);
const restart = ({ raw }) => raw.exit(`POST ${VM}/status/reboot`);
const snapshot = ({ sim }) => sim.snapshotGuest(100, 'before');
const dropSnapshot = ({ raw }) => raw.exit(`DELETE ${VM}/snapshot/before`);
const set =
  (changes: object) =>
  ({ raw }) =>
    raw.exit(`POST ${VM}/config`, changes);
const stopped = { status: 'stopped' };
const gpu = { config: { hostpci0: 'mapping=gpu' }, mappings: [{ id: 'gpu' }] };
const ha = { config: { scsi0: 'ceph:8' }, guest: { ha: 'started' } };
const inGroup = ({ raw }) => raw.data('PUT /cluster/ha/resources/vm:100', { group: 'db' });

describe('a VM that cannot move is known before it is tried, and moves after the cure', () => {
  // Proxmox itself refuses each of these, unless the row says `unchecked`.
  const cases = [
    {
      name: "its host's CPU type, which only waits for a restart to go",
      setUp: { config: { cpu: 'host' }, nodes: UNLIKE, given: set({ delete: 'cpu' }) },
      why: /^CannotMigrate: .*no other host has a EPYC. Restart the machine/,
      cure: restart,
      unchecked: true,
    },
    {
      name: 'a PCI device that only waits for a restart to go',
      setUp: { ...gpu, given: set({ delete: 'hostpci0' }) },
      why: /^CannotMigrate: It still runs with its device hostpci0.*Restart/,
      cure: restart,
    },
    { name: 'a mapped PCI device', setUp: gpu, why: /^CannotMigrate: .*hostpci0.*Stop the machine/, cure: stop },
    {
      name: 'a USB port of the host, though it is stopped',
      setUp: { config: { usb0: 'host=1-2' }, guest: stopped },
      why: /^CannotMigrate: .*`qm set 100 --delete usb0`/,
      cure: ({ sim }) => sim.setGuestConfig(100, { usb0: null }),
    },
    {
      name: "a disk of the host's",
      setUp: { config: { scsi1: '/dev/sdb' } },
      why: /^CannotMigrate: .*scsi1 holds \/dev\/sdb, a device of pve1/,
      cure: ({ sim }) => sim.setGuestConfig(100, { scsi1: null }),
    },
    {
      name: 'a snapshot that names the seed',
      setUp: { config: { scsi0: 'ceph:8', scsi30: `${SEED},media=cdrom` }, given: snapshot },
      why: /^CannotMigrate: Its snapshot before keeps local:iso.*`qm delsnapshot 100 before`\.$/,
      cure: dropSnapshot,
    },
    {
      name: 'a snapshot on LVM, though it is stopped',
      setUp: { guest: stopped, given: snapshot },
      why: /^CannotMigrate: Its snapshot before keeps thin:vm-100-disk-0.*before`\.$/,
      cure: dropSnapshot,
    },
    {
      name: 'a snapshot on ZFS while it runs',
      setUp: { config: { scsi0: 'zfs:8' }, given: snapshot },
      why: /^CannotMigrate: Its snapshot before .*or stop the machine first/,
      cure: stop,
    },
    {
      name: 'a stopped disk, from ZFS to LVM',
      setUp: { config: { scsi0: 'zfs:8' }, guest: stopped, storages: ZFS_TO_LVM },
      why: /^NoRoom: .*pve2 cannot take the stopped VM's disk zfs:vm-100-disk-0.*start the machine/,
      cure: ({ raw }) => raw.exit(`POST ${VM}/status/start`),
    },
    {
      name: 'an unused disk, from ZFS to LVM',
      setUp: { config: { scsi0: 'zfs:8', scsi1: 'zfs:1' }, storages: ZFS_TO_LVM, given: set({ delete: 'scsi1' }) },
      why: /^NoRoom: .*the unused disk zfs:vm-100-disk-1.*delete the disk/,
      cure: set({ delete: 'unused0' }),
    },
    {
      name: 'TPM state, from ZFS to LVM',
      setUp: { config: { scsi0: 'ceph:8', tpmstate0: 'zfs:1' }, storages: [...ZFS_TO_LVM, ceph] },
      why: /^NoRoom: .*the TPM state zfs:vm-100-disk-0.*`qm disk move`/,
      cure: async ({ sim, raw }) => {
        await sim.stopGuest(100);
        await raw.exit(`POST ${VM}/move_disk`, { disk: 'tpmstate0', storage: 'ceph', delete: 1 });
      },
    },
    {
      name: 'a pinned storage that no other host has',
      setUp: { storages: [local, only(thin, 'pve1'), zfs], scheduling: { storage: 'thin' } },
      why: /^NoRoom: .*pve2 has no storage thin.*take spec.storage out/,
      cure: ({ scheduling }) => delete scheduling.storage,
      unchecked: true,
    },
    {
      name: 'a replica on a host that is down',
      setUp: {
        config: { scsi0: 'zfs:8' },
        given: ({ sim }) => (sim.replicateGuest(100, 'pve3'), sim.setNodeOnline('pve3', false)),
      },
      why: /^NoRoom: .*pve2 is no target of its replication.*`pvesr create-local-job`/,
      cure: ({ sim }) => sim.replicateGuest(100, 'pve2'),
    },
    {
      name: 'a replication job that cannot copy one of its disks',
      setUp: {
        config: { scsi0: 'zfs:8' },
        given: (world) => (world.sim.replicateGuest(100, 'pve2'), set({ scsi1: 'thin:1' })(world)),
      },
      why: /^NoRoom: .*job 100-0, which cannot copy thin:vm-100-disk-0.*`pvesr delete`/,
      cure: async ({ raw }) => {
        await raw.data('DELETE /cluster/replication/100-0');
        await expect.poll(() => raw.get('/cluster/replication')).toEqual([]);
      },
    },
    {
      name: 'an HA rule that would take it back',
      setUp: { ...ha, haRules: [{ rule: 'db', resources: [100], nodes: 'pve1' }] },
      why: /^NoRoom: .*pve2 would lose it to pve1 again.*`ha-manager set vm:100 --failback 0`/,
      cure: ({ raw }) => raw.data('PUT /cluster/ha/resources/vm:100', { failback: 0 }),
      unchecked: true,
    },
    {
      name: 'an HA group that would take it back',
      setUp: { ...ha, version: '8.4', haGroups: [{ group: 'db', nodes: 'pve1:2,pve2:1' }], given: inGroup },
      why: /^NoRoom: .*`ha-manager groupset db --nofailback 1`/,
      cure: ({ sim }) => sim.setHaRules({ haGroups: [{ group: 'db', nodes: 'pve1:2,pve2:1', nofailback: true }] }),
      unchecked: true,
    },
    {
      name: "HA's state error",
      setUp: {
        config: { scsi0: 'ceph:8', net0: 'virtio,bridge=vmbr1' },
        guest: stopped,
        nodes: [{ name: 'pve1' }, { name: 'pve2', bridges: ['vmbr1'] }],
        given: ({ sim, raw }) => (sim.setHa(100, 'started'), expect.poll(() => haStateIn(raw)).toBe('error')),
      },
      why: /^CannotMigrate: HA has given up on it.*--state disabled/,
      cure: async ({ raw }) => {
        await raw.data('PUT /cluster/ha/resources/vm:100', { state: 'disabled' });
        await expect.poll(() => haStateIn(raw)).not.toBe('error');
      },
    },
  ];
  const haStateIn = async (raw) => (await raw.get(`${VM}/status/current`)).ha.state;

  test.for(cases)('$name', async ({ setUp, why, cure, unchecked }) => {
    const world = await cluster(setUp);
    expect((await world.plan()).why).toMatch(why);
    const targetStorages = setUp.storages && { zfs: 'thin' };
    if (!unchecked)
      await expect(world.send({ host: 'pve2', targetStorages })).rejects.toMatchObject({ reason: 'CannotMigrate' });
    await cure(world);
    await world.move();
  });
});

describe('a host that would not do is passed over, and refused when it is named', () => {
  test.for([
    {
      name: 'a strict HA rule leaves it out',
      setUp: { ...ha, haRules: [{ rule: 'db', resources: [100], nodes: 'pve1,pve3', strict: true }] },
      why: 'pve2 is not among the hosts of HA rule db',
    },
    {
      name: 'a restricted HA group leaves it out',
      setUp: {
        ...ha,
        version: '8.4',
        haGroups: [{ group: 'db', nodes: 'pve1,pve3', restricted: true }],
        given: inGroup,
      },
      why: 'pve2 is not among the hosts of HA group db',
    },
    {
      name: 'HA keeps the VM apart from one that is there',
      setUp: {
        ...ha,
        haRules: [{ rule: 'apart', resources: [100, 101], affinity: 'negative' }],
        given: ({ sim }) => {
          sim.addGuest({ vmid: 101, node: 'pve2', ha: 'started' });
          sim.addGuest({ vmid: 102, node: 'pve3', memoryMiB: 32768 });
        },
      },
      why: 'pve2 has vm:101, which an HA rule keeps apart from it',
    },
    {
      name: 'it has no replica, without which a snapshot would hold the VM too',
      setUp: { config: { scsi0: 'zfs:8' }, given: (world) => (world.sim.replicateGuest(100, 'pve3'), snapshot(world)) },
      why: 'pve2 is no target of its replication',
    },
    {
      name: 'it has another CPU',
      setUp: {
        config: { cpu: 'host' },
        nodes: [{ name: 'pve1' }, { name: 'pve2', cpuModel: 'EPYC' }, { name: 'pve3' }],
      },
      why: 'pve2 has no Simulated CPU',
    },
    {
      name: 'it lacks a device that can be migrated live',
      setUp: { ...gpu, mappings: [{ id: 'gpu', nodes: ['pve1', 'pve3'], liveMigration: true }] },
      why: 'pve2 has no device in the mapping of hostpci0',
    },
    {
      name: 'it lacks the shared storage of an ISO',
      setUp: {
        config: { ide2: 'nas:iso/a.iso,media=cdrom' },
        storages: [local, thin, only({ name: 'nas', type: 'nfs', content: ['iso'] }, 'pve1', 'pve3')],
      },
      why: 'pve2 has no storage nas',
    },
    {
      name: 'HA could not name the other storage that it has',
      setUp: { guest: ha.guest, storages: [local, only(thin, 'pve1', 'pve3'), zfs] },
      why: 'pve2 has no storage thin',
    },
  ])('$name', async ({ setUp, why }) => {
    const { plan, move } = await cluster(setUp);
    expect((await plan('pve2')).why).toContain(why);
    expect((await move()).node).toBe('pve3');
  });
});

describe('a data disk on a storage that only its host has', () => {
  const slow = (number: number, more = {}) => only({ name: `slow${number}`, type: 'lvm', ...more }, `pve${number}`);
  const config = { scsi1: 'slow1:100,serial=data' };

  test('goes to the counterpart of that storage, with its options, and is booked there', async () => {
    const { plan, move } = await cluster({ config, storages: [local, ceph, thin, slow(1), slow(2)] });
    expect((await plan()).demand.otherDisks).toEqual([{ storage: 'slow2', bytes: 100 * 2 ** 30 }]);
    expect((await move()).config).toMatchObject({
      scsi0: expect.stringMatching(/^thin:/),
      scsi1: expect.stringMatching(/^slow2:.*serial=data/),
    });
  });

  test('goes to another if that is too small', async () => {
    const { move } = await cluster({ config, storages: [local, thin, slow(1), slow(2, { sizeGiB: 50 })] });
    expect((await move()).config.scsi1).toMatch(/^thin:/);
  });

  test('rather goes to a host that has the storage too', async () => {
    const { move } = await cluster({ config, storages: [local, thin, only(slow(1), 'pve1', 'pve3'), slow(2)] });
    expect(await move()).toMatchObject({ node: 'pve3', config: { scsi1: expect.stringMatching(/^slow1:/) } });
  });

  test('counts when it is unused, too', async () => {
    const storages = [local, { ...thin, sizeGiB: 50 }, slow(1)];
    const { plan } = await cluster({ config, storages, given: set({ delete: 'scsi1' }) });
    expect((await plan()).why).toContain('free on thin, needs 108 GiB');
  });
});
