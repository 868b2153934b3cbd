// Where Ansible or OpenSSH is installed, it reads what `get` prints.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { hostsOf, INVENTORIES } from '../../src/cli/inventories.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-inventory-'));
afterAll(() => rmSync(folder, { recursive: true }));

const machine = (name: string, pool: string | null, ...ips: string[]) => ({
  ...{
    name,
    pool,
    namespace: 'default',
    cluster: 'my-lab',
    phase: 'Running',
    host: 'pve1',
    vmid: 100,
    providerID: `proxmox://${name}`,
  },
  addresses: [{ type: 'Hostname', address: name }, ...ips.map((address) => ({ type: 'InternalIP', address }))],
});

const hosts = hostsOf(
  [
    machine('cp-1', 'cp', '2001:db8::5', '10.0.0.5'),
    machine('no', null, '1:2:3:4:5:6:7:8'),
    machine('all-1', 'all', '10.0.0.6'),
    machine('new', null),
  ],
  false,
);
const isInstalled = (program: string) => !spawnSync(program, ['--version']).error;

function run(program: string, argumentsFor: (file: string) => string[], text: string) {
  const file = join(folder, 'hosts.yaml');
  writeFileSync(file, text);
  return spawnSync(program, argumentsFor(file), {
    encoding: 'utf8',
    env: { ...process.env, LC_ALL: 'C.UTF-8', ANSIBLE_HOME: folder },
  });
}

test('a machine is reached by IPv4 if it can be, and is left out if it has no address', () => {
  expect(hosts.map(({ alias, address }) => `${alias} ${address}`)).toEqual([
    'cp-1 10.0.0.5',
    'no 1:2:3:4:5:6:7:8',
    'all-1 10.0.0.6',
  ]);
});

test.skipIf(!isInstalled('ansible-inventory'))('ansible-inventory reads hosts and groups, with no warning', () => {
  const { stdout, stderr } = run('ansible-inventory', (file) => ['-i', file, '--list'], INVENTORIES.ansible(hosts));
  expect(stderr).toBe('');
  expect(JSON.parse(stdout)).toMatchObject({
    ...{ cp: { hosts: ['cp-1'] }, pool_all: { hosts: ['all-1'] }, cluster_my_lab: { hosts: ['cp-1', 'no', 'all-1'] } },
    _meta: { hostvars: { no: { ansible_host: '1:2:3:4:5:6:7:8' } } },
  });
});

test.skipIf(!isInstalled('ssh'))('ssh finds the address', () => {
  const { stdout } = run('ssh', (file) => ['-G', '-F', file, 'cp-1'], INVENTORIES['ssh-config'](hosts));
  expect(stdout.split('\n')).toEqual(expect.arrayContaining(['hostname 10.0.0.5', 'hostkeyalias slipway-cp-1']));
});
