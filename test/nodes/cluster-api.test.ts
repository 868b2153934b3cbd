// Our Cluster API template on real guests, under the real controllers. docs/contributing.md says how to run it.
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { startTemporal } from '../support/temporal.ts';
import { cached } from './cache.ts';
import { here, run } from './commands.ts';
import { startRealSite } from './site.ts';

const CONTROLLERS = process.env.SLIPWAY_CONTROLLERS;
const VERSION = 'v1.34.3';
const ADDRESS = '192.0.2.10';

describe.skipIf(!CONTROLLERS)('the Cluster API template', () => {
  let home, site, temporal, management, clusterctl;

  const kubectl = (...args) => management.kube.kubectl(...args);
  const inCluster = (...args) =>
    run('kubectl', `--kubeconfig=${join(home, 'prod.kubeconfig')}`, `--cache-dir=${join(home, 'kubectl')}`, ...args);
  const list = async (client, kinds: string) => JSON.parse(await client('get', kinds, '-o', 'json')).items;
  const isTrue = (type) => (object) => object.status?.conditions?.find((one) => one.type === type)?.status === 'True';
  const vms = () => site.sim.state().guests;

  beforeAll(async () => {
    home = mkdtempSync(join(process.env.SLIPWAY_NODES_FOLDER, 'cluster-api-'));
    process.env.TMPDIR = home;
    process.env.PATH = [join(cached('kubernetes'), VERSION, 'bin'), process.env.PATH].join(delimiter);
    // These read the folder as they load.
    const { createClusterctl } = await import('../real-cluster-api/clusterctl.ts');
    const { startManagement } = await import('../real-cluster-api/management.ts');

    site = await startRealSite({ nodes: ['pve1', 'pve2', 'pve3'].map((name) => ({ name, memoryGiB: 128 })) });
    const layer = join(home, 'kube-vip.tar');
    await run('tar', '-chf', layer, '--owner=0', '--group=0', '-C', CONTROLLERS, 'kube-vip');
    site.registry.add('kube-vip/kube-vip:v1.0.1', { layers: ['libc', readFileSync(layer)], entrypoint: ['/kube-vip'] });
    temporal = await startTemporal();
    clusterctl = createClusterctl(home);
    management = await startManagement(join(home, 'management'), clusterctl, temporal);
    await management.init();
  });
  afterEach(async ({ task }) => {
    if (task.result.state !== 'fail') return;
    console.error(await clusterctl(management.kube, ['describe', 'cluster', 'prod']).catch(String));
    for (const { config } of vms())
      console.error(await site.shell(config.name, 'tail -n 30 /var/log/cloud-init-output.log').catch(String));
  });
  afterAll(async () => {
    await Promise.all([management?.stop(), temporal?.stop()]);
    await site?.stop();
  });

  test('three servers and a worker install Kubernetes on a stock image, and each Machine finds its Node', async () => {
    const { sim, image } = site;
    const args = ['generate', 'cluster', 'prod', '-i', 'slipway', '-n', 'default', `--kubernetes-version=${VERSION}`];
    const counts = ['--control-plane-machine-count=3', '--worker-machine-count=1'];
    const text = await clusterctl(management.kube, [...args, ...counts], {
      ...{ PROXMOX_URL: sim.url, PROXMOX_TOKENID: sim.tokenId, PROXMOX_SECRET: sim.secret },
      ...{ PROXMOX_FINGERPRINT: sim.fingerprint, CONTROLPLANE_HOST: ADDRESS, IMAGE_URL: image.url },
    });
    writeFileSync(join(home, 'prod.yaml'), text);
    await kubectl('apply', '-f', join(home, 'prod.yaml'));

    const nodeRefs = async () => (await list(kubectl, 'machines')).flatMap(({ status }) => status?.nodeRef?.name ?? []);
    await eventually(nodeRefs).toHaveLength(4);
    writeFileSync(join(home, 'prod.kubeconfig'), await clusterctl(management.kube, ['get', 'kubeconfig', 'prod']));
    expect(await inCluster('config', 'view')).toContain(`server: https://${ADDRESS}:6443`);
    const nodes = await list(inCluster, 'nodes');
    expect(nodes.map(({ metadata }) => metadata.name).sort()).toEqual((await nodeRefs()).sort());
    expect(nodes.map(({ spec }) => spec.providerID).sort()).toEqual(
      vms()
        .map(({ config }) => `proxmox://${/uuid=([^,]+)/.exec(config.smbios1)[1]}`)
        .sort(),
    );
    expect(site.downloads.filter((path) => /^\/core:.*\/kubeadm_/.test(path))).toHaveLength(4);
  });

  test('with a pod network, the Nodes are Ready and a pod resolves a Service', async () => {
    await inCluster('apply', '-f', here('pod-network.yaml'));
    await eventually(async () => (await list(inCluster, 'nodes')).filter(isTrue('Ready'))).toHaveLength(4);
    await inCluster('run', 'client', '--image=registry.k8s.io/library/busybox:1.37', '--', 'sleep', '3600');
    await eventually(() =>
      inCluster('exec', 'client', '--', 'nslookup', 'kubernetes.default.svc.cluster.local'),
    ).toMatch(/^Address: 10\.96\.0\.1$/m);
  });

  test('Cluster API finds three healthy members of etcd, and the cluster available', async () => {
    await eventually(async () => (await list(kubectl, 'machines')).filter(isTrue('EtcdMemberHealthy'))).toHaveLength(3);
    await eventually(async () => (await list(kubectl, 'clusters')).filter(isTrue('Available'))).toHaveLength(1);
    for (const { config } of vms())
      await site.shell(config.name, 'test -f /run/cluster-api/bootstrap-success.complete');
  });

  test('deleting the Cluster leaves no VM', async () => {
    await kubectl('delete', 'cluster', 'prod', '--timeout=10m');
    expect(await list(kubectl, 'machines,proxmoxmachines,proxmoxclusters')).toEqual([]);
    expect([vms(), site.sim.state().volumes.filter(({ volid }) => !volid.includes(':import/'))]).toEqual([[], []]);
  });
});
