import { expect, test } from 'vitest';
import { accepted, CORE, image, INFRASTRUCTURE, object, read, refusal, secret, specOf, withCluster } from './files.ts';

const infrastructureRef = { kind: 'ProxmoxMachineTemplate', name: 'small' };

/** `member` is the MachineDeployment's `spec.template.spec`, and `vm` the spec in the ProxmoxMachineTemplate. */
function files({
  spec = {},
  member = {},
  annotations = {},
  vm = {},
  template = {},
  name = 'workers',
  version = CORE,
} = {}) {
  const members = { metadata: { annotations }, spec: { clusterName: 'lab', infrastructureRef, ...member } };
  return withCluster(
    object(version, 'MachineDeployment', name, { spec: { clusterName: 'lab', template: members, ...spec } }),
    object(INFRASTRUCTURE, 'ProxmoxMachineTemplate', 'small', {
      spec: { template: { ...template, spec: { image, ...vm } } },
    }),
  );
}
const poolOf = (parts) => accepted(files(parts)).pools[0].spec;

test("a MachineDeployment is a pool of spread machines, with Cluster API's defaults", () => {
  const { pools, machines, notes } = accepted(files());
  expect([machines, notes]).toEqual([[], []]);
  expect(pools[0].ref).toEqual({ source: 'file', namespace: 'default', name: 'workers' });
  expect(pools[0].spec).toEqual({
    ...{ replicas: 1, maxSurge: 1, maxUnavailable: 0, minReadySeconds: 0, drainTimeoutSeconds: 0, zones: [] },
    template: { ...specOf({}), scheduling: { spread: { group: 'default/lab/workers', hard: false } } },
    kubeconfig: { namespace: 'default', name: 'lab-kubeconfig', key: 'value' },
  });
});

test('v1beta1 and v1beta2 give the same pool', () => {
  const strategy = { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%', maxUnavailable: 2 } };
  const older = poolOf({
    spec: { replicas: 0, strategy, minReadySeconds: 30 },
    member: { version: 'v1.34.1', nodeDrainTimeout: '1h30m' },
  });
  const newer = poolOf({
    version: 'cluster.x-k8s.io/v1beta2',
    spec: { replicas: 0, rollout: { strategy } },
    member: { version: 'v1.34.1', minReadySeconds: 30, deletion: { nodeDrainTimeoutSeconds: 5400 } },
  });
  expect(older).toMatchObject({ replicas: 0, maxSurge: '25%', maxUnavailable: 2, revision: 'v1.34.1' });
  expect(older).toMatchObject({ minReadySeconds: 30, drainTimeoutSeconds: 5400 });
  expect(newer).toEqual(older);
});

test('a pool takes zones and a drain timeout from annotations', () => {
  const pool = poolOf({ annotations: { 'slipway/zones': 'a=pve1, pve2; b=pve3', 'slipway/drain-timeout': '10m' } });
  expect(pool.drainTimeoutSeconds).toBe(600);
  expect(pool.zones).toEqual([
    { name: 'a', hosts: ['pve1', 'pve2'] },
    { name: 'b', hosts: ['pve3'] },
  ]);
});

test("a pool that is tied to a host keeps only that host's zone", () => {
  const pool = poolOf({ annotations: { 'slipway/zones': 'a=pve1,pve2;b=pve3' }, member: { failureDomain: 'pve2' } });
  expect(pool.zones).toEqual([{ name: 'a', hosts: ['pve2'] }]);
});

test.each(['metadata', 'metadata.omitempty'])("a template's %s counts, below the MachineDeployment's", (key) => {
  const template = { [key]: { annotations: { 'node.qemu-scheduler/regex': 'a', 'vmid.qemu-scheduler/regex': '1' } } };
  const { scheduling } = poolOf({ template, annotations: { 'vmid.qemu-scheduler/regex': '2' } }).template;
  expect(scheduling).toMatchObject({ nodeRegex: 'a', vmidRegex: '2' });
});

test("a pool's bootstrap data, inline cloudInit and kubeconfig are stored", () => {
  const pool = files({
    member: { bootstrap: { dataSecretName: 'join' } },
    vm: { cloudInit: { user: { user: 'ops' } } },
  });
  const { pools, secrets } = accepted([
    ...pool,
    secret('join', { value: 'a' }),
    secret('lab-kubeconfig', { value: 'b' }),
  ]);
  expect(pools[0].spec.template.vm).toMatchObject({
    bootstrap: { name: 'join' },
    cloudInit: { name: 'workers_cloud-init' },
  });
  expect(secrets.map(({ name }) => name).sort()).toEqual(['join', 'lab-kubeconfig', 'proxmox', 'workers_cloud-init']);
});

test('a fixed VMID in the template of three replicas is refused, pointing to the range annotation', () => {
  expect(refusal(files({ spec: { replicas: 3 }, vm: { vmID: 200 } }))).toMatch(
    /^a\.yaml:\d+: spec\.template\.spec\.vmID: would give every member of pool "workers" the same VMID.*vmid\.qemu-scheduler\/range/,
  );
});

const rolling = (rollingUpdate) => ({ spec: { strategy: { rollingUpdate } } });

test.each([
  ['macAddr: would give every member', { vm: { hardware: { networkDevice: { macAddr: 'BC:24:11:00:00:01' } } } }],
  ['ipConfig.ip: would give every member', { vm: { network: { ipConfig: { ip: '192.0.2.10/24' } } } }],
  ['providerID: would give every member', { vm: { providerID: 'proxmox://0b8f3c1e-1111-2222-3333-444455556666' } }],
  ['replicas: must be at least 0', { spec: { replicas: -1 } }],
  ['strategy.type: is not supported', { spec: { strategy: { type: 'OnDelete' } } }],
  ['rollingUpdate: allows no rollout', rolling({ maxSurge: '0%' })],
  ['maxSurge: must be a count, or a share', rolling({ maxSurge: 'half' })],
  ['rolloutAfter: is not supported', { spec: { rolloutAfter: '2030-01-01T00:00:00Z' } }],
  ['machineNaming: is not supported', { spec: { machineNaming: { template: 'a' } } }],
  ["metadata.name: is too long for its members' host names", { name: 'a'.repeat(51) }],
  ['is tied to host "pve9"', { annotations: { 'slipway/zones': 'a=pve1' }, vm: { node: 'pve9' } }],
  [
    'default/smal is not in the files. Did you mean "small"?',
    { member: { infrastructureRef: { ...infrastructureRef, name: 'smal' } } },
  ],
])('refuses %s', (want, parts) => {
  expect(refusal(files(parts))).toContain(want);
});

test('a template that nothing uses is still checked, and gets a note', () => {
  const { problems, notes } = read(
    files({ vm: { hardware: { disk: '1Gb' } } }).filter(({ kind }) => kind !== 'MachineDeployment'),
  );
  expect(problems).toEqual([expect.stringContaining('spec.template.spec.hardware.disk: is no size')]);
  expect(notes).toEqual([expect.stringContaining('"small" makes no machines')]);
});
