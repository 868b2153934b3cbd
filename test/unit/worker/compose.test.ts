import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { findLogin, storeLogin } from '../../../src/client/login.ts';

const hasCompose = spawnSync('docker-compose', ['version']).status === 0;

/** Compose's own reading of the file, which needs no Docker engine. */
function services(flags: string[] = [], env = {}): Record<string, Record<string, never>> {
  const args = ['--env-file', '/dev/null', ...flags, 'config', '--format', 'json'];
  const options = {
    env: { PATH: process.env.PATH, HOME: '/home/ada', POSTGRES_PASSWORD: 'any', ...env },
    encoding: 'utf8',
  } as const;
  return JSON.parse(execFileSync('docker-compose', args, options)).services;
}

describe.skipIf(!hasCompose)('docker-compose.yml', () => {
  let withSimulator: ReturnType<typeof services>;
  beforeAll(() => {
    withSimulator = services(['--profile', 'simulator']);
  }, 60_000);

  test("publishes only the server's port", () => {
    const ports = Object.values(withSimulator).flatMap(({ ports = [] }) => ports.map(({ target }) => `:${target}`));
    const { command } = withSimulator.server;
    expect(ports).toEqual([command[command.indexOf('--listen') + 1]]);
  });

  test('keeps PostgreSQL, Temporal and its UI to a loopback that they share with the server', () => {
    const { postgres, temporal, ui, server } = withSimulator;
    const apart = Object.keys(withSimulator).filter((name) => withSimulator[name].network_mode !== 'service:door');
    expect(apart).toEqual(['door']);
    expect(postgres.command).toContain(`listen_addresses=${temporal.environment.POSTGRES_SEEDS}`);
    expect(temporal.environment.POSTGRES_SEEDS).toBe('127.0.0.1');
    expect(temporal.environment.BIND_ON_IP).toBe('127.0.0.1');
    const { host, port } = parse(readFileSync(ui.volumes[0].source, 'utf8'));
    expect([host, `http://${host}:${port}`]).toEqual(['127.0.0.1', server.environment.TEMPORAL_UI_URL]);
  });

  test("keeps the shared network when Slipway's image or Temporal's changes", () => {
    const { door } = services([], { TEMPORAL_VERSION: '1.32.0' });
    expect(door).not.toHaveProperty('build');
    expect(door.image).toBe(withSimulator.door.image);
  });

  test("runs commands in the server's container there, whatever login its home holds", () => {
    const SLIPWAY_HOME = mkdtempSync(join(tmpdir(), 'slipway-compose-'));
    onTestFinished(() => rmSync(SLIPWAY_HOME, { recursive: true }));
    storeLogin({ SLIPWAY_HOME }, { url: 'https://localhost:7443', token: 'revoked' });
    expect(findLogin({ SLIPWAY_HOME })).toBeDefined();
    expect(findLogin({ ...withSimulator.server.environment, SLIPWAY_HOME })).toBeUndefined();
  });

  test('runs the simulator only under its profile', () => {
    expect(services()).not.toHaveProperty('simulator');
    expect(withSimulator).toHaveProperty('simulator');
  });

  test.each([
    { env: {}, home: '/home/ada/.local/state/slipway' },
    { env: { SLIPWAY_HOME: '/srv/slipway' }, home: '/srv/slipway' },
  ])('gives the server the home $home', ({ env, home }) => {
    const { volumes } = services([], env).server;
    expect(volumes).toMatchObject([{ source: home, target: '/var/lib/slipway' }, { target: '/tmp' }]);
  });

  test('gives all three users of the database one password', () => {
    const { postgres, schema, temporal } = services([], { POSTGRES_PASSWORD: 'chosen' });
    expect([postgres.environment, schema.environment, temporal.environment]).toMatchObject([
      { POSTGRES_PASSWORD: 'chosen' },
      { SQL_PASSWORD: 'chosen' },
      { POSTGRES_PWD: 'chosen' },
    ]);
  });

  test('has no default password', () => {
    expect(() => services([], { POSTGRES_PASSWORD: '' })).toThrow('POSTGRES_PASSWORD');
  });

  test('names only files that deploy/compose has', () => {
    const named = [...JSON.stringify(withSimulator).matchAll(/"\/slipway\/([^"]+)"/g)].map(([, file]) => file);
    expect(named).toHaveLength(4);
    expect(named.filter((file) => !existsSync(`deploy/compose/${file}`))).toEqual([]);
  });
});
