// `up --install`, with scripts in the place of systemctl and loginctl, since a test must not touch the user's own systemd.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createCli } from '../../support/cli.ts';

const RECORDER = `#!/bin/sh
echo "\${0##*/} $*" >>"$CALLS"
case "\${0##*/} $*" in *"\${REFUSED:-nothing}"*) echo 'Access denied' >&2; exit 1;; esac
`;

function setUp() {
  const cli = createCli();
  onTestFinished(() => cli.dispose());
  const [bin, calls, units] = ['bin', 'calls', 'config/systemd/user'].map((name) => join(cli.folder, name));
  mkdirSync(bin);
  for (const name of ['systemctl', 'loginctl']) writeFileSync(join(bin, name), RECORDER, { mode: 0o755 });
  Object.assign(cli.env, { PATH: bin, CALLS: calls, XDG_CONFIG_HOME: join(cli.folder, 'config') });
  return {
    cli,
    unit: join(units, 'slipway.service'),
    environment: join(cli.home, 'service/environment'),
    up: (flags: string[], env = {}) => cli.run(['up', ...flags], { env }),
    calls: () => readFileSync(calls, 'utf8'),
    units: () => (existsSync(units) ? readdirSync(units) : []),
  };
}

test('it writes a unit, keeps the settings apart and private, and removes both', async () => {
  const { cli, up, unit, environment, calls, units } = setUp();
  const settings = { SLIPWAY_WEBHOOK_URL: 'https://chat.example/hush?a=$b', TEMPORAL_API_KEY: 'hush"\\\n`%h' };
  expect(await up(['--install'], { ...settings, SLIPWAY_TOKEN: 'other', AWS_KEY: 'other' })).toMatchObject({ code: 0 });

  expect(calls()).toMatch(/enable-linger[^]*daemon-reload[^]*--user enable [^]*restart slipway.service/);
  expect(readFileSync(unit, 'utf8') + cli.transcript.join() + calls()).not.toContain('hush');
  expect(readFileSync(environment, 'utf8')).not.toContain('other');
  expect(statSync(environment).mode & 0o777).toBe(0o600);
  // Within double quotes, systemd follows the shell.
  const script = '. "$0"; printf "%s|%s" "$SLIPWAY_WEBHOOK_URL" "$TEMPORAL_API_KEY"';
  expect(String(spawnSync('sh', ['-c', script, environment]).stdout)).toBe(Object.values(settings).join('|'));

  expect((await up(['--install'])).stderr).toContain('SLIPWAY_WEBHOOK_URL, TEMPORAL_API_KEY');
  await up(['--install'], { SLIPWAY_HOME: join(cli.folder, 'second') });
  expect((await cli.run(['down'])).stdout).toContain('slipway.service has stopped');
  expect(await up(['--uninstall'])).toMatchObject({ code: 0 });
  expect(calls()).toContain('disable --now slipway.service');
  expect([units(), existsSync(environment)]).toEqual([[expect.stringMatching(/^slipway-\w+\.service$/)], false]);
});

test.skipIf(spawnSync('systemd-analyze', ['--version']).error)(
  'systemd accepts the unit of a home with an odd name',
  async () => {
    const { cli, up, unit } = setUp();
    await up(['--install', '--listen', '127.0.0.1:7443'], { SLIPWAY_HOME: join(cli.folder, 'a "b" %z $c [d]') });
    const env = { PATH: process.env.PATH, HOME: cli.folder, XDG_RUNTIME_DIR: cli.folder };
    const { status, stderr } = spawnSync('systemd-analyze', ['--user', 'verify', unit], { env, encoding: 'utf8' });
    expect([status, stderr.match(/.*slipway\.service.*/g)]).toEqual([0, null]);
  },
);

test("in a server's home it installs the server", async () => {
  const { cli, up, unit } = setUp();
  mkdirSync(join(cli.home, 'server'), { recursive: true });
  writeFileSync(
    join(cli.home, 'server/settings.json'),
    JSON.stringify({ listen: '127.0.0.1:7443', url: 'https://a.example' }),
  );
  await up(['--install']);
  expect(readFileSync(unit, 'utf8')).toContain('"server" "--listen" "127.0.0.1:7443" "--url" "https://a.example"\n');
});

test.each([
  ['no systemd', { PATH: '/nowhere' }, 2, 'have its service manager run `slipway up`'],
  ['no right to linger', { REFUSED: 'enable-linger' }, 2, 'sudo loginctl enable-linger'],
  ['a bad setting', { SLIPWAY_WEBHOOK_URL: 'chat' }, 2, 'SLIPWAY_WEBHOOK_URL must be'],
  ['a service that does not start', { REFUSED: 'restart' }, 1, 'Nothing was installed'],
])('with %s, nothing is left', async (_, env, code, message) => {
  const { up, units, environment } = setUp();
  expect(await up(['--install'], env)).toMatchObject({ code, stderr: expect.stringContaining(message) });
  expect([units(), existsSync(environment)]).toEqual([[], false]);
});

test('a second installation that fails puts the first back', async () => {
  const { up, unit, environment, calls } = setUp();
  const files = () => [unit, environment].map((path) => readFileSync(path, 'utf8'));
  await up(['--install'], { SLIPWAY_EVENT_DAYS: '7' });
  const before = files();
  expect(await up(['--install', '--listen', '127.0.0.1:7443'], { REFUSED: 'restart' })).toMatchObject({ code: 1 });
  expect(files()).toEqual(before);
  expect(calls()).toContain('disable-linger');
});
