import { rootCertificates } from 'node:tls';
import { describe, expect, test } from 'vitest';
import {
  accepted,
  cluster,
  CLUSTER_NAME,
  CORE,
  credentials,
  everyField,
  machine,
  object,
  read,
  refusal,
  secret,
  secretText,
  withCluster,
} from './files.ts';

const FINGERPRINT = Array(32).fill('AB').join(':');
const withServer = (serverRef) => [credentials, cluster({ serverRef })];
const connectionOf = (serverRef) => accepted(withServer(serverRef)).clusters[0].spec.connection;

test('every field of a cluster reaches the model', () => {
  const download = { url: 'https://images.example/kinetic', checksum: '0123456789abcdef'.repeat(2), format: 'raw' };
  expect(accepted(everyField).machines[0].spec.cluster).toEqual({
    name: 'lab',
    connection: {
      endpoints: ['https://pve1.example:8006/api2/json', 'https://pve2.example:8006/api2/json'],
      tls: { fingerprints: [FINGERPRINT] },
      credentials: { namespace: 'default', name: 'proxmox' },
    },
    storage: { import: 'images', iso: 'seeds' },
    machineImages: [{ name: 'ubuntu', version: '22.10', ...download, checksumType: 'md5' }],
    controlPlaneHost: '192.0.2.5',
  });
});

test.each([
  ['pve1', 'https://pve1:8006/api2/json'],
  ['pve1:8443', 'https://pve1:8443/api2/json'],
  ['https://pve1/', 'https://pve1:8006/api2/json'],
  ['https://pve1:443', 'https://pve1/api2/json'],
  ['HTTPS://PVE1:8006/api2/json/\n', 'https://pve1:8006/api2/json'],
  ['https://pve1:8006/api2', 'https://pve1:8006/api2/json'],
  ['https://pve1:8006/#v1:0:18:4', 'https://pve1:8006/api2/json'],
  ['[2001:db8::1]', 'https://[2001:db8::1]:8006/api2/json'],
  ['https://proxy/pve/api2/json', 'https://proxy/pve/api2/json'],
])('the endpoint %j is %s', (endpoint, want) => {
  expect(connectionOf({ endpoint }).endpoints).toEqual([want]);
});

test.each([
  ['serverRef.endpoint: has a path and no port, so port 443', { serverRef: { endpoint: 'https://pve1/api2/json' } }],
  ['serverRef.tls.insecure: lets anyone', { serverRef: { tls: { insecure: true } } }],
  ['storage.name: is not needed', { storage: { name: 'snippets', path: '' } }],
])('notes spec.%s', (want, spec) => {
  expect(accepted([credentials, cluster(spec)]).notes).toEqual([expect.stringContaining(`spec.${want}`)]);
});

test.each([
  ['endpoint: would send credentials in the clear', { endpoint: 'http://pve1:8006' }],
  ['endpoint: holds credentials', { endpoint: 'https://root:hush@pve1:8006' }],
  ['endpoint: is no HTTP or HTTPS URL', { endpoint: '' }],
  ['fallbackEndpoints[0]: has a query', { fallbackEndpoints: ['https://pve2:8006/?console=kvm'] }],
  ['tls.fingerprints[0]: is no SHA-256', { tls: { fingerprints: ['AB:CD'] } }],
  ['tls.ca: is no PEM certificate', { tls: { ca: '/etc/pve/pve-root-ca.pem' } }],
  ['tls.insecure: would turn off', { tls: { insecure: true, fingerprints: [FINGERPRINT] } }],
])('refuses spec.serverRef.%s', (want, serverRef) => {
  const problem = refusal(withServer(serverRef));
  expect(problem).toContain(`spec.serverRef.${want}`);
  expect(problem).not.toContain('hush');
});

test('TLS is verified unless the manifest says otherwise', () => {
  expect(connectionOf({}).tls).toEqual({});
});

test.each(['ab'.repeat(32), `sha256 Fingerprint=${FINGERPRINT}\n`])('takes the fingerprint %j', (text) => {
  expect(connectionOf({ tls: { fingerprints: [text] } }).tls.fingerprints).toEqual([FINGERPRINT]);
});

test('a private key that was pasted with the CA goes no further', () => {
  const ca = `-----BEGIN PRIVATE KEY-----\nhush\n-----END PRIVATE KEY-----\n${rootCertificates[0]}`;
  expect(connectionOf({ tls: { ca } }).tls.ca.replace(/\s/g, '')).toBe(rootCertificates[0].replace(/\s/g, ''));
});

describe('credentials', () => {
  const token = credentials.stringData;

  test.each([
    ['a password', { PROXMOX_USER: 'root@pam', PROXMOX_PASSWORD: 'hush' }],
    ['a token beside empty keys', { ...token, PROXMOX_USER: '', PROXMOX_PASSWORD: '' }],
    ['a token that ends in a newline', { PROXMOX_TOKENID: 'slipway@pve!ci\n', PROXMOX_SECRET: 'hush\n' }],
  ])('may be %s', (_, data) => {
    expect(accepted([secret('proxmox', data), cluster()]).secrets).toMatchObject([{ name: 'proxmox' }]);
  });

  test.each([
    ['has no usable credentials', { stringData: { PROXMOX_TOKENID: 'slipway@pve!ci' } }],
    ['has a malformed PROXMOX_TOKENID', { stringData: { ...token, PROXMOX_TOKENID: 'slipway@pve!ci=hush' } }],
    ['has spaces or stray characters', { stringData: { ...token, PROXMOX_SECRET: 'hush hush' } }],
    ['data.PROXMOX_SECRET: is not base64', { data: { PROXMOX_SECRET: 'hush-hush' } }],
    ['sops: shows that this Secret is encrypted', { stringData: token, sops: { version: '3' } }],
  ])('are refused, unquoted, if the Secret %s', (want, rest) => {
    const text = read([object('v1', 'Secret', 'proxmox', rest), cluster()]).problems.join('\n');
    expect(text).toContain(want);
    expect(text).not.toContain('hush');
  });

  test('may have been applied before', () => {
    const stored = Object.fromEntries(Object.entries(token).map(([key, text]) => [key, Buffer.from(text)]));
    expect(accepted([cluster()], { storedSecret: () => stored }).secrets).toEqual([]);
    expect(accepted([credentials], { storedSecret: () => stored }).secrets).toMatchObject([{ name: 'proxmox' }]);
  });

  test('are needed to apply, but not to delete', () => {
    expect(refusal([cluster(), machine()])).toContain('secretRef.name: Secret default/proxmox is not in the files');
    expect(accepted([cluster(), machine()], { purpose: 'delete' }).machines).toHaveLength(1);
  });
});

describe("a machine's cluster", () => {
  const labelled = (name) => machine({}, { name: 'web', labels: { [CLUSTER_NAME]: name } });
  const other = cluster({ serverRef: { endpoint: 'pve9' } }, 'other');
  const owner = (spec = {}) =>
    object(CORE, 'Cluster', 'prod', {
      spec: { infrastructureRef: { kind: 'ProxmoxCluster', name: 'other' }, ...spec },
    });

  test('is the one that its label names', () => {
    expect(accepted(withCluster(other, labelled('other'))).machines[0].spec.cluster.name).toBe('other');
  });

  test('is found through a Cluster, which gives it its name and control plane address', () => {
    const files = withCluster(other, owner({ controlPlaneEndpoint: { host: '192.0.2.5' } }), labelled('prod'));
    expect(accepted(files).machines[0].spec.cluster).toMatchObject({
      name: 'prod',
      controlPlaneHost: '192.0.2.5',
      connection: { endpoints: ['https://pve9:8006/api2/json'] },
    });
  });

  test.each([
    ['does not say which cluster it is in (lab, other)', withCluster(other, machine())],
    [
      'no ProxmoxCluster for cluster "labs" is given in namespace default. Did you mean "lab"?',
      withCluster(labelled('labs')),
    ],
    ['has no ProxmoxCluster', [machine()]],
    ['ProxmoxCluster default/other is not in the files', withCluster(owner())],
    ['spec.paused: asks for a pause', withCluster(other, owner({ paused: true }))],
  ])('is never guessed: %s', (want, files) => {
    expect(refusal(files)).toContain(want);
  });

  test('may serve machines of one name in two namespaces', () => {
    const { machines } = accepted(withCluster(machine(), machine({}, { name: 'web', namespace: 'test' })));
    expect(machines.map(({ ref }) => ref.namespace)).toEqual(['default', 'test']);
  });
});

describe('a Machine', () => {
  const infrastructureRef = { kind: 'ProxmoxMachine', name: 'web' };
  const owner = (spec, name = 'owner') => object(CORE, 'Machine', name, { spec: { infrastructureRef, ...spec } });
  const bootstrap = { dataSecretName: 'join' };

  test('gives its failure domain, and its bootstrap data byte for byte', () => {
    const value = Buffer.from([0x1f, 0x8b, 0x00, 0xff, 0x0d, 0x0a]);
    const join = object('v1', 'Secret', 'join', { data: { value: value.toString('base64') } });
    const { machines, secrets } = accepted(withCluster(machine(), owner({ bootstrap, failureDomain: 'pve2' }), join));
    expect(machines[0].spec.vm.bootstrap).toEqual({ namespace: 'default', name: 'join', key: 'value' });
    expect(machines[0].spec.scheduling.hosts).toEqual(['pve2']);
    expect(Buffer.from(secrets.find(({ name }) => name === 'join').data.value)).toEqual(value);
  });

  test('leaves variables in bootstrap data to the guest', () => {
    const value = '#!/bin/sh\necho ${HOME} {{ ds.meta_data.hostname }}\n';
    const result = accepted(withCluster(machine(), owner({ bootstrap }), secret('join', { value })));
    expect(secretText(result, result.machines[0].spec.vm.bootstrap)).toBe(value);
  });

  test.each([
    ['dataSecretName: Secret default/join is not in the files', [owner({ bootstrap })]],
    ['Secret default/join has nothing under "value"', [owner({ bootstrap }), secret('join', { userData: 'x' })]],
    ['configRef: needs a bootstrap provider', [owner({ bootstrap: { configRef: { kind: 'KubeadmConfig' } } })]],
    ['taints: cannot be applied', [owner({ taints: [{ key: 'a' }] })]],
    ['is also used by Machine "owner"', [owner({}), owner({}, 'rival')]],
    [
      'infrastructureRef.kind: must be ProxmoxMachine',
      [owner({ infrastructureRef: { kind: 'ProxmoxMachineTemplate', name: 'web' } })],
    ],
  ])('is refused: %s', (want, objects) => {
    expect(refusal(withCluster(machine(), ...objects))).toContain(want);
  });

  test.each([
    ['is not ProxmoxMachine, so this Machine is skipped', { infrastructureRef: { kind: 'AWSMachine', name: 'a' } }],
    ['nodeDrainTimeout: has no effect', { nodeDrainTimeout: '5m' }],
  ])('gets a note: %s', (want, spec) => {
    expect(accepted(withCluster(machine(), owner(spec))).notes).toEqual([expect.stringContaining(want)]);
  });
});
