import { expect, test } from 'vitest';
import { type Change, plan } from './examples.ts';

const pool =
  (fields): Change =>
  (given) =>
    Object.assign(given.pool, fields);
const spec =
  (fields): Change =>
  (given) =>
    Object.assign(given.worker.spec, fields);
const config = (providerConfig) => pool({ providerConfig });

function failureOf(type: string, change: Change) {
  try {
    return plan(type, change);
  } catch ({ message, codes }) {
    return { message, codes };
  }
}

const permanent: [string, string, Change][] = [
  [
    'openstack',
    'pools[0].providerConfig.serverGroups: is not a known field. Did you mean "serverGroup"?',
    config({ serverGroups: {} }),
  ],
  ['openstack', 'pools[0].providerConfig.kind: must be WorkerConfig', config({ kind: 'WorkerStatus' })],
  ['openstack', "policy: must be one of the cloud profile's", config({ serverGroup: { policy: 'affinity' } })],
  ['openstack', 'providerConfig.keystoneUrl: is not a known field', (given) => (given.config.keystoneUrl = 'x')],
  ['openstack', 'updateStrategy: in-place updates are not supported', pool({ updateStrategy: 'AutoInPlaceUpdate' })],
  ['openstack', 'maximum: is 2, but must be at least the minimum, 3', pool({ maximum: 2 })],
  ['openstack', 'maxSurge: must be a count such as 1', pool({ maxSurge: '1.5%' })],
  ['proxmox', 'zones: has duplicate zones', pool({ zones: ['a', 'a'] })],
  ['openstack', 'userDataSecretRef: is required', pool({ userDataSecretRef: undefined })],
  ['openstack', 'over 63 characters', pool({ name: 'a'.repeat(50) })],
  ['openstack', 'pools[1].name: another pool is named', ({ worker, pool }) => worker.spec.pools.push(pool)],
  ['openstack', "secretRef.namespace: must be the Worker's own", spec({ secretRef: { name: 'a', namespace: 'b' } })],
  [
    'kubevirt',
    'providerConfig.dontUsePreAllocatedDataVolumes: is not a known field',
    config({ dontUsePreAllocatedDataVolumes: true }),
  ],
  ['kubevirt', 'disks[0].bootOrder: is refused', config({ devices: { disks: [{ name: 'data', bootOrder: 1 }] } })],
  ['proxmox', 'providerConfig.hardware.memory: is not a known field', config({ hardware: { memory: 1024 } })],
  ['proxmox', 'ipConfig.ip: would give every member', config({ network: { ipConfig: { ip: '192.0.2.1/24' } } })],
  ['proxmox', 'architecture: must be amd64', pool({ architecture: 'arm64' })],
  ['proxmox', 'taints: cannot be put on Nodes', pool({ taints: [{ key: 'a', effect: 'NoSchedule' }] })],
  ['proxmox', 'volume.encrypted: cannot be asked of Proxmox', pool({ volume: { size: '20Gi', encrypted: true } })],
  ['proxmox', 'volume.size: is less than 1Mi', pool({ volume: { size: 20 } })],
  ['proxmox', 'maxSurge: allows no rollout', pool({ maxSurge: '0%' })],
  ['proxmox', 'needs a whole number as its cpu', ({ profile }) => (profile.machineTypes[0].cpu = '1500m')],
  ['proxmox', 'needs its 1 GPU(s) listed', ({ profile }) => (profile.machineTypes[0].gpu = 1)],
  [
    'proxmox',
    'regions[0].endpoint: would send credentials in the clear',
    (given) => (given.config.regions[0].endpoint = 'http://pve1.example.com'),
  ],
];

test.each(permanent)('type %s refuses for good: %s', (type, text, change) => {
  expect(failureOf(type, change)).toEqual({
    message: expect.stringContaining(text),
    codes: ['ERR_CONFIGURATION_PROBLEM'],
  });
});

const passing: [string, string, Change][] = [
  ['openstack', 'machine type "x" not found in cloud profile "openstack"', pool({ machineType: 'x' })],
  ['openstack', 'cannot find keystone URL for region "us"', spec({ region: 'us' })],
  [
    'openstack',
    'cannot find any subnets with purpose "nodes"',
    spec({ infrastructureProviderStatus: { networks: { id: 'n' } } }),
  ],
  [
    'openstack',
    'cannot find security group with purpose "nodes"',
    ({ worker }) => delete worker.spec.infrastructureProviderStatus.securityGroups,
  ],
  ['kubevirt', 'missing sshPublicKey in worker', spec({ sshPublicKey: undefined })],
  ['kubevirt', 'volume type "x" not found in cloud profile', pool({ volume: { type: 'x', size: '1Gi' } })],
  [
    'kubevirt',
    'missing volume in worker pool and storage in machine type',
    ({ profile }) => delete profile.machineTypes[0].storage,
  ],
  ['proxmox', `region: "us" is not among the cloud profile's: lab`, spec({ region: 'us' })],
  ['proxmox', `zones[0]: "x" is not among the region's zones: rack-a, rack-b, rack-c`, pool({ zones: ['x'] })],
];

test.each(passing)('type %s fails with no code, so that Gardener tries again: %s', (type, text, change) => {
  expect(failureOf(type, change)).toEqual({ message: expect.stringContaining(text), codes: [] });
});

test('the problems of all pools are told at once', () => {
  const { message } = failureOf('kubevirt', ({ worker, pool }) => {
    worker.spec.pools = [
      { ...pool, machineType: 'x' },
      { ...pool, name: 'b', maximum: 0 },
    ];
  });
  expect(message).toMatch(/pools\[0\]\.machineType: .*pools\[1\]\.maximum: /);
});
