import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { firstManifest, parseNetwork } from '../../../src/operations/init/manifest.ts';
import { accepted, credentials, read, refusal, toYaml, withCluster } from '../manifests/files.ts';
import { fileOf, kubernetesCluster, NETWORK, RANGE } from './clusters.ts';

const specOf = (spec = {}) => accepted(fileOf(spec)).kubernetes[0].spec;
const rangesOf = ({ servers }) => servers.spec.template.ipPools[0].ranges;
const pool = (fields) => ({ pools: [{ name: 'general', ...fields }] });
const DHCP = { addresses: undefined, prefix: undefined, gateway: undefined };

describe('a KubernetesCluster', () => {
  test("has three servers on Debian 13, flannel, kubeadm's usual ranges and seven daily backups", () => {
    const spec = specOf();
    expect(spec).toMatchObject({ network: NETWORK, workers: [], backups: { everySeconds: 86_400, keep: 7 } });
    expect(spec.servers).toMatchObject({ name: 'prod-cp', spec: { replicas: 3, healAfterSeconds: 600 } });
    expect(spec.servers.spec.template.vm).toMatchObject({
      image: { url: expect.stringMatching(/^https:\/\/cloud\.debian\.org\/.*debian-13-.*amd64/) },
      network: { nameServer: RANGE.gateway },
    });
  });

  test('names a pool after itself, and adds a node before it removes one', () => {
    expect(specOf(pool({})).workers).toMatchObject([
      { name: 'prod-general', spec: { replicas: 1, maxSurge: 1, maxUnavailable: 0 } },
    ]);
  });

  test('uses DHCP if it has no addresses', () => {
    expect(specOf({ network: DHCP }).servers.spec.template.ipPools).toBeUndefined();
  });

  test('takes `never` for healing and for backups', () => {
    const { servers, backups } = specOf({ controlPlane: { healAfter: 'never' }, backups: { every: 'never' } });
    expect([servers.spec.healAfterSeconds, backups.everySeconds]).toEqual([undefined, 0]);
  });

  test('gives no node the address of its API, or that of another cluster in the file', () => {
    const both = [
      kubernetesCluster({ network: { api: '192.0.2.10' } }),
      kubernetesCluster({ network: { api: '192.0.2.49' } }, 'test'),
    ];
    const ranges = accepted(withCluster(...both)).kubernetes.map(({ spec }) => rangesOf(spec));
    expect(ranges).toEqual(Array(2).fill([['192.0.2.11', '192.0.2.48']]));
  });

  test.each([
    { name: 'a version with no patch', spec: { version: 'v1.34' }, at: 'version', cure: 'such as v1.34.3' },
    { name: 'a version before v1.31', spec: { version: 'v1.30.14' }, at: 'version', cure: 'v1.31.0 or later' },
    { name: 'a misspelt field', spec: { controlplane: {} }, at: 'controlplane', cure: 'controlPlane' },
    { name: 'two servers', spec: { controlPlane: { replicas: 2 } }, at: 'controlPlane.replicas', cure: '1, 3, 5 or 7' },
    {
      name: 'a server that kubeadm finds too small',
      spec: { controlPlane: { machine: { hardware: { cpu: 1 } } } },
      at: 'controlPlane.machine.hardware.cpu',
      cure: 'Give it 2',
    },
    { name: "a pool with the servers' name", spec: pool({ name: 'cp' }), at: 'pools[0].name', cure: 'Rename' },
    { name: 'min with no max', spec: pool({ min: 1 }), at: 'pools[0].max', cure: 'required with min' },
    { name: 'a max below min', spec: pool({ min: 3, max: 2 }), at: 'pools[0].max', cure: 'Give 3 or more' },
    {
      name: 'both ways to count',
      spec: pool({ replicas: 1, min: 0, max: 2 }),
      at: 'pools[0].replicas',
      cure: 'Remove',
    },
    { name: 'a max beyond the addresses', spec: pool({ min: 0, max: 99 }), at: 'network.addresses', cure: 'Add more' },
    { name: 'a budget of nothing', spec: pool({ maxSurge: 0 }), at: 'pools[0].maxSurge', cure: 'Raise one' },
    {
      name: 'a label of 64 characters',
      spec: pool({ labels: { tier: 'x'.repeat(64) } }),
      at: 'pools[0].labels.tier',
      cure: 'at most 63',
    },
    { name: 'a path for an SSH key', spec: { sshKeys: ['~/.ssh/id_ed25519'] }, at: 'sshKeys[0]', cure: '.pub' },
  ])('refuses $name', ({ spec, at, cure }) => expectRefusal(spec, at, cure));

  test.each([
    { name: 'an API with a prefix', network: { api: '192.0.2.9/24' }, at: 'api', cure: 'no prefix length' },
    { name: 'an API in IPv6', network: { api: '2001:db8::9' }, at: 'api', cure: 'IPv4' },
    { name: 'an API in another network', network: { api: '198.51.100.9' }, at: 'api', cure: "nodes' network" },
    { name: 'an API at the gateway', network: { api: RANGE.gateway }, at: 'api', cure: 'free address' },
    { name: 'addresses with no gateway', network: { gateway: undefined }, at: 'gateway', cure: 'Add it' },
    { name: 'a gateway with no addresses', network: { ...DHCP, gateway: '192.0.2.1' }, at: 'gateway', cure: 'DHCP' },
    { name: 'no address to spare', network: { addresses: ['192.0.2.10-192.0.2.12'] }, at: 'addresses', cure: 'need 4' },
    { name: "pods in the nodes' network", network: { pods: '192.0.0.0/16' }, at: 'pods', cure: 'Set a range' },
    { name: 'pods among the Services', network: { pods: '10.100.0.0/16' }, at: 'pods', cure: 'Give each its own' },
    { name: 'pods for one Node', network: { pods: '10.244.0.0/24' }, at: 'pods', cure: 'such as a /16' },
    { name: 'Services over a name server', network: { nameServers: ['10.96.0.53'] }, at: 'services', cure: 'Set a' },
  ])('refuses $name', ({ network, at, cure }) => expectRefusal({ network }, `network.${at}`, cure));

  test("refuses another cluster's API address", () => {
    expect(refusal(withCluster(kubernetesCluster(), kubernetesCluster({}, 'test')))).toMatch(
      /spec\.network\.api: .*kubernetes\/prod\. Give each its own/,
    );
  });

  test.each(['README.md', 'docs/kubernetes.md'])('is read as %s shows it, in 15 lines', (page) => {
    const [, text] = /```yaml\n(apiVersion: slipway.*?)\n```/s.exec(readFileSync(page, 'utf8'));
    expect(text.split('\n')).toHaveLength(15);
    expect(accepted(`${toYaml(withCluster())}---\n${text}`).kubernetes).toHaveLength(1);
  });

  test('is read as the example has it', () => {
    const values = { URL: 'https://pve1.example', FINGERPRINT: 'AB'.repeat(32), TOKENID: 'a@pve!b', SECRET: 'hush' };
    const text = readFileSync('examples/kubernetes.yaml', 'utf8').replace(
      /\$\{PROXMOX_(\w+)\}/g,
      (_, name) => values[name],
    );
    expect(read(text)).toMatchObject({ problems: [], notes: [], kubernetes: [{ ref: { name: 'prod' } }] });
  });
});

function expectRefusal(spec, field: string, cure: string) {
  const problem = refusal(fileOf(spec));
  expect(problem).toMatch(/^a\.yaml:\d+/);
  expect(problem).toContain(`spec.${field}: `);
  expect(problem).toContain(cure);
}

describe('`init --kubernetes`', () => {
  const access = { endpoint: 'https://pve1.example:8006', secret: credentials.metadata };
  const facts = { hosts: [], others: [], tls: {}, storages: { images: [], iso: [], import: [] }, bridges: ['vmbr0'] };
  const written = (flags, bridges = facts.bridges) =>
    firstManifest('prod', access, { ...facts, bridges }, { sshKeys: [], network: parseNetwork(flags) });
  const readBack = (text) => accepted(`${toYaml([credentials])}---\n${text}`).kubernetes[0].spec;
  const FLAGS = { api: '192.0.2.9', addresses: '192.0.2.10-192.0.2.49/24', gateway: '192.0.2.1' };

  test('writes a cluster of about 15 lines, with three servers and three workers', () => {
    const text = written(FLAGS);
    expect(text.split('---\n')[1].trim().split('\n').length).toBeLessThanOrEqual(18);
    const spec = readBack(text);
    expect(spec).toMatchObject({ servers: { spec: { replicas: 3 } }, workers: [{ spec: { replicas: 3 } }] });
    expect([spec.network, rangesOf(spec)]).toEqual([NETWORK, [['192.0.2.10', '192.0.2.49']]]);
  });

  test.each([
    { name: 'DHCP', flags: { api: '192.0.2.9' } },
    {
      name: "a site within kubeadm's range for Services",
      flags: { api: '10.100.0.9', addresses: '10.100.0.10-10.100.0.49/24', gateway: '10.100.0.1' },
    },
  ])('writes a file that reads back for $name', ({ flags }) => {
    expect(readBack(written(flags)).network.api).toBe(flags.api);
  });

  test('puts every node on the bridge that it found', () => {
    const { servers, workers } = readBack(written(FLAGS, ['lan']));
    const bridges = [servers, ...workers].map(({ spec }) => spec.template.vm.hardware.networkDevice.bridge);
    expect(bridges).toEqual(['lan', 'lan']);
  });

  test.each([
    { name: 'a range with no prefix length', addresses: '192.0.2.10-192.0.2.49', want: 'prefix length' },
    { name: 'a range with no address to spare', addresses: '192.0.2.10-192.0.2.15/24', want: 'need 7' },
  ])('refuses $name', ({ addresses, want }) => {
    expect(() => parseNetwork({ ...FLAGS, addresses })).toThrow(want);
  });
});
