// On Cluster API's older contract, v1beta1, as CAPPX's users have it, and on the newer as the target of a move.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { eventually } from '../../support/eventually.ts';
import { readManifests } from '../../support/kube.ts';
import { openCrd } from '../../support/open-crd.ts';
import { startTemporal } from '../../support/temporal.ts';
import { hasUpstream, upstreamPath } from '../../support/upstream.ts';
import { startManagement } from './management.ts';
import { newSite, ownedBy, siteIn } from './site.ts';

const FILTER = { 'cluster.x-k8s.io/watch-filter': 'blue' };
const BLOCK_MOVE = 'clusterctl.cluster.x-k8s.io/block-move';

let source, target;
beforeAll(async () => {
  const temporal = startTemporal();
  [source, target] = await Promise.all([
    startManagement(temporal, 'v1beta1'),
    startManagement(temporal, 'v1beta2', { args: ['--namespace=served', '--watch-filter=blue'] }),
  ]);
});
afterAll(() => Promise.all([source?.stop(), target?.stop(), source?.temporal.stop()]));

/** Fills in variables as clusterctl does. */
function generate(path: string, variables: Record<string, string>) {
  const text = readFileSync(path, 'utf8').replace(/\$\{(\w+)(?::?=([^}]*))?\}/g, (_, name, fallback) => {
    expect(variables[name] ?? fallback, name).toBeDefined();
    return variables[name] ?? fallback;
  });
  return documentsIn(text);
}

const documentsIn = (text: string) => parseAllDocuments(text).map((document) => document.toJS());

const variablesOf = ({ sim, namespace }) => ({
  ...{ CLUSTER_NAME: 'prod', NAMESPACE: namespace, CONTROLPLANE_HOST: '192.0.2.1', KUBERNETES_VERSION: 'v1.34.1' },
  ...{ CONTROL_PLANE_MACHINE_COUNT: '1', WORKER_MACHINE_COUNT: '1' },
  ...{ PROXMOX_URL: sim.url, PROXMOX_TOKENID: sim.tokenId, PROXMOX_SECRET: sim.secret },
});

/** Applies a template with kubectl, plays the core up to a machine per ProxmoxMachineTemplate, and deletes it again. */
async function bringUpAndDown({ kube, cli }, site, manifests, beforeReady = async () => {}) {
  const served = ({ kind }) => /^(Proxmox|Cluster$|Secret|ConfigMap)/.test(kind);
  await kube.installCrds(
    manifests.filter((one) => !served(one)).map(({ apiVersion, kind }) => openCrd(apiVersion, kind)),
  );
  const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: manifests });
  const file = ['-n', site.namespace, '-f', join(cli.folder, cli.write(`${site.namespace}.json`, list))];
  await kube.kubectl('apply', ...file);
  await site.edit('ProxmoxCluster', 'prod', {
    metadata: { ownerReferences: ownedBy(await site.get('Cluster', 'prod')) },
  });
  await beforeReady();
  await site.reaches('ProxmoxCluster', 'prod', 'Ready');
  await site.markProvisioned();

  const templates = await site.list('ProxmoxMachineTemplate');
  for (const {
    metadata: { name, labels },
    spec,
  } of templates)
    await site.createMachine(name, { metadata: { labels }, spec: spec.template.spec });
  for (const { metadata } of templates)
    expect((await site.machineReaches(metadata.name, 'Ready')).status.ready).toBe(true);
  expect(site.vms().map(({ status }) => status)).toEqual(templates.map(() => 'running'));

  await kube.kubectl('delete', ...file, '--wait=false');
  await site.reaches('ProxmoxCluster', 'prod', 'WaitingForMachines');
  for (const { metadata } of templates) await site.remove('ProxmoxMachine', metadata.name);
  await eventually(() => kube.kubectl('get', ...file, '--ignore-not-found')).toBe('');
  expect([site.leftovers(), await site.list('ProxmoxMachine')]).toEqual([[], []]);
}

describe.concurrent('on two management clusters', () => {
  test.skipIf(!hasUpstream)(
    "CAPPX's stock template gives machines, and deleting it leaves nothing",
    async (context) => {
      const site = await newSite(source, context);
      const manifests = generate(upstreamPath('cappx/cluster-template.yaml'), variablesOf(site));
      await bringUpAndDown(source, site, manifests, async () => {
        // CAPPX verified no certificate, so its template names none.
        expect((await site.reaches('ProxmoxCluster', 'prod', 'UntrustedCertificate')).message).toContain(
          site.sim.fingerprint,
        );
        await site.edit('ProxmoxCluster', 'prod', {
          spec: { serverRef: { tls: { fingerprints: [site.sim.fingerprint] } } },
        });
      });
    },
  );

  test('Cluster API 1.10 gets its failure domains as a mapping', async (context) => {
    const site = await newSite(source, context);
    await site.readyCluster();
    const domains = async () => (await site.get('ProxmoxCluster', 'pve')).status.failureDomains;
    expect(Object.keys(await domains())).toEqual(['pve1', 'pve2', 'pve3']);
    await site.annotate('ProxmoxCluster', 'pve', { 'node.qemu-scheduler/regex': '2$' });
    await eventually(domains).toEqual({ pve2: { controlPlane: true } });

    // As 0.1.0 left it.
    await site.setStatus('ProxmoxCluster', 'pve', { failureDomains: [{ name: 'pve2', controlPlane: true }] });
    await site.edit('Cluster', 'prod', { spec: { paused: true } });
    await eventually(domains).toEqual({ pve2: { controlPlane: true } });
  });

  test('clusterctl move destroys and duplicates nothing, and the target rebuilds the status', async (context) => {
    const { sim } = await newSite(source, context);
    for (const { kube } of [source, target]) await kube.createNamespace('served');
    const [from, to] = [siteIn(source, 'served', sim), siteIn(target, 'served', sim)];
    await from.readyCluster({ metadata: { labels: FILTER } });
    await from.createMachine('a', { metadata: { labels: FILTER } });
    expect((await from.machineReaches('a', 'Ready')).metadata.annotations).toHaveProperty([BLOCK_MOVE]);
    expect((await from.get('Secret', 'token')).metadata.labels).toHaveProperty(['clusterctl.cluster.x-k8s.io/move']);
    const [vms, writes] = [from.vms(), from.writes()];

    await from.edit('Cluster', 'prod', { spec: { paused: true } });
    await eventually(async () => BLOCK_MOVE in (await from.get('ProxmoxMachine', 'a')).metadata.annotations).toBe(
      false,
    );
    const objects = (
      await Promise.all(['Secret', 'Cluster', 'ProxmoxCluster', 'Machine', 'ProxmoxMachine'].map(from.list))
    ).flat();
    for (const {
      kind,
      spec,
      data,
      metadata: { name, labels, annotations, finalizers, ownerReferences },
    } of objects) {
      const owner = ownerReferences && (await to.get(ownerReferences[0].kind, ownerReferences[0].name));
      const metadata = { labels, annotations, finalizers, ownerReferences: owner && ownedBy(owner) };
      const reference = spec?.infrastructureRef;
      const converted = reference && {
        apiGroup: 'infrastructure.cluster.x-k8s.io',
        kind: reference.kind,
        name: reference.name,
      };
      await to.create(kind, name, { metadata, data, spec: spec && { ...spec, infrastructureRef: converted } });
    }
    await to.machineReaches('a', 'Paused', 'Paused');
    for (const {
      kind,
      metadata: { name, finalizers },
    } of objects.reverse()) {
      await from.annotate(kind, name, { 'clusterctl.cluster.x-k8s.io/delete-for-move': '' });
      await from.remove(kind, name);
      if (finalizers) await from.edit(kind, name, { metadata: { finalizers: null } });
    }
    await to.edit('Cluster', 'prod', { spec: { paused: false } });

    expect((await to.machineReaches('a', 'Ready')).status).toMatchObject({ initialization: { provisioned: true } });
    await to.reaches('ProxmoxCluster', 'pve', 'Ready');
    await eventually(() => target.cli.get('machines', '-n', 'served')).toHaveLength(1);
    expect([to.vms(), to.writes()]).toEqual([vms, writes]);

    const elsewhere = siteIn(target, await target.kube.createNamespace(), sim);
    const unserved = await Promise.all([
      to.createMachine('b'),
      elsewhere.createMachine('b', { metadata: { labels: FILTER } }),
    ]);
    await to.remove('ProxmoxMachine', 'a');
    await to.gone('ProxmoxMachine', 'a');
    expect(to.leftovers()).toEqual([]);
    expect(await Promise.all([to, elsewhere].map((site) => site.get('ProxmoxMachine', 'b')))).toEqual(unserved);
  });
});

test('the kustomization and the clusterctl release install the same, and its template gives machines', async (context) => {
  const { kube, cli } = target;
  const script = ['scripts/clusterctl-release.js', 'slipway', cli.folder];
  const release = execFileSync(process.execPath, script, { encoding: 'utf8' }).trim();
  const components = generate(join(release, 'infrastructure-components.yaml'), {});
  const clusterWide = components.filter(({ kind }) => kind.startsWith('ClusterRole'));
  expect(clusterWide.map(({ metadata }) => metadata.name)).toEqual(Array(2).fill('slipway-system-cluster-api'));
  const built = await kube.kubectl('kustomize', 'deploy');
  const kustomized = documentsIn(built.replaceAll('slipway-cluster-api', 'slipway-system-cluster-api'));
  expect(components).toEqual(expect.arrayContaining(kustomized));
  expect(components).toHaveLength(kustomized.length);
  await kube.kubectl('apply', '--server-side', '--force-conflicts', '--warnings-as-errors', '-k', 'deploy');
  const [{ releaseSeries }] = readManifests(join(release, 'metadata.yaml'));
  expect(components[0].metadata.labels).toHaveProperty([`cluster.x-k8s.io/${releaseSeries.at(-1).contract}`]);

  await target.killWorker();
  await target.startWorker([]);
  const site = await newSite(target, context);
  const manifests = generate(join(release, 'cluster-template.yaml'), {
    ...variablesOf(site),
    PROXMOX_FINGERPRINT: site.sim.fingerprint,
  });
  await bringUpAndDown(target, site, manifests);
});

test('the release for Cluster API 1.10 has a template that gives machines there', async (context) => {
  const script = ['scripts/clusterctl-release.js', 'slipway', source.cli.folder, 'v1beta1'];
  const release = execFileSync(process.execPath, script, { encoding: 'utf8' }).trim();
  expect(readManifests(join(release, 'metadata.yaml'))[0].releaseSeries.at(-1).contract).toBe('v1beta1');
  const site = await newSite(source, context);
  const variables = { ...variablesOf(site), PROXMOX_FINGERPRINT: site.sim.fingerprint };
  await bringUpAndDown(source, site, generate(join(release, 'cluster-template.yaml'), variables));
});

test('the overlay with Temporal passes a dry run, and each of its pods the restricted level', async () => {
  const { kube } = target;
  const objects = documentsIn(await kube.kubectl('kustomize', 'overlays/with-temporal'));
  await kube.apply(objects.find(({ kind }) => kind === 'Namespace'));
  const flags = ['--server-side', '--force-conflicts', '--dry-run=server', '--warnings-as-errors'];
  await kube.kubectl('apply', ...flags, '-k', 'overlays/with-temporal');

  // The level is enforced on pods, and not on what makes them.
  const admit = (spec) =>
    kube.client.create(
      { apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'slipway-system', name: 'a' }, spec },
      { dryRun: true },
    );
  const configMaps = objects.filter(({ kind }) => kind === 'ConfigMap').map(({ metadata }) => metadata.name);
  const workloads = objects.filter(({ spec }) => spec?.template);
  expect(workloads).toHaveLength(3);
  for (const { spec } of workloads) {
    const { volumes = [], containers, initContainers = [] } = spec.template.spec;
    const claimed = (spec.volumeClaimTemplates ?? []).map(({ metadata: { name } }) => ({
      name,
      persistentVolumeClaim: { claimName: name },
    }));
    const pod = { ...spec.template.spec, volumes: [...volumes, ...claimed] };
    await admit(pod);
    await expect(admit({ ...pod, securityContext: {} })).rejects.toThrow('restricted');
    for (const { configMap } of volumes) if (configMap) expect(configMaps).toContain(configMap.name);
    for (const container of containers)
      expect(Object.keys(container)).toEqual(expect.arrayContaining(['livenessProbe', 'readinessProbe']));
    for (const container of [...containers, ...initContainers])
      expect(container.resources.requests).toHaveProperty('memory');
  }
});
