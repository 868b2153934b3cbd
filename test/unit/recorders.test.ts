import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

test.each([
  { script: 'scripts/record-histories.js', file: 'test/histories/1.2.3.json.br' },
  { script: 'test/release/record.js', file: 'test/release/1.2.3/values.json' },
])('$script refuses a version that is on record', ({ script, file }) => {
  const cwd = mkdtempSync(join(tmpdir(), 'slipway-recorder-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, 'package.json'), JSON.stringify({ version: '1.2.3' }));
  mkdirSync(dirname(join(cwd, file)), { recursive: true });
  writeFileSync(join(cwd, file), 'as released');

  // With no PATH, a script that failed to refuse could start nothing.
  const options = { cwd, env: { PATH: cwd }, encoding: 'utf8' };
  const { status, stderr } = spawnSync(process.execPath, [resolve(script)], options);

  expect({ status, stderr }).toEqual({ status: 1, stderr: expect.stringContaining('Raise the version') });
  expect(readFileSync(join(cwd, file), 'utf8')).toBe('as released');
});
