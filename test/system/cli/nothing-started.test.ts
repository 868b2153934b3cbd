// What must leave no trace: bad input, and a dry run.
import { spawnSync } from 'node:child_process';
import { existsSync, openSync } from 'node:fs';
import { afterAll, afterEach, expect, test } from 'vitest';
import { createCli } from '../../support/cli.ts';
import { IMAGE_URL, labManifest, writesTo } from '../../support/manifests.ts';
import { startSimulator } from '../../support/simulator.ts';

const cli = createCli();
const simulator = await startSimulator();
afterAll(() => Promise.all([cli.dispose(), simulator.close()]));

afterEach(() => {
  expect(existsSync(cli.home)).toBe(false);
  expect(writesTo(simulator)).toEqual([]);
});

test.runIf(existsSync('/dev/full'))('a full stdout is an error of one line', () => {
  const stdio = ['ignore', openSync('/dev/full', 'w'), 'pipe'];
  const { status, stderr } = spawnSync(process.execPath, ['dist/cli/main.js', 'completion', 'bash'], {
    stdio,
    env: cli.env,
  });
  expect([status, String(stderr)]).toEqual([
    1,
    expect.stringMatching(/^error: The output cannot be written: ENOSPC.*\n$/),
  ]);
});

test('all that is wrong with the files is reported at once, with file, line and field', async () => {
  const text = labManifest(simulator, {
    good: {},
    misspelt: { hardware: { memroy: 4096 } },
    size: { hardware: { disk: '100Gb' } },
    packed: { image: { url: 'https://images.example/disk.raw.zip' } },
  });
  const files = [cli.write('lab.yaml', text), cli.write('broken.yaml', 'kind: [\n'), 'missing.yaml'];
  const lineOf = (part: string) => text.split('\n').findIndex((line) => line.includes(part)) + 1;

  const { code, stdout, stderr } = await cli.run(['apply', ...files.flatMap((file) => ['-f', file])]);

  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toContain(`lab.yaml:${lineOf('memroy')}: spec.hardware.memroy`);
  expect(stderr).toContain(`lab.yaml:${lineOf('100Gb')}: spec.hardware.disk`);
  expect(stderr).toContain(`lab.yaml:${lineOf('.zip')}: spec.image.url`);
  expect(stderr).toMatch(/broken\.yaml:\d/);
  expect(stderr).toContain('missing.yaml: cannot be read');
});

test('a name that no file could have is reported with its line, wherever it leads to a Secret', async () => {
  const text = labManifest(simulator, { 'wëb 1': { cloudInit: { user: { packages: ['jq'] } } } });
  const input = text.replace(/(secretRef:\s+name:) .*/, '$1 ../é');
  const { code, stderr } = await cli.run(['apply', '-f', '-'], { input });
  expect(code).toBe(2);
  expect(stderr).toMatch(/stdin:\d+: spec.serverRef.secretRef.name/);
  expect(stderr).toMatch(/stdin:\d+: metadata.name/);
});

test.each([
  { line: 'apply -f good.yaml --timeout 5', want: 'such as 90s' },
  { line: 'apply -f empty.yaml', want: 'nothing to apply' },
  { line: 'get machnies', want: 'There is no kind' },
  { line: 'describe ../up', want: 'There is no kind' },
  { line: 'retry', want: '--failed' },
  { line: 'delete -f good.yaml', want: 'Add --yes' },
  { line: 'orphans -f empty.yaml', want: 'no ProxmoxCluster' },
  { line: 'worker --scheduler-plugin-config missing.yaml', want: 'missing.yaml cannot be read' },
  { line: 'worker --scheduler-plugin-config good.yaml', want: 'good.yaml:1: ' },
  { line: 'sim proxmox --config good.yaml', want: 'good.yaml: ' },
])('`$line` exits 2 and names the cure', async ({ line, want }) => {
  cli.write('good.yaml', labManifest(simulator, { good: {} }));
  cli.write('empty.yaml', '# Nothing yet.\n');
  const { code, stderr } = await cli.run(line.split(' '));
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(want) });
});

test('a dry run shows placements and one download for each storage', async () => {
  const input = labManifest(simulator, { a: { node: 'pve2' }, b: { node: 'pve2' } });
  const { code, stdout } = await cli.run(['apply', '--dry-run', '-f', '-'], { input });
  expect(code).toBe(0);
  expect(
    stdout
      .trimEnd()
      .split('\n')
      .slice(1)
      .map((line) => line.replace(/ +/g, ' ')),
  ).toEqual([
    'a created pve2 100 local-lvm',
    'b created pve2 101 local-lvm',
    `Would download ${IMAGE_URL} to local on pve2.`,
  ]);
});

test('a dry run exits 1 for a machine that fits nowhere, with the numbers', async () => {
  const input = labManifest(simulator, { huge: { hardware: { memory: 1024 * 1024 } } });
  const { code, stderr } = await cli.run(['apply', '--dry-run', '-f', '-'], { input });
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/huge:\n {2}NoHostFits: .*128 GiB/) });
});
