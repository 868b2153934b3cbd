import { expect, test } from 'vitest';
import { bullets, escapeMarkdown, inNamespace, progressBar, table } from '../../src/core/markdown.ts';

test.for([
  ['a command', 'Run `slipway apply --adopt` now', 'Run `slipway apply --adopt` now'],
  ['a flag in prose', 'add --disrupt', 'add \\-\\-disrupt'],
  ['JSON', 'send {"forget": true}.', 'send `{"forget": true}`.'],
  ['an address, which would become a fraction', 'has 10.0.0.1/24.', 'has `10.0.0.1/24`.'],
  ['a link', '![a](https://x.example)', '\\!\\[a\\](https\\://x.example)'],
  ['HTML and emphasis', '<b>*a*</b>', '\\<b\\>\\*a\\*\\</b\\>'],
  ['a backtick with no partner', 'a ` [b]', 'a \\` \\[b\\]'],
  ['a backslash before code', '\\`[a](b)`', '\\\\`[a](b)`'],
  ['further lines', '- a\n\n# b', '\\- a \\# b'],
])('escapeMarkdown keeps %s as it reads', ([, text, markdown]) => {
  expect(escapeMarkdown(text)).toBe(markdown);
});

test.for([
  ['`slipway retry a` or `slipway start a`', '`slipway retry a -n prod` or `slipway start a -n prod`'],
  ['`slipway retry a -n prod`', '`slipway retry a -n prod`'],
  ['`slipway worker --controllers`, `slipway replace` and `qm set 100`', undefined],
])('%s names its namespace once, if it acts on one', ([markdown, wanted = markdown]) => {
  expect([inNamespace(markdown, 'prod'), inNamespace(markdown, 'default')]).toEqual([wanted, markdown]);
});

test('a cell cannot end its table', () => {
  expect(
    table([
      ['A', 'B'],
      ['x\n```\n', 'y'],
    ]),
  ).toBe('```\nA   B\nx   y\n```');
});

test('a long list says how much it leaves out', () => {
  expect(bullets(['a', 'b', 'c'], String, 1)).toBe('- a\n- and 2 more');
});

test('a bar is full only at the end', () => {
  expect([progressBar(99, 100), progressBar(0, 0)]).toEqual(['`█████████░`', '`██████████`']);
});
