// Whatever a file can hold must change what is built, or be named in a note or a problem.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { z } from 'zod';
import { workerSchema } from '../../../src/integrations/gardener/worker.ts';
import { ipPoolSchema } from '../../../src/manifests/cluster-api/file-ip-pools.ts';
import { proxmoxClusterSpecSchema } from '../../../src/manifests/cluster-api/schemas/cluster.ts';
import * as core from '../../../src/manifests/cluster-api/schemas/core.ts';
import * as infra from '../../../src/manifests/cluster-api/schemas/machine.ts';
import { metadataSchema } from '../../../src/manifests/objects.ts';
import { secretSchema } from '../../../src/manifests/secrets.ts';
import { fillVariables } from '../../support/manifests.ts';
import { accepted, cluster, CLUSTER_NAME, CORE, credentials, image, INFRASTRUCTURE } from './files.ts';
import { machine, object, read, secret } from './files.ts';

const refTo = (kind, name) => ({ infrastructureRef: { kind, name } });
const bootstrap = { dataSecretName: 'join' };
const access = { url: 'pve1', tokenId: 'a@pve!b', secret: 'hush', fingerprint: 'AB'.repeat(32) };
const gardener = parseAllDocuments(fillVariables(readFileSync('examples/gardener/proxmox.yaml', 'utf8'), access));

const CLUSTER_API = {
  credentials,
  Secret: secret('join', { value: '#cloud-config\n' }),
  ProxmoxCluster: cluster(),
  Cluster: object(CORE, 'Cluster', 'lab', { spec: refTo('ProxmoxCluster', 'lab') }),
  ProxmoxMachine: machine({}, { name: 'web', annotations: { 'slipway/ip6-pool': 'InClusterIPPool/nodes' } }),
  Machine: object(CORE, 'Machine', 'web', { spec: { bootstrap, ...refTo('ProxmoxMachine', 'web') } }),
  ProxmoxMachineTemplate: object(INFRASTRUCTURE, 'ProxmoxMachineTemplate', 'small', {
    spec: { template: { spec: { image } } },
  }),
  MachineDeployment: object(CORE, 'MachineDeployment', 'pool', {
    spec: { template: { spec: { bootstrap, ...refTo('ProxmoxMachineTemplate', 'small') } } },
  }),
  InClusterIPPool: object('ipam.cluster.x-k8s.io/v1alpha2', 'InClusterIPPool', 'nodes', {
    spec: { addresses: ['2001:db8::-2001:db8::20'], prefix: 64 },
  }),
  ConfigMap: object('v1', 'ConfigMap', 'scheduler', { data: { 'plugin-config.yaml': '{}' } }),
};
const GARDENER = Object.fromEntries(
  gardener.map((one) => one.toJS()).map((one, index) => [index < 2 ? index : one.kind, one]),
);

const withSpec = (spec) => z.object({ spec });
const SCHEMAS = {
  Secret: secretSchema,
  ProxmoxCluster: withSpec(proxmoxClusterSpecSchema),
  Cluster: withSpec(core.clusterSpecSchema),
  ProxmoxMachine: withSpec(infra.proxmoxMachineSpecSchema),
  Machine: withSpec(core.machineSpecSchema),
  ProxmoxMachineTemplate: withSpec(infra.proxmoxMachineTemplateSpecSchema),
  MachineDeployment: withSpec(core.machineDeploymentSpecSchema),
  InClusterIPPool: ipPoolSchema,
  ConfigMap: z.object({ data: z.record(z.string(), z.string()), binaryData: z.record(z.string(), z.string()) }),
  Worker: workerSchema.pick({ spec: true }),
};

/** These describe the object, and ask for nothing. docs/manifests.md lists them. */
const DESCRIPTIVE = [
  /^\w+ (status|metadata\.(uid|resourceVersion|generation|generateName|selfLink|managedFields|creationTimestamp))\b/,
  /^\w+ metadata\.deletionGracePeriodSeconds$/,
  /^Secret type$/,
  /^(Machine|ConfigMap|Secret) metadata\.(name|namespace)$/,
  /infrastructureRef\.(uid|resourceVersion)$/,
  /Cluster spec\.controlPlaneEndpoint\.port$/,
  /^Worker spec\.(class|infrastructureProviderStatus|pools\.0\.(volume|dataVolumes\.0)\.name)$/,
];

/** Two valid values for each field that takes only some text, so that no refusal hides what becomes of it. */
const SAMPLES = {
  ...{ ip: ['10.0.0.5/24', 'dhcp'], ip6: ['fd00::5/64', 'auto'], nameServer: ['10.0.0.1', '10.0.0.2'] },
  ...{ to: ['10.8.0.0/16', 'default'], via: ['10.0.0.1', '10.0.0.2'], disk: ['10G', '20G'], size: ['10G', '20G'] },
  ...{ macAddr: ['02:00:00:00:00:01', '02:00:00:00:00:02'], rate: ['1', '2'], vmID: [200, 201], prefix: [64, 48] },
  ...{ url: [image.url, 'https://a.example/b.img'], sourceURL: [image.url, 'https://a.example/b.img'] },
  ...{ checksum: ['a'.repeat(64), 'b'.repeat(64)], fingerprints: ['AB'.repeat(32), 'CD'.repeat(32)] },
  ...{ providerID: [1, 2].map((last) => `proxmox://0b0e7a52-3c1d-4e5f-8a9b-0c1d2e3f4a5${last}`) },
  ...{ nodeDrainTimeout: ['1m', '2m'], nodeVolumeDetachTimeout: ['1m', '2m'], machineDrainTimeout: ['1m', '2m'] },
  ...{ addresses: ['2001:db8::1', '2001:db8::2'], excludedAddresses: ['2001:db8::1', '2001:db8::2'] },
  ...{ maxSurge: [1, 2], maxUnavailable: [1, 2], kubernetesVersion: ['1.33.0', '1.34.0'] },
  ...{ addressReuseGracePeriodSeconds: [0, 60] },
  ...{ expiredate: ['2030-01-01', '2031-01-01'], homedir: ['/a', '/b'], permissions: ['0600', '0644'] },
};

function samplesOf(node, path) {
  const named = SAMPLES[path.findLast((key) => typeof key === 'string')];
  if (named) return named;
  if (node.enum) return node.enum.slice(0, 2);
  if (node.const !== undefined) return [node.const];
  if (node.type === 'boolean') return [true, false];
  const least = Math.max(node.minimum ?? 0, 0);
  return /integer|number/.test(node.type) ? [least + 1, least + 2] : ['one', 'two'];
}

/** The least that a node must hold. */
function leastOf(node, path) {
  if (node.anyOf) return leastOf(node.anyOf[0], path);
  if (node.type === 'array') return path.at(-1) === 'versions' ? [{ version: '1', sourceURL: image.url }] : [];
  if (node.type !== 'object') return samplesOf(node, path)[0];
  return Object.fromEntries((node.required ?? []).map((key) => [key, leastOf(node.properties[key], [...path, key])]));
}

/** Each leaf, and an unknown key in each mapping. `around` has the least that each enclosing field must hold. */
function leavesOf(node, path = [], around = []) {
  if (node.anyOf) return node.anyOf.flatMap((form) => leavesOf(form, path, around));
  if (node.type === 'null') return [];
  if (node.type !== 'array' && node.type !== 'object') return [{ path, around, samples: samplesOf(node, path) }];
  const parts = node.type === 'array' ? [[0, node.items]] : Object.entries({ ...node.properties, surprise: {} });
  return parts.flatMap(([key, part]) => leavesOf(part, [...path, key], [...around, leastOf(node, path)]));
}

function withValue(within, [key, ...path], [least, ...around], value) {
  if (key === undefined) return value;
  const copy = structuredClone(within ?? least ?? {});
  copy[key] = withValue(copy[key], path, around, value);
  return copy;
}

const filesOf = (kind) => (kind === 'Worker' ? GARDENER : CLUSTER_API);

function outcomeOf(kind, path, around, value) {
  const files = filesOf(kind);
  const objects = { ...files, [kind]: withValue(files[kind], path, around, value) };
  const { notes, problems, secrets, clustersToRemember, ...built } = read(JSON.stringify(Object.values(objects)));
  return { said: [...notes, ...problems], built: JSON.stringify(built) };
}

function isIgnored(kind, { path, around = [], samples }) {
  const [without, ...others] = [undefined, ...samples].map((value) => outcomeOf(kind, path, around, value));
  // A finding counts if the value causes it, or if it is about a list or mapping that was made to hold the value.
  const made = path.find(
    (_, index) => path.slice(0, index + 1).reduce((outer, key) => outer?.[key], filesOf(kind)[kind]) === undefined,
  );
  const isNews = (line: string) => !without.said.includes(line) || (made !== path.at(-1) && line.includes(made));
  const isNamed = others.some(({ said }) => said.some(isNews));
  return !isNamed && others[0].built === (others[1] ?? without).built;
}

test('the files that are varied give nothing to remark', () => {
  for (const files of [CLUSTER_API, GARDENER]) expect(accepted(Object.values(files)).notes).toEqual([]);
});

test.each(Object.keys(SCHEMAS))('no field of a %s is ignored', (kind) => {
  const schema = SCHEMAS[kind].extend({ metadata: metadataSchema });
  const leaves = leavesOf(z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }))
    .map((leaf) => ({ ...leaf, name: `${kind} ${leaf.path.join('.')}` }))
    .filter(({ name }) => !DESCRIPTIVE.some((pattern) => pattern.test(name)))
    // A template's cloud-config is read by the same code as a machine's.
    .filter(({ name }) => !name.includes('template.spec.cloudInit.user.users'));
  expect(leaves.length).toBeGreaterThan(5);
  expect(leaves.filter((leaf) => isIgnored(kind, leaf)).map(({ name }) => name)).toEqual([]);
});

const MARKS = {
  labels: { [CLUSTER_NAME]: 'other', 'cluster.x-k8s.io/deployment-name': 'other', 'node-role.kubernetes.io/gpu': '' },
  annotations: {
    ...{ 'node.qemu-scheduler/regex': 'pve', 'vmid.qemu-scheduler/regex': '1', 'vmid.qemu-scheduler/range': '200-299' },
    ...{ 'slipway/spread': 'hard', 'slipway/spread-group': 'a', 'slipway/eject-seed': 'false' },
    ...{ 'slipway/cpu-overcommit': '2', 'slipway/memory-overcommit': '2', 'slipway/builds-per-storage': '7' },
    ...{ 'slipway/zones': 'a=pve1', 'slipway/drain-timeout': '1m', 'slipway/update': 'in-place' },
    ...{ 'slipway/heal-after': '1m', 'slipway/naming': 'ordinal', 'slipway/require-kubeconfig': 'true' },
    ...{ 'slipway/bootstrap-secret': 'other', 'slipway/ip-pool': 'InClusterIPPool/nodes', 'slipway/from-file': 'a' },
    ...{ 'slipway/role': 'server', 'slipway/boot-time': '1m', 'slipway/disk-overcommit': '3' },
    ...{ 'slipway/retry': '', 'slipway/release': '', 'cluster.x-k8s.io/paused': '' },
    'cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size': '9',
  },
};

test.each([
  ...Object.keys(SCHEMAS).map((kind) => [kind, 'metadata']),
  ['MachineDeployment', 'spec/template/metadata'],
  ['ProxmoxMachineTemplate', 'spec/template/metadata'],
  ['ProxmoxMachineTemplate', 'spec/template/metadata.omitempty'],
])("no label or annotation in a %s's %s is ignored", (kind, place) => {
  const leaves = Object.entries(MARKS).flatMap(([map, marks]) =>
    Object.entries(marks).map(([key, value]) => ({ path: [...place.split('/'), map, key], samples: [value] })),
  );
  expect(leaves.filter((leaf) => isIgnored(kind, leaf)).map(({ path }) => path.at(-1))).toEqual([]);
});

describe('a note', () => {
  const notesWith = (kind, ...changes) => {
    const changed = changes.reduce((one, [path, value]) => withValue(one, path, [], value), CLUSTER_API[kind]);
    return accepted(Object.values({ ...CLUSTER_API, [kind]: changed })).notes.map((line) => line.replace(/^\S+ /, ''));
  };
  const member = ['spec', 'template', 'spec'];

  test("says where a pool's labels and an autoscaler's bounds would work", () => {
    const bound = 'cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size';
    const notes = notesWith(
      'MachineDeployment',
      [['spec', 'template', 'metadata', 'labels', 'team'], 'web'],
      [['metadata', 'annotations', bound], '1'],
    );
    expect(notes).toEqual([
      expect.stringMatching(/^metadata\.annotations.*min-size.*has no effect.*`slipway scale`/),
      expect.stringMatching(/^spec\.template\.metadata\.labels\.team: has no effect.*bootstrap data/),
    ]);
  });

  test('is given once for a label that many objects have', () => {
    const machines = ['a', 'b', 'c'].map((name) => machine({}, { name, labels: { team: 'web' } }));
    expect(accepted([credentials, cluster(), ...machines]).notes).toEqual([
      expect.stringMatching(/labels\.team: has no effect here or in 2 more places/),
    ]);
  });

  test('is not given for what only repeats what holds anyway', () => {
    const labels = { [CLUSTER_NAME]: 'lab', 'cluster.x-k8s.io/deployment-name': 'pool' };
    const notes = notesWith(
      'MachineDeployment',
      [['spec', 'selector', 'matchLabels'], labels],
      [['spec', 'template', 'metadata', 'labels'], labels],
      [[...member, 'infrastructureRef', 'namespace'], 'default'],
      [[...member, 'infrastructureRef', 'apiVersion'], INFRASTRUCTURE],
      [['metadata', 'annotations', 'kubectl.kubernetes.io/last-applied-configuration'], '{}'],
    );
    expect(notes).toEqual([]);
  });

  test.each([
    ['MachineDeployment', [...member, 'minReadySeconds'], 5, ['spec', 'minReadySeconds'], 9],
    ['MachineDeployment', [...member, 'nodeDrainTimeout'], '1m', [...member, 'deletion', 'nodeDrainTimeoutSeconds'], 9],
    [
      'MachineDeployment',
      [...member, 'nodeDrainTimeout'],
      '1m',
      ['metadata', 'annotations', 'slipway/drain-timeout'],
      '9m',
    ],
    [
      'credentials',
      ['stringData'],
      { PROXMOX_USER: 'a@pve', PROXMOX_PASSWORD: 'b' },
      ['stringData', 'PROXMOX_SECRET'],
      'c',
    ],
  ])('names the setting of a %s that loses to %j', (kind, winner, won, loser, lost) => {
    expect(notesWith(kind, [winner, won])).toEqual([]);
    expect(notesWith(kind, [winner, won], [loser, lost])).toEqual([expect.stringContaining(loser.at(-1))]);
  });
});
