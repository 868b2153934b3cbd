import { expect, test } from 'vitest';
import { GiB } from '../../../src/core/sizes.ts';
import { files, host, hostOf, hostsNamed, placeIn, placeOne, reservation, storage, times } from './cluster.ts';

/** An unwritten pool of 100 GiB, with disks of these sizes for VM 200, 201 and so on. A request asks for 50 GiB. */
const pool = (sizes: number[], rest = {}) =>
  storage('local-lvm', {
    ...{ totalBytes: 100 * GiB, availableBytes: 100 * GiB },
    disks: sizes.map((gib, index) => ({ vmid: 200 + index, bytes: gib * GiB })),
    ...rest,
  });
const hostsWith = (...pools) => pools.map((one, index) => host(`pve${index + 1}`, { storages: [files, one] }));
const disk = (gib: number) => ({ demand: { diskBytes: gib * GiB } });
const existing = (to, ask = {}) => ({ ...ask, existing: { to, placement: reservation(200).placement } });
const growBy = (gib: number) =>
  existing('grow', { demand: { diskBytes: 0, otherDisks: [{ storage: 'local-lvm', bytes: gib * GiB }] } });
const successor = { rules: { successor: true } };

test.each([
  { name: 'takes a disk that reaches twice the size', pool: pool([150]), want: 'Chosen' },
  { name: 'refuses one that passes it', pool: pool([100, 51]), want: 'StorageOvercommitted' },
  { name: 'follows the annotation', pool: pool([250]), ask: { rules: { settings: { diskOvercommit: 3 } } } },
  { name: 'can be turned off', pool: pool([900]), defaults: { diskOvercommit: false } },
  {
    name: 'counts a build whose disk is not made yet',
    pool: pool([150]),
    reservations: [reservation(300, disk(1))],
    want: 'StorageOvercommitted',
  },
  {
    name: 'counts a build once when its disk is made',
    pool: pool([40, 110]),
    reservations: [reservation(200, disk(40))],
  },
  {
    name: 'counts a growth on top of the disk',
    pool: pool([150]),
    reservations: [{ ...reservation(200, disk(1)), grows: true }],
    want: 'StorageOvercommitted',
  },
  {
    name: 'frees the whole disks of a VM that goes',
    pool: pool([50, 150]),
    reservations: [{ ...reservation(200, disk(0)), grows: true, goes: true }],
  },
  {
    name: 'counts the used space where the token sees no disks',
    pool: pool([], { availableBytes: 60 * GiB }),
    defaults: { diskOvercommit: 0.8 },
    want: 'StorageOvercommitted',
  },
  { name: 'does not take an unread storage for empty', pool: pool([], { whyUnlisted: 'No.' }), want: 'DisksUnlisted' },
  { name: 'lets a successor pass it', pool: pool([900]), ask: successor },
  {
    name: 'gives even a successor only space that is free',
    pool: pool([900], { availableBytes: 49 * GiB }),
    ask: successor,
    want: 'InsufficientStorage',
  },
])('the bound on overcommit $name', ({ pool: one, ask, want = 'Chosen', reservations, defaults }) => {
  expect(placeOne({ hosts: hostsWith(one), reservations, defaults }, ask).verdicts[0].reason).toBe(want);
});

test('a refusal has the numbers and the cure', () => {
  expect(placeOne({ hosts: hostsWith(pool([160])) }).refusal.message).toBe(
    'No host fits: pve1 has 40 GiB left to promise on local-lvm (160 GiB promised of 100 GiB × 2), needs 50 GiB. ' +
      'It is placed as soon as one does: delete disks that are not needed, ask for smaller ones or raise ' +
      'slipway/disk-overcommit.',
  );
});

test('a shared storage has one bound for all hosts', () => {
  const hosts = hostsNamed(2, { storages: [files, pool([140], { shared: true })] });
  expect(placeIn({ hosts }, times(2)).map(hostOf)).toEqual(['pve1', 'NoHostFits']);
});

test('another storage of the host is taken if it is within the bound', () => {
  const hosts = [host('pve1', { storages: [files, pool([160]), storage('zfs')] })];
  expect(placeOne({ hosts }).placement.storage).toBe('zfs');
});

test('on a storage beyond the bound, a VM may grow in anything but its disks', () => {
  const hosts = hostsWith(pool([300]));
  expect(hostOf(placeOne({ hosts }, existing('grow', disk(0))))).toBe('pve1');
  expect(placeOne({ hosts }, growBy(1)).refusal.message).toMatch(/300 GiB promised of 100 GiB × 2.*disk-overcommit/);
});

test.each([{}, { storage: 'local-lvm' }])(
  'a move with the rules %o passes the bound only if it must, and says so',
  (rules) => {
    const move = {
      rules,
      existing: { ...existing('move').existing, localStorages: [{ name: 'local-lvm', type: 'lvmthin' }] },
    };
    const within = placeOne({ hosts: hostsWith(pool([50]), pool([300]), pool([100])) }, move);
    expect([hostOf(within), within.warnings]).toEqual(['pve3', []]);
    const beyond = placeOne({ hosts: hostsWith(pool([50]), pool([300])) }, move);
    expect([hostOf(beyond), beyond.warnings]).toEqual(['pve2', [expect.stringMatching(/300 GiB promised.*anyway/)]]);
  },
);
