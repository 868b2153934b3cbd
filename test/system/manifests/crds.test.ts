import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { readManifests, startKube, type TestKube } from '../../support/kube.ts';
import { hasUpstream, upstreamPath } from '../../support/upstream.ts';
import { samplesOf } from './samples.ts';

const GROUP = 'infrastructure.cluster.x-k8s.io';
/** CAPPX's CRDs have the names of ours, so they are installed in another group. */
const CAPPX_GROUP = 'cappx.example.com';

const ours = readManifests('deploy/crds').filter((crd) => crd.spec.group === GROUP);
const theirs = (hasUpstream ? ['proxmoxclusters', 'proxmoxmachines', 'proxmoxmachinetemplates'] : []).map((plural) => {
  const [crd] = readManifests(upstreamPath(`cappx/${GROUP}_${plural}.yaml`));
  return { ...crd, metadata: { name: `${plural}.${CAPPX_GROUP}` }, spec: { ...crd.spec, group: CAPPX_GROUP } };
});
const [, cluster, machine] = readManifests('test/unit/manifests/every-field.yaml');
const image = { url: 'https://images.example/noble.img' };

let kube: TestKube;
beforeAll(async () => {
  kube = await startKube({ crds: [...ours, ...theirs] });
});
afterAll(() => kube?.stop());

async function create(kind, spec, group = GROUP, namespace = 'default') {
  const metadata = { namespace, name: randomUUID(), labels: { 'cluster.x-k8s.io/cluster-name': 'lab' } };
  return kube.client.create({ apiVersion: `${group}/v1beta1`, kind, metadata, spec });
}

async function writeStatus({ kind, metadata }, status) {
  const target = [`${kind}.${GROUP}`, metadata.name, '-n', metadata.namespace, '--subresource=status'];
  const patch = ['--type=merge', '-p', JSON.stringify({ status })];
  return JSON.parse(await kube.kubectl('patch', ...target, ...patch, '-o', 'json')).status;
}

test('each CRD has the labels by which Cluster API and clusterctl know it', () => {
  const kinds = ['ProxmoxCluster', 'ProxmoxClusterTemplate', 'ProxmoxMachine', 'ProxmoxMachineTemplate'];
  expect(ours.map((crd) => crd.spec.names.kind)).toEqual(kinds);
  for (const { metadata } of ours) {
    expect(metadata.labels).toEqual({
      'cluster.x-k8s.io/v1beta1': 'v1beta1',
      'cluster.x-k8s.io/v1beta2': 'v1beta1',
      'cluster.x-k8s.io/provider': 'infrastructure-proxmox',
      'clusterctl.cluster.x-k8s.io': '',
    });
  }
});

const metadata = { labels: { tier: 'web' }, annotations: { 'slipway/spread': 'hard' } };

test.each([
  ['ProxmoxCluster', cluster.spec],
  ['ProxmoxClusterTemplate', { template: { metadata, spec: cluster.spec } }],
  ['ProxmoxMachine', machine.spec],
  ['ProxmoxMachine', { ...machine.spec, image: { template: 9000 } }],
  ['ProxmoxMachine', { ...machine.spec, image: { template: 'noble' } }],
  ['ProxmoxMachine', { ...machine.spec, image: { name: 'ubuntu', version: '22.10' } }],
  ['ProxmoxMachineTemplate', { template: { metadata, 'metadata.omitempty': metadata, spec: machine.spec } }],
])('a %s keeps every field (%#)', async (kind, spec) => {
  expect((await create(kind, spec)).spec).toEqual(spec);
});

test('a machine gets the default hardware', async () => {
  const networkDevice = { model: 'virtio', bridge: 'vmbr0', firewall: true };
  const { spec } = await create('ProxmoxMachine', { image });
  expect(spec).toEqual({ image, hardware: { cpu: 2, memory: 4096, disk: '50G', networkDevice } });
});

test.each([
  ['spec.image', {}],
  ['spec.hardware.disk', { image, hardware: { disk: 'junk5junk' } }],
  ['spec.hardware.disk', { image, hardware: { disk: '100Gb' } }],
  ['spec.hardware.memory', { image, hardware: { memory: 8 } }],
  ['spec.hardware.networkDevice.bridge', { image, hardware: { networkDevice: { bridge: 'vmbr0,tag=5' } } }],
  ['spec.options.hugePages', { image, options: { hugePages: 3 } }],
])('a bad %s is refused by name (%#)', async (field, spec) => {
  await expect(create('ProxmoxMachine', spec)).rejects.toThrow(field);
});

const condition = { type: 'Ready', status: 'False', lastTransitionTime: '2026-01-01T00:00:00Z' };
const provisioned = {
  ready: true,
  initialization: { provisioned: true },
  conditions: [
    { ...condition, reason: 'NoHostFits', message: 'pve1 is full.', observedGeneration: 1 },
    { ...condition, type: 'Paused', severity: 'Info' },
  ],
  failureReason: 'UpdateError',
  failureMessage: 'It broke.',
};
const machineStatus = {
  ...provisioned,
  phase: 'Running',
  instanceStatus: 'running',
  failureDomain: 'pve1',
  addresses: [
    { type: 'Hostname', address: 'web' },
    { type: 'InternalIP', address: '192.0.2.10' },
  ],
  config: { memory: '4096', cores: 2, efidisk0: 'fast:vm-200-disk-1' },
};

test.each([
  ['ProxmoxCluster', cluster.spec, { ...provisioned, failureDomains: [{ name: 'pve1', controlPlane: true }] }],
  ['ProxmoxCluster', cluster.spec, { failureDomains: { pve1: { controlPlane: true } } }],
  ['ProxmoxMachine', { image }, machineStatus],
  [
    'ProxmoxMachineTemplate',
    { template: { spec: { image } } },
    { capacity: { cpu: 2, memory: '4096Mi' }, nodeInfo: { architecture: 'amd64', operatingSystem: 'linux' } },
  ],
])('a %s keeps the status fields of both contracts (%#)', async (kind, spec, status) => {
  expect(await writeStatus(await create(kind, spec), status)).toEqual(status);
});

test('kubectl shows where a machine is and why', async () => {
  const namespace = await kube.createNamespace();
  await writeStatus(await create('ProxmoxMachine', machine.spec, GROUP, namespace), machineStatus);
  const table = await kube.kubectl('get', `proxmoxmachines.${GROUP}`, '-n', namespace, '-o', 'wide');
  expect(table).toMatch(/CLUSTER +PHASE +REASON +NODE +VMID +ADDRESS +AGE +MACHINE +STORAGE +PROVIDERID +MESSAGE/);
  expect(table).toMatch(/lab +Running +NoHostFits +pve1 +200 +192\.0\.2\.10 +\w+ +fast +pve1 is full\./);
});

describe.skipIf(!hasUpstream)("beside CAPPX's CRDs", () => {
  test.each(theirs.map((crd) => [crd.spec.names.kind, crd]))(
    'each field and choice of a %s is accepted and stored alike, defaults included',
    async (kind, crd) => {
      const samples = samplesOf(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec);
      expect(samples.length).toBeGreaterThan(5);
      for (const sample of samples) {
        const [mine, reference] = await Promise.all([create(kind, sample), create(kind, sample, CAPPX_GROUP)]);
        expect(mine.spec).toEqual(reference.spec);
      }
    },
  );
});
