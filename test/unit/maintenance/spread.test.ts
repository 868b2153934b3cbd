import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planSpread } from '../../../src/proxmox/hosts/spread.ts';
import { groupTag } from '../../../src/proxmox/marks.ts';

const GiB = 2 ** 30;
const tag = groupTag('web');
const storages = [
  {
    name: 'lvm',
    type: 'lvmthin',
    active: true,
    shared: false,
    content: ['images'],
    totalBytes: 1e13,
    availableBytes: 1e13,
  },
  {
    name: 'local',
    type: 'dir',
    active: true,
    shared: false,
    content: ['iso', 'import'],
    totalBytes: 1e12,
    availableBytes: 1e12,
  },
];
const TIED = { reason: 'CannotMigrate', message: 'It has a device.' };

/** `counts` has the members on each host. The result is those counts afterwards. */
async function spread(counts: number[], { host = (_index) => ({}), isTied = (_vmid) => false } = {}) {
  const hosts = counts.map((_, index) => ({
    ...{ name: `pve${index}`, cpus: 64, memoryBytes: 256 * GiB, cpuLoad: 0, memoryUsedBytes: 0, storages },
    ...host(index),
  }));
  const guests = counts
    .flatMap((count, index) => Array(count).fill(`pve${index}`))
    .map((name, index) => ({ vmid: 100 + index, host: name, cpus: 1, memoryBytes: GiB, tags: [tag], managed: true }));
  const machines = guests.map(({ vmid }) => ({
    ref: { name: `m${vmid}` },
    status: { vmid, built: true, phase: 'Running' },
  }));
  const demand = { cpus: 1, memoryBytes: GiB, diskBytes: GiB, otherDisks: [], bridges: [], pciMappings: [] };
  async function examine({ ref, status: { vmid } }, from: string) {
    const existing = { placement: { host: from, vmid, storage: 'lvm', shared: false }, to: 'move' };
    const rules = { spread: { group: 'web', hard: false } };
    const request = { machine: ref.name, demand, rules, groupTag: tag, fileStorage: {}, avoidVmids: [], existing };
    return isTied(vmid) ? { why: TIED } : { request };
  }
  const plan = await planSpread({ hosts, guests, nextId: 1000 }, machines, { examine, settings: {} });
  const after = hosts.map(({ name }, index) => {
    const moved = (end: string) => plan.moves.filter((move) => move[end] === name).length;
    return counts[index] - moved('from') + moved('to');
  });
  return { ...plan, after };
}

test('any layout becomes even, with the fewest moves and no machine moved twice', () =>
  fc.assert(
    fc.asyncProperty(fc.array(fc.nat(7), { minLength: 1, maxLength: 6 }), async (counts) => {
      const { moves, after } = await spread(counts);
      const total = counts.reduce((sum, count) => sum + count);
      const shareOf = (rank: number) => Math.floor(total / counts.length) + Number(rank < total % counts.length);
      const fewest = counts
        .toSorted((a, b) => b - a)
        .reduce((sum, count, rank) => sum + Math.max(0, count - shareOf(rank)), 0);
      expect(Math.max(...after) - Math.min(...after)).toBeLessThanOrEqual(1);
      expect([moves.length, new Set(moves.map(({ ref }) => ref.name)).size]).toEqual([fewest, fewest]);
    }),
    { seed: 29, numRuns: 200 },
  ));

test.for([
  { name: 'cordoned', host: { cordoned: true } },
  { name: 'offline', host: { unavailable: 'it is offline' } },
  { name: 'full', host: { memoryBytes: GiB / 2 } },
])('a host that is $name takes nothing', async ({ host }) => {
  expect((await spread([4, 0, 0], { host: (index) => (index === 2 ? host : {}) })).after).toEqual([2, 2, 0]);
});

test('another moves in place of one that is tied, which is named only if it matters', async () => {
  expect(await spread([2, 0], { isTied: (vmid) => vmid === 101 })).toMatchObject({ after: [1, 1], tied: [] });
  expect(await spread([2, 0], { isTied: () => true })).toMatchObject({
    after: [2, 0],
    tied: [{ why: TIED }, { why: TIED }],
  });
});
