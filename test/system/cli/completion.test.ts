import { execFileSync } from 'node:child_process';
import { existsSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { createCli } from '../../support/cli.ts';

const cli = createCli();
symlinkSync(resolve('dist/cli/main.js'), join(cli.folder, 'slipway'));
afterAll(() => cli.dispose());

/** What bash offers after Tab at the end of this line. */
function offered(line: string) {
  const script = `eval "$(slipway completion bash)"
    COMP_WORDS=(slipway "$@"); COMP_CWORD=$#; _slipway; echo "\${COMPREPLY[*]}"`;
  const env = { PATH: `${cli.folder}:${process.env.PATH}`, SLIPWAY_HOME: cli.home };
  return execFileSync('bash', ['--norc', '-c', script, 'bash', ...line.split(' ')], { env, encoding: 'utf8' }).trim();
}

test.each([
  { name: 'a command', line: 'dow', want: 'down' },
  { name: 'a flag of that command only', line: 'delete web-1 --fo', want: '--forget' },
  { name: "a flag's values", line: 'apply -f get --wait ', want: 'running address none' },
  { name: 'a kind', line: 'get -n lab mach', want: 'machines' },
  { name: 'nothing of its own for a file, which bash completes', line: 'apply -f ', want: '' },
])('bash is offered $name', ({ line, want }) => {
  expect(offered(line).split(' ').sort()).toEqual(want.split(' ').sort());
  expect(existsSync(cli.home)).toBe(false);
});
