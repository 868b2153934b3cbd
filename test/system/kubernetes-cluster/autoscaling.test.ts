// The autoscaler's protocol, against a cluster of simulated guests. Each test goes on from the one before.
import { status as codes } from '@grpc/grpc-js';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { keysOf } from '../../../src/core/kubernetes/node.ts';
import { autoscalerOf } from '../../../src/kubernetes/kubeadm/autoscaler.ts';
import { authorityIn, issue, newKeys } from '../../../src/kubernetes/kubeadm/keys.ts';
import { FileSecrets } from '../../../src/worker/home/file-secrets.ts';
import { FileClusterHome } from '../../../src/worker/home/kubernetes.ts';
import { AUTOSCALER_CALLS, autoscalerWith } from '../../support/autoscaler.ts';
import { createCli, type Cli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { NODES } from '../../support/kubeadm/objects.ts';
import { auditLab, labForFile } from '../../support/lab.ts';
import { hasManyLoopbacks, inOrder, servers, startProd, workers, type Prod } from './prod.ts';

const SECRET = '/api/v1/namespaces/kube-system/secrets/slipway-autoscaler';
const DEPLOYMENT = '/apis/apps/v1/namespaces/kube-system/deployments/slipway-autoscaler';
const VOLUMES = '/api/v1/persistentvolumes';
const PIN = 'cluster-autoscaler.kubernetes.io/scale-down-disabled';
const [GENERAL, GPU] = [{ id: 'prod-general' }, { id: 'prod-gpu' }];

describe.runIf(hasManyLoopbacks)('a cluster with autoscaled pools', () => {
  const lab = labForFile({ worker: false });
  let prod: Prod, cli: Cli, files: Record<string, string>, call: ReturnType<typeof autoscalerWith>;

  const sizeOf = async (group) => (await call('NodeGroupTargetSize', group)).size;
  const instancesOf = async (group) => (await call('NodeGroupNodes', group)).instances;
  const nodeOf = (name: string) => prod.kube('GET', `${NODES}/${name}`);
  const idOf = async (name: string) => ({ name, providerID: (await nodeOf(name)).spec.providerID });
  const remove = async (name: string) => call('NodeGroupDeleteNodes', { ...GENERAL, nodes: [await idOf(name)] });

  beforeAll(async () => {
    cli = createCli(lab.env);
    const mappings = [
      { id: 'card', device: '10de:2231' },
      { id: 'nic', device: '15b3:1017' },
    ];
    prod = await startProd(lab, { servers: 1, workers: 0 }, { mappings });
    const hardware = { cpu: 8, memory: 500_000, pciDevices: [{ mapping: 'card' }, { mapping: 'nic' }] };
    const taints = [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' }];
    prod.spec.pools = [
      { name: 'general', min: 0, max: 3 },
      { name: 'gpu', min: 0, max: 1, labels: { tier: 'fast' }, taints, machine: { hardware } },
    ];
  });
  inOrder(() => prod);
  afterAll(() => Promise.all([prod.guests.stop(), cli.dispose()]));

  test('is refused without a server, and nothing is built', async () => {
    await expect(prod.apply()).rejects.toThrow(/spec\.pools.*needs `slipway server`/);
    expect(prod.site.writes()).toEqual([]);
  });

  test('gets an autoscaler of its version, and its server keeps pods away while the pools are empty', async () => {
    const { output } = cli.start(['server', '--listen', '127.0.0.1:0']);
    await eventually(() => output.stdout).toContain('Fingerprint');
    expect(await prod.apply()).toMatchObject({ phase: 'Ready', workers: { replicas: 0 } });
    const { containers } = (await prod.kube('GET', DEPLOYMENT)).spec.template.spec;
    expect(containers[0].image).toMatch(/\/cluster-autoscaler:v1\.33\./);
    expect((await nodeOf('prod-cp-1')).spec.taints).toContainEqual(
      expect.objectContaining({ key: 'node-role.kubernetes.io/control-plane' }),
    );
    const { data } = await prod.kube('GET', SECRET);
    files = Object.fromEntries(Object.entries(data).map(([name, text]) => [name, atob(text)]));
    call = autoscalerWith(files);
    expect((await call('NodeGroups')).groups).toEqual([
      { ...GENERAL, min: 0, max: 3 },
      { ...GPU, min: 0, max: 1 },
    ]);
  });

  test("describes an empty pool's next Node", async () => {
    const { node, oldNode } = await call('NodeGroupTemplateNodeInfo', GPU);
    expect(oldNode).toEqual(node);
    expect(node).toMatchObject({
      metadata: { labels: { tier: 'fast', 'slipway/pool': 'prod-gpu', [(await call('GPULabel')).label]: 'nvidia' } },
      spec: { taints: prod.spec.pools[1].taints },
      status: { allocatable: { cpu: { amount: '8' }, 'nvidia.com/gpu': { amount: '1' } } },
    });
  });

  test("a certificate reaches only its own cluster's pools", async () => {
    const secrets = new FileSecrets(lab.env.SLIPWAY_HOME);
    const home = new FileClusterHome(secrets);
    const [own, other] = ['prod', 'other'].map((name) => ({ namespace: prod.site.namespace, name }));
    await secrets.create(keysOf(other), await newKeys('other', prod.spec.network));
    const signed = async (authority, subject) => {
      const { certificate, key } = await issue(authority, subject);
      return autoscalerWith({ ...files, 'tls.crt': certificate, 'tls.key': key });
    };
    const { authority } = home.door();
    const neighbour = await signed(authority, autoscalerOf(home, other));
    expect((await neighbour('NodeGroups')).groups).toEqual([]);
    await expect(neighbour('NodeGroupIncreaseSize', { ...GENERAL, delta: 1 })).rejects.toThrow('no autoscaled pool');

    const strangers = [
      autoscalerWith({ ...files, 'tls.crt': undefined, 'tls.key': undefined }),
      await signed(authorityIn(home.keysOf(own)), autoscalerOf(home, own)),
      // That of an earlier cluster of the same name.
      await signed(authority, { ...autoscalerOf(home, other), name: autoscalerOf(home, own).name }),
    ];
    for (const stranger of strangers)
      for (const name of AUTOSCALER_CALLS)
        await expect(stranger(name, { ...GENERAL, delta: 1 })).rejects.toMatchObject({ code: codes.UNAUTHENTICATED });
    await expect(call('NodeGroupIncreaseSize', { id: 'prod-cp', delta: 2 })).rejects.toThrow('no autoscaled pool');
    expect(await sizeOf(GENERAL)).toBe(0);
  });

  test('grows from zero, up to max', async () => {
    await call('NodeGroupIncreaseSize', { ...GENERAL, delta: 3 });
    expect(await sizeOf(GENERAL)).toBe(3);
    await expect(call('NodeGroupIncreaseSize', { ...GENERAL, delta: 1 })).rejects.toThrow('may have 3 members');
    await prod.reaches({ phase: 'Ready', workers: { available: 3 } });
    const nodes = await Promise.all(workers(1, 2, 3).map(idOf));
    await call('Refresh');
    expect(await instancesOf(GENERAL)).toMatchObject(
      nodes.map(({ providerID }) => ({ id: providerID, status: { state: 'running' } })),
    );
    expect((await call('NodeGroupForNode', { node: nodes[0] })).group).toMatchObject(GENERAL);
    expect((await call('NodeGroupForNode', { node: await idOf('prod-cp-1') })).group.id).toBe('');
    expect(JSON.stringify((await nodeOf('prod-general-1')).spec)).not.toContain('startup-taint');
  });

  test('says that no host has room, and gives that member up', async () => {
    await call('NodeGroupIncreaseSize', { ...GPU, delta: 1 });
    const failure = { code: 'NoHostFits', class: 'outOfResources', message: expect.stringContaining('memory') };
    await eventually(() => instancesOf(GPU)).toMatchObject([{ status: { state: 'creating', failure } }]);
    const [{ id }] = await instancesOf(GPU);
    await call('NodeGroupDeleteNodes', { ...GPU, nodes: [{ providerID: id, name: id }] });
    expect(await sizeOf(GPU)).toBe(0);
    await prod.reaches({ phase: 'Ready', warnings: [expect.stringContaining('gave up prod-gpu-1 (NoHostFits)')] });
  });

  test('keeps its count through an apply, and holds it while it is paused', async () => {
    prod.spec.pools[0].max = 4;
    prod.spec.scaleDownAfter = '90s';
    expect(await prod.apply()).toMatchObject({ phase: 'Ready', workers: { replicas: 3 } });
    expect(JSON.stringify(await prod.kube('GET', DEPLOYMENT))).toContain('--scale-down-unneeded-time=90s');
    await prod.site.run('pause', { names: ['kubernetes/prod'] });
    await eventually(async () => (await call('NodeGroups')).groups[0]).toEqual({ ...GENERAL, min: 3, max: 3 });
    await expect(call('NodeGroupIncreaseSize', { ...GENERAL, delta: 1 })).rejects.toThrow('paused');
    await expect(remove('prod-general-1')).rejects.toThrow('paused');
    await prod.site.run('resume', { names: ['kubernetes/prod'] });
    await eventually(async () => (await call('NodeGroups')).groups[0]).toEqual({ ...GENERAL, min: 0, max: 4 });
  });

  test("keeps a Node that has just got a volume's only copy, and has the autoscaler leave it alone", async () => {
    const matchExpressions = [{ key: 'kubernetes.io/hostname', operator: 'In', values: ['prod-general-1'] }];
    await prod.kube('POST', VOLUMES, {
      metadata: { name: 'data' },
      spec: {
        ...{ capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], local: { path: '/var/lib/data' } },
        claimRef: { namespace: 'default', name: 'data' },
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
      },
    });
    await expect(remove('prod-general-1')).rejects.toThrow('only copy of the PersistentVolume data');
    const { metadata, spec } = await nodeOf('prod-general-1');
    expect([metadata.annotations[PIN], spec.unschedulable, await sizeOf(GENERAL)]).toEqual(['true', undefined, 3]);
  });

  test('removes just the Node that is named, and no stranger', async () => {
    await expect(remove('prod-cp-1')).rejects.toThrow('Not all of these Nodes');
    await expect(call('NodeGroupDecreaseTargetSize', { ...GENERAL, delta: -1 })).rejects.toThrow('keeps 3 members');
    await remove('prod-general-2');
    expect(await sizeOf(GENERAL)).toBe(2);
    await eventually(() => prod.expectCluster(servers(1), workers(1, 3))).toBeUndefined();
  });

  test('keeps its nodes, and loses the autoscaler, once no pool has min and max', async () => {
    await prod.reaches({ phase: 'Ready', workers: { replicas: 2 } });
    Object.assign(prod.spec, { pools: [{ name: 'general' }], scaleDownAfter: undefined });
    expect(await prod.apply()).toMatchObject({ phase: 'Ready', workers: { replicas: 2 } });
    for (const path of [DEPLOYMENT, SECRET]) await expect(prod.kube('GET', path)).rejects.toThrow('not found');
    expect((await nodeOf('prod-general-1')).metadata.annotations).not.toHaveProperty([PIN]);
    await prod.expectCluster(servers(1), workers(1, 3));
  });

  test('the events say that the autoscaler has asked, and no history holds its key', async () => {
    const { stdout } = await cli.run(['events', 'pool/prod-general', '-n', prod.site.namespace]);
    expect(stdout).toMatch(/autoscaler.*To remove prod-general-2|To remove prod-general-2.*autoscaler/);
    expect(await lab.temporal.histories()).not.toContain(files['tls.key'].split('\n')[2]);
  });

  auditLab(lab);
});
