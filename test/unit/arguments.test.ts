import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { escapeControls } from '../../src/cli/text.ts';
import { InputError, Slipway } from '../../src/index.ts';

test.for([
  ['apply', { files: 'machines.yaml' }, 'files: must be a list of paths'],
  ['plan', undefined, 'expected object'],
  ['delete', { names: 'web-1' }, 'names: must be a list of names'],
  ['delete', { names: ['web-1'], forget: 'true' }, 'forget: '],
  ['delete', { names: ['web-1'], Forget: true }, '"Forget"'],
  ['apply', { files: [], prune: true, comfirm: () => false }, '"comfirm"'],
  ['retry', { names: 'web-1' }, 'or "failed"'],
])('%s(%j) is one clear error', async ([operation, options, message]) => {
  const slipway = new Slipway({ env: { SLIPWAY_HOME: '/nonexistent' } });
  const error = await slipway[operation](options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.problems).toMatchObject([{ message: expect.stringContaining(message) }]);
});

test('YAML output holds no control that a terminal acts on, and reads back the same', () => {
  const item = { message: 'red \u009b31m\u007f', lines: 'one\ntwo \u0085' };
  const yaml = escapeControls(stringify(item, { lineWidth: 0 }));
  expect([/[\u007f-\u009f]/.test(yaml), parse(yaml)]).toEqual([false, item]);
});
