import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatTable } from '../../src/cli/table.ts';

const terminal = (columns: number) => ({ stream: { isTTY: true, columns } });

const MACHINES = [
  ['NAME', 'PHASE', 'HOST', 'ADDRESS', 'AGE'],
  ['control-plane-1', 'Running', 'pve1', '2001:db8::10', '3m'],
  ['worker-1', 'Provisioning', 'pve2', '-', '5s'],
];

test('a pipe gets one line for each row, however long', () => {
  const message = 'word '.repeat(100).trim();
  expect(formatTable([['a', message]], { stream: { isTTY: false }, titles: [] })).toBe(`a  ${message}`);
});

test('the last column is wrapped where it has room', () => {
  const rows = [
    ['NAME', 'WHY'],
    ['web-1', 'No host has enough memory for this machine.'],
  ];
  expect(formatTable(rows, terminal(36)).split('\n')).toEqual([
    'NAME   WHY',
    'web-1  No host has enough memory for',
    '       this machine.',
  ]);
});

test('columns that do not fit go under each row, with their titles', () => {
  expect(formatTable(MACHINES, terminal(40)).split('\n')).toEqual([
    'NAME             PHASE         HOST',
    'control-plane-1  Running       pve1',
    '    address: 2001:db8::10  age: 3m',
    'worker-1         Provisioning  pve2',
    '    age: 5s',
  ]);
});

test('later rows line up with those that were printed before', () => {
  const [titles, , row] = MACHINES;
  expect(formatTable([row], { ...terminal(40), titles, atLeast: [15, 12, 4, 12, 3] })).toBe(
    'worker-1         Provisioning  pve2\n    age: 5s',
  );
});

test('no line is wider than the terminal, and no word is lost', () => {
  const cell = fc.array(fc.stringMatching(/^[a-z]{1,20}$/), { maxLength: 6 }).map((words) => words.join(' '));
  const rows = fc.array(fc.array(cell, { minLength: 1, maxLength: 8 }), { minLength: 1, maxLength: 5 });
  const wordsOf = (text: string) => text.split(/\s+/).filter(Boolean);
  fc.assert(
    fc.property(rows, fc.integer({ min: 30, max: 120 }), (cells, columns) => {
      const text = formatTable(cells, { ...terminal(columns), indent: '  ', titles: [] });
      expect(text.split('\n').filter((line) => line.length > columns)).toEqual([]);
      expect(wordsOf(text)).toEqual(wordsOf(cells.flat().join(' ')));
    }),
    { seed: 1, numRuns: 300 },
  );
});
