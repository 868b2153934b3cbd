import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';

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

  test('publishes Temporal, its UI and the health port, on loopback only', () => {
    const ports = Object.values(withSimulator).flatMap(({ ports = [] }) =>
      ports.map((port) => `${port.host_ip}:${port.published}`),
    );
    expect(ports.sort()).toEqual(['127.0.0.1:7233', '127.0.0.1:8233', '127.0.0.1:9440']);
  });

  test("runs the simulator only under its profile, on the worker's loopback", () => {
    expect(services()).not.toHaveProperty('simulator');
    expect(withSimulator.simulator.network_mode).toBe('service:worker');
  });

  test.each([
    { env: {}, home: '/home/ada/.local/state/slipway' },
    { env: { SLIPWAY_HOME: '/srv/slipway' }, home: '/srv/slipway' },
  ])('lets the worker read the secrets of $home, and write its backups and seeds', ({ env, home }) => {
    const { volumes } = services([], env).worker;
    expect(volumes).toMatchObject([
      { source: `${home}/secrets`, read_only: true },
      { source: `${home}/backups`, target: '/var/lib/slipway/backups' },
      { source: `${home}/seeds`, target: '/var/lib/slipway/seeds' },
      { target: '/tmp' },
    ]);
    expect(volumes.filter(({ read_only }) => read_only)).toHaveLength(1);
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

  test('publishes the UI only through its gate', () => {
    const { ui, 'ui-gate': gate } = withSimulator;
    expect(ui).not.toHaveProperty('ports');
    expect(readFileSync(gate.volumes[0].source, 'utf8')).toContain(`ui:${ui.environment.TEMPORAL_UI_PORT};`);
  });

  test('names only files that deploy/compose has', () => {
    const named = [...JSON.stringify(withSimulator).matchAll(/"\/slipway\/([^"]+)"/g)].map(([, file]) => file);
    expect(named).toHaveLength(4);
    expect(named.filter((file) => !existsSync(`deploy/compose/${file}`))).toEqual([]);
  });
});
