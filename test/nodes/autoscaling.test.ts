// The real cluster-autoscaler, in a cluster of real guests. docs/contributing.md says how to run it.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { autoscalerImageFor } from '../../src/core/kubernetes/autoscaler.ts';
import { eventually } from '../support/eventually.ts';
import { run } from './commands.ts';
import { GATEWAY } from './lan.ts';
import { startOperator, type Operator } from './operator.ts';

const CONTROLLERS = process.env.SLIPWAY_CONTROLLERS;
const VERSION = 'v1.34.3';
const LOG = 'logs deployment/slipway-autoscaler -n kube-system';

describe.runIf(CONTROLLERS && existsSync(join(CONTROLLERS, 'cluster-autoscaler')))('cluster-autoscaler', () => {
  let operator: Operator, kubectl, server;

  const list = async (what: string) => JSON.parse(await kubectl(`get ${what} -o json`)).items;
  const nodes = async () => (await list('nodes')).map(({ metadata }) => metadata.name);
  const vms = () => operator.vms().map(({ config }) => config.name);
  const hostsOf = async (app: string) =>
    (await list(`pods -l app=${app} --field-selector=status.phase=Running`)).map(({ spec }) => spec.nodeName).sort();
  const create = (object: object) =>
    kubectl(`apply -f ${join(operator.cli.folder, operator.cli.write('object.json', JSON.stringify(object)))}`);

  async function expectWorkers(...workers: string[]) {
    const all = ['prod-cp-1', ...workers];
    await eventually(async () => [await nodes(), vms().sort()]).toEqual([all, all]);
  }

  async function startServer(port: number) {
    server?.child.kill();
    await server?.result;
    server = operator.cli.start(['server', '--listen', `${GATEWAY}:${port}`]);
    await eventually(() => server.output.stdout).toContain('Fingerprint');
  }

  /** The port keeps two of its pods off one Node. */
  function deploy(app: string, replicas: number, pod: object, resources = {}) {
    const container = { name: app, image: 'docker.io/library/busybox:1.37', command: ['sleep', '3600'] };
    const containers = [{ ...container, resources, ports: [{ containerPort: 80, hostPort: 80 }] }];
    const template = { metadata: { labels: { app } }, spec: { containers, terminationGracePeriodSeconds: 0, ...pod } };
    const spec = { replicas, selector: { matchLabels: { app } }, template };
    return create({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: app }, spec });
  }

  beforeAll(async () => {
    operator = await startOperator(1, { mappings: [{ id: 'card', device: '10de:2231' }] });
    kubectl = operator.kubectlOf('prod');
    const layer = join(operator.cli.folder, 'layer.tar');
    await run('tar', '-chf', layer, '--owner=0', '--group=0', '-C', CONTROLLERS, 'cluster-autoscaler');
    const image = autoscalerImageFor(VERSION).replace('registry.k8s.io/', '');
    operator.site.registry.add(image, { layers: ['libc', readFileSync(layer)] });
    await startServer(7443);

    await operator.init('prod', `--api 192.0.2.9 --addresses 192.0.2.10-192.0.2.49/24 --gateway ${GATEWAY}`);
    const scaled = { min: 0, max: 2 };
    const pools = [
      { name: 'general', ...scaled, labels: { tier: 'web', disk: 'small' } },
      // It wastes less, so it is the autoscaler's first choice. No storage has room for it.
      { name: 'roomy', ...scaled, labels: { tier: 'web' }, machine: { hardware: { cpu: 1, disk: '90000G' } } },
      {
        ...{ name: 'gpu', ...scaled, taints: [{ key: 'gpu', effect: 'NoSchedule' }] },
        machine: { hardware: { pciDevices: [{ mapping: 'card' }] } },
      },
    ];
    operator.edit('prod', (spec) =>
      Object.assign(spec, { version: VERSION, scaleDownAfter: '30s', controlPlane: { replicas: 1 }, pools }),
    );
    await operator.slipway('apply -f prod.yaml --yes --timeout 15m');
    await operator.saveKubeconfig('prod');
  });
  afterEach(async ({ task }) => {
    if (task.result.state === 'fail') console.error(await kubectl(`${LOG} --tail=80`).catch(String));
  });
  afterAll(() => operator?.stop());

  test('pending pods get Nodes, from the next pool if the first has no room', async () => {
    await expectWorkers();
    await deploy('web', 2, { nodeSelector: { tier: 'web' } }, { requests: { cpu: '500m' } });
    await eventually(() => hostsOf('web')).toEqual(['prod-general-1', 'prod-general-2']);
    expect(await kubectl(LOG)).toMatch(
      /Failed adding \d nodes .* to group prod-roomy due to OutOfResource\.NoHostFits/,
    );
    await expectWorkers('prod-general-1', 'prod-general-2');
  });

  test('an apply leaves them', async () => {
    operator.edit('prod', ({ pools }) => (pools[0].max = 3));
    await operator.slipway('apply -f prod.yaml');
    await expectWorkers('prod-general-1', 'prod-general-2');
  });

  test('a rollout ends with as many Nodes', async () => {
    await operator.slipway('replace pool/prod-general --yes');
    await expectWorkers('prod-general-3', 'prod-general-4');
    await eventually(() => hostsOf('web')).toEqual(['prod-general-3', 'prod-general-4']);
  });

  test("the Nodes go after the pods do, and one with a volume's only copy after that", async () => {
    const matchExpressions = [{ key: 'kubernetes.io/hostname', operator: 'In', values: ['prod-general-3'] }];
    const spec = {
      ...{ capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], local: { path: '/var/lib/data' } },
      claimRef: { namespace: 'default', name: 'data' },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
    };
    await create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: 'data' }, spec });
    await kubectl('delete deployment web');
    await expectWorkers('prod-general-3');
    await eventually(() => kubectl(LOG)).toMatch(/prod-general-3.* (no scale down|delete consideration)/);
    await kubectl('delete pv data');
    await expectWorkers();
  });

  test('it has had every right that it needs, and its requests are among the events', async () => {
    expect(await kubectl(LOG)).not.toContain('forbidden');
    expect(await operator.slipway('events pool/prod-general')).toContain('autoscaler');
  });

  test('it follows the server to another port, and a pod that needs a GPU gets one Node of the tainted pool', async () => {
    await startServer(7444);
    await deploy('learn', 1, { tolerations: [{ key: 'gpu' }] }, { limits: { 'nvidia.com/gpu': 1 } });
    await eventually(() => kubectl('get nodes -l slipway/gpu=nvidia')).toMatch(/prod-gpu-1 +Ready/);
    // In place of the device plugin.
    const capacity = JSON.stringify({ status: { capacity: { 'nvidia.com/gpu': '1' } } });
    await kubectl('patch node prod-gpu-1 --subresource=status', '--patch', capacity);
    await eventually(() => hostsOf('learn')).toEqual(['prod-gpu-1']);
    await expectWorkers('prod-gpu-1');
  });

  test('the cluster warns once it is no longer at work', async () => {
    const warnings = async () => (await operator.cli.get('kubernetes'))[0].warnings.join();
    expect(await warnings()).not.toContain('not at work');
    await kubectl('scale deployment/slipway-autoscaler -n kube-system --replicas=0');
    await eventually(warnings).toContain('The autoscaler is not at work');
  });
});
