import { expect, test } from 'vitest';
import { changesBetween } from '../../../src/core/machine/field-changes.ts';
import { specWith } from './records.ts';

const nic = { model: 'virtio', bridge: 'vmbr0', firewall: true };
const disks = (...sizes) => sizes.map((size) => ({ size }));

test.for([
  { name: 'memory takes a restart', path: 'hardware.memory', from: 2048, to: 1024, want: ['restart'] },
  { name: 'a CPU limit is live, though its name begins like cpu', path: 'hardware.cpuLimit', to: 1, want: ['live'] },
  { name: 'tags are live', path: 'options.tags', from: ['a'], to: ['b', 'c'], want: ['live'] },
  { name: "a balloon's size is live", path: 'options.balloon', from: 512, to: 1024, want: ['live'] },
  { name: 'turning the balloon off takes a restart', path: 'options.balloon', from: 512, to: 0, want: ['restart'] },
  { name: 'a disk grows live', path: 'hardware.disk', from: '20G', to: '1T', want: ['live'] },
  { name: 'a disk cannot shrink', path: 'hardware.disk', from: '1T', to: '900G', want: ['new VM'] },
  { name: 'a + size grows live', path: 'hardware.disk', from: '+1G', to: '+2G', want: ['live'] },
  { name: "a + size is no size without the image's", path: 'hardware.disk', from: '1G', to: '+9G', want: ['new VM'] },
  { name: 'with that it is', path: 'hardware.disk', from: '+9G', to: '10G', imageBytes: 2 ** 30, want: ['live'] },
  {
    name: 'a disk is added and another grown',
    path: 'hardware.extraDisks',
    from: disks('1G'),
    to: disks('2G', '1G'),
    want: ['live', 'live'],
  },
  {
    name: 'the last disk is dropped',
    path: 'hardware.extraDisks',
    from: disks('1G', '2G'),
    to: disks('1G'),
    want: ['live'],
  },
  {
    name: 'the first disk is not',
    path: 'hardware.extraDisks',
    from: disks('1G', '2G'),
    to: disks('2G'),
    want: ['new VM', 'live'],
  },
  {
    name: 'a disk moves to another storage live',
    path: 'hardware.extraDisks',
    from: disks('1G'),
    to: [{ size: '1G', storage: 'b' }],
    want: ['live'],
  },
  ...[
    { name: 'a rate limit is live', to: { rate: '10' }, want: 'live' },
    { name: 'so is the firewall', to: { firewall: false }, want: 'live' },
    { name: 'so is plugging the cable in', from: { linkDown: true }, want: 'live' },
    { name: 'pulling it cuts the guest off', to: { linkDown: true }, want: 'restart' },
    { name: 'so does another VLAN', to: { tag: 2 }, want: 'restart' },
    { name: 'so does another bridge', to: { bridge: 'vmbr1' }, want: 'restart' },
    { name: 'a further trunk is live', from: { trunks: [2] }, to: { trunks: [2, 3] }, want: 'live' },
    { name: 'one trunk less is not', from: { trunks: [2, 3] }, to: { trunks: [2] }, want: 'restart' },
    { name: 'the first trunk shuts all other VLANs out', to: { trunks: [2] }, want: 'restart' },
    { name: 'another model unplugs the NIC', to: { model: 'e1000' }, want: 'restart' },
    { name: 'so do more queues', to: { queues: 4 }, want: 'restart' },
    { name: 'virtio tells the guest its MTU at a boot', to: { mtu: 9000 }, want: 'restart' },
    { name: "the bridge's MTU is not in the seed", from: { mtu: 1 }, to: { mtu: 9000 }, want: 'restart' },
    { name: 'an MTU from the seed stays in the guest', from: { mtu: 9000 }, to: { mtu: 1400 }, want: 'new VM' },
    { name: 'even if it is taken out', from: { mtu: 9000 }, want: 'new VM' },
    { name: 'no other model tells it', from: { model: 'e1000' }, to: { model: 'e1000', mtu: 9000 }, want: 'new VM' },
  ].map(({ name, from, to, want }) => ({
    ...{ name, path: 'hardware.networkDevice' },
    ...{ from: { ...nic, ...from }, to: { ...nic, ...to }, want: [want] },
  })),
  {
    name: 'a NIC is not taken from a running guest',
    path: 'hardware.extraNetworkDevices',
    from: [nic],
    to: [],
    want: ['restart'],
  },
  {
    name: 'a MAC is in the seed',
    path: 'hardware.networkDevice',
    from: nic,
    to: { ...nic, macAddr: 'x' },
    want: ['new VM'],
  },
  { name: 'a NIC is added live', path: 'hardware.extraNetworkDevices', from: [], to: [nic], want: ['live'] },
  {
    name: 'but not with an address',
    path: 'hardware.extraNetworkDevices',
    from: [],
    to: [{ ...nic, ipConfig: {} }],
    want: ['new VM'],
  },
  { name: 'an address is in the seed', path: 'network.ipConfig.ip', to: '192.0.2.1/24', want: ['new VM'] },
  {
    name: 'so is bootstrap data',
    path: 'bootstrap',
    from: { name: 'a', key: 'a' },
    to: { name: 'b', key: 'b' },
    want: ['new VM'],
  },
  { name: 'the firmware made the disk', path: 'hardware.bios', to: 'ovmf', want: ['new VM'] },
])('$name', ({ path, from, to, imageBytes, want }) => {
  const [before, after] = [from, to].map((value) => specWith(`vm.${path}`, value).vm);
  expect(changesBetween(before, after, imageBytes).map(({ cost }) => cost)).toEqual(want);
});
