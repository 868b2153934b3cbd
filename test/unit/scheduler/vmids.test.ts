import fc from 'fast-check';
import { RE2JS } from 're2js';
import { expect, test } from 'vitest';
import { matchingNumbers } from '../../../src/core/scheduler/vmids.ts';
import { guest, placeIn, placeOne, reservation, times, vmidOf } from './cluster.ts';

const world = {
  guests: [guest(100, { name: 'db' }), guest(102, { type: 'lxc' }), guest(103, { name: 'noble', template: true })],
  reservations: [reservation(104)],
  nextId: 101,
};
const range = { from: 100, to: 105 };

test.each([
  { name: 'counts up from the next free one, past every holder', asks: times(3), want: [101, 105, 106] },
  { name: "starts where the datacenter's range does", nextId: 5000, asks: times(1), want: [5000] },
  { name: "skips the CSI plugin's", nextId: 9998, asks: times(2), want: [9998, 10_000] },
  { name: 'skips those found taken', asks: [{ avoidVmids: [101, 105] }], want: [106] },
  { name: 'leaves free what a later request pins', asks: [{}, { rules: { vmID: 101 } }], want: [105, 101] },
  { name: 'gives a pin to the first who asks', asks: times(2, { rules: { vmID: 200 } }), want: [200, 'VmidTaken'] },
  { name: 'takes a pin over a range', asks: [{ rules: { vmID: 200, vmidRange: range } }], want: [200] },
  { name: 'takes a range over a regex', asks: [{ rules: { vmidRange: range, vmidRegex: '7' } }], want: [101] },
  { name: 'uses a range to its end', asks: times(3, { rules: { vmidRange: range } }), want: [101, 105, 'NoVmidFree'] },
  { name: 'uses a range below the next free one', nextId: 5000, asks: [{ rules: { vmidRange: range } }], want: [101] },
  { name: 'gives none below 100', asks: [{ rules: { vmidRange: { from: 1, to: 100 } } }], want: ['NoVmidFree'] },
  { name: 'matches a regex anywhere', asks: times(3, { rules: { vmidRegex: '2' } }), want: [112, 120, 121] },
  { name: 'finds a match far away', asks: [{ rules: { vmidRegex: '^9\\d{7}5$' } }], want: [900_000_005] },
  { name: 'ends when matches lie below', asks: [{ rules: { vmidRegex: '^(42|100)$' } }], want: ['NoVmidFree'] },
  { name: 'ends when no number matches', asks: [{ rules: { vmidRegex: '\\d+x|\\d{10}' } }], want: ['NoVmidFree'] },
  {
    name: 'keeps searches of different kinds apart',
    asks: [{ rules: { vmidRegex: '5$' } }, {}, { rules: { vmidRange: range } }, {}],
    want: [105, 101, 'NoVmidFree', 106],
  },
])('$name', ({ asks, want, nextId = world.nextId }) => {
  expect(placeIn({ ...world, nextId }, asks).map(vmidOf)).toEqual(want);
});

test.each([
  [100, 'VM db on pve1'],
  [102, 'a container on pve1'],
  [103, 'template noble on pve1'],
  [104, 'machine/file/default/earlier, which is being built on pve1'],
  [777, 'a guest that the token may not see'],
])('a pin on %i is refused as belonging to %s', (vmID, holder) => {
  expect(placeOne(world, { rules: { vmID }, avoidVmids: [777] }).refusal).toEqual({
    reason: 'VmidTaken',
    message: `VMID ${vmID} belongs to ${holder}. Free it, or change or remove spec.vmID; for several machines, use the annotation vmid.qemu-scheduler/range.`,
  });
});

test('a full range is named with its annotation, and no host is chosen', () => {
  const { refusal, verdicts } = placeOne(world, { rules: { vmidRange: { from: 102, to: 104 } } });
  expect(refusal.message).toMatch(/^No VMID from 102 to 104 is free. Widen vmid.qemu-scheduler\/range/);
  expect(verdicts).toMatchObject([{ reason: 'Fits' }]);
});

test('the search for matches finds what trying each number finds', () => {
  const atoms = [
    '0',
    '1',
    '7',
    'x',
    '.',
    '(?s:.)',
    '\\d',
    '[2-5]',
    '[^1]',
    '^',
    '$',
    '(?m:^)',
    '\\z',
    '\\b',
    '\\B',
    '(?i:1)',
  ];
  const { pattern } = fc.letrec((tie) => ({
    pattern: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(...atoms),
      fc.array(tie('pattern'), { minLength: 2, maxLength: 4 }).map((parts) => parts.join('')),
      fc.tuple(tie('pattern'), tie('pattern')).map(([a, b]) => `(${a}|${b})`),
      fc.tuple(tie('pattern'), fc.constantFrom('*', '+', '?', '{2}', '*?')).map(([a, repeat]) => `(?:${a})${repeat}`),
    ),
  }));
  const agrees = (text, from) => {
    const compiled = RE2JS.compile(text);
    const numbers = Array.from({ length: 301 }, (_, index) => from + index);
    expect([...matchingNumbers(text, from, from + 300)]).toEqual(numbers.filter((each) => compiled.test(`${each}`)));
  };
  fc.assert(fc.property(pattern, fc.constantFrom(1, 100, 850, 99_900), agrees), { seed: 1, numRuns: 300 });
});
