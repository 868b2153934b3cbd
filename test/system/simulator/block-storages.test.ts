// What Proxmox VE 9.2.11 does on LVM-thin and on ZFS, but for the migration, which follows its source.
import { expect, test } from 'vitest';
import { rawCluster } from '../../support/raw-proxmox.ts';

const MiB = 2 ** 20;
const VM = '/nodes/pve1/qemu';
const DISKS = '/nodes/pve1/storage/disks';

/** VM 900 has a disk that was asked for in no whole MiB. */
async function withDisk(storage: object) {
  const { api } = await rawCluster({ storages: [{ name: 'disks', sizeGiB: 100, ...storage }], volumes: [] });
  await api.task(`POST ${VM}`, { vmid: 900, scsi0: 'disks:0.001' });
  const driveOf = async (vmid: number, vms = VM) => (await api.get(`${vms}/${vmid}/config`)).scsi0;
  const resize = (size: string, vmid = 900) => api.exit(`PUT ${VM}/${vmid}/resize`, { disk: 'scsi0', size });
  const link = async () => {
    await api.task(`POST ${VM}/900/template`);
    await api.task(`POST ${VM}/900/clone`, { newid: 901 });
  };
  return { api, driveOf, resize, link };
}

test.each([
  { type: 'lvmthin', blank: 4, grown: 12 },
  { type: 'zfspool', blank: 2, grown: 11 },
])('$type rounds sizes up, and the config learns that from a migration', async ({ type, blank, grown }) => {
  const { api, driveOf, resize } = await withDisk({ type });
  const sizes = async () => [await driveOf(900), (await api.get(`${DISKS}/content`))[0].size / MiB];
  expect(await sizes()).toEqual(['disks:vm-900-disk-0,size=1049K', blank]);
  expect(await resize('10241K')).toBe('OK');
  expect(await sizes()).toEqual(['disks:vm-900-disk-0,size=10241K', grown]);
  expect(await resize('10242K')).toBe('shrinking disks is not supported');
  await api.task(`POST ${VM}/900/migrate`, { target: 'pve2' });
  expect(await driveOf(900, '/nodes/pve2/qemu')).toBe(`disks:vm-900-disk-0,size=${grown}M`);
});

test.each([
  {
    type: 'lvmthin',
    drive: 'disks:vm-901-disk-0,size=4M',
    entry: { volid: 'disks:vm-901-disk-0', size: 4 * MiB, ctime: expect.any(String) },
    destroy: 'OK',
  },
  {
    type: 'zfspool',
    drive: 'disks:base-900-disk-0/vm-901-disk-0,size=2M',
    entry: {
      ...{ volid: 'disks:base-900-disk-0/vm-901-disk-0', size: 2 * MiB },
      ...{ name: 'vm-901-disk-0', parent: 'base-900-disk-0@__base__' },
    },
    destroy: "base volume 'disks:base-900-disk-0' is still in use by linked cloned",
  },
])('on $type, destroying the template of a linked clone ends with "$destroy"', async ({ type, ...want }) => {
  const { api, driveOf, link } = await withDisk({ type });
  await link();
  expect(await driveOf(901)).toBe(want.drive);
  expect(await api.exit(`DELETE ${VM}/900`)).toBe(want.destroy);
  expect(await api.get(`${DISKS}/content`, { vmid: 901 })).toEqual([
    { content: 'images', format: 'raw', vmid: 901, ...want.entry },
  ]);
});

test('ZFS that is not sparse refuses a growth beyond its room, and reserves nothing for a clone', async () => {
  const { api, resize, link } = await withDisk({ type: 'zfspool' });
  expect(await resize('500G')).toBe(
    "zfs error: cannot set property for 'disks/vm-900-disk-0': size is greater than available space",
  );
  await resize('10G');
  await link();
  expect(await resize('20G', 901)).toBe('OK');
  expect(await api.get(`${DISKS}/status`)).toMatchObject({ used: 10 * 1024 * MiB });
});

test.each([
  {
    type: 'lvmthin',
    attach: 'no such logical volume disks/vm-900-disk-9',
    measure: `can't get size of '/dev/disks/vm-900-disk-9':   Failed to find logical volume "disks/vm-900-disk-9"`,
  },
  {
    type: 'zfspool',
    attach: "timeout: no zvol device link for 'vm-900-disk-9' found after 300 sec.",
    measure: "zfs error: cannot open 'disks/vm-900-disk-9': dataset does not exist",
  },
])('$type has its own words for a disk that is missing, and deletes one gladly', async ({ type, attach, measure }) => {
  const { api } = await withDisk({ type });
  const volume = `${DISKS}/content/disks:vm-900-disk-9`;
  expect(await api.exit(`POST ${VM}/900/config`, { scsi1: 'disks:vm-900-disk-9' })).toBe(attach);
  expect(JSON.parse((await api.call(`GET ${volume}`)).text).message).toContain(measure);
  expect(await api.exit(`DELETE ${volume}`)).toBe('OK');
});
