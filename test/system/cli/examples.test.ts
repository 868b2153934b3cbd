import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createCli } from '../../support/cli.ts';
import { fillVariables, labManifest } from '../../support/manifests.ts';

const SIMULATOR_CONFIG = 'simulator.yaml';
/** The recipes have a test of their own. */
const manifests = readdirSync('examples', { recursive: true, encoding: 'utf8' }).filter(
  (path) => /\.\w+$/.test(path) && !/^(k3s|talos)\/|^kubeconfig/.test(path) && path !== SIMULATOR_CONFIG,
);

const cli = createCli();
let simulator: ReturnType<typeof cli.start>;
beforeAll(() => {
  simulator = cli.start(['sim', 'proxmox', '--config', resolve('examples', SIMULATOR_CONFIG)]);
});
afterAll(() => cli.dispose());

async function access() {
  await expect.poll(() => simulator.output.stdout).toMatch(/\n$/);
  return JSON.parse(simulator.output.stdout);
}

test.each(manifests)('examples/%s passes a dry run', async (path) => {
  const text = readFileSync(join('examples', path), 'utf8');
  const cluster = text.includes('that has been applied') ? `${labManifest(await access(), {})}---\n` : '';
  const input = cluster + fillVariables(text, await access(), { SSH_PUBLIC_KEY: 'ssh-ed25519 AAAA example' });
  const { code, stdout, stderr } = await cli.run(['apply', '--dry-run', '-f', '-'], { input });
  expect(code, stderr).toBe(0);
  expect(stdout).not.toBe('');
});

test('the simulator refuses a port that is taken, and ends well when it is asked to', async () => {
  const second = await cli.run(['sim', 'proxmox', '--port', new URL((await access()).url).port]);
  expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining('EADDRINUSE') });
  simulator.child.kill();
  expect(await simulator.result).toMatchObject({ code: 0, stderr: '' });
});

test("the demo shows a failure and its retry, and leaves nothing, whatever the user's settings", async () => {
  const TMPDIR = join(cli.folder, 'tmp');
  mkdirSync(TMPDIR);
  const { code, stdout, stderr } = await cli.run(['demo'], { env: { TMPDIR, TEMPORAL_ADDRESS: 'not an address' } });

  expect(code, stderr).toBe(0);
  expect(stderr).toContain('worker-2: Failed: StartFailed');
  expect(stdout).toMatch(/worker-2 +retried +Running/);
  expect(stdout).toContain('database and dns.');
  expect(readdirSync(TMPDIR)).toEqual([]);
  expect(existsSync(cli.home)).toBe(false);
  const ui = /History: (\S+)/.exec(stderr)![1];
  await expect(fetch(ui)).rejects.toThrow('fetch failed');
});
