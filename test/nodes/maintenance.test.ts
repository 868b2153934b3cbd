// Three hosts are rebooted under a cluster of real guests, one of which cannot move.
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { startOperator, type Operator } from './operator.ts';
import { startWriter } from './writer.ts';

const PINNED = 'prod-gpu-1';

let operator: Operator, kubectl;

const list = async (what: string) => JSON.parse(await kubectl(`get ${what} -o json`)).items;
const isReady = ({ status, metadata }) =>
  !metadata.deletionTimestamp && status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
const layout = () => operator.vms().map(({ config, node, status }) => [config.name, config.smbios1, node, status]);
const setMinAvailable = (minAvailable: number) =>
  kubectl('patch pdb web --type=merge -p', JSON.stringify({ spec: { minAvailable } }));

beforeAll(async () => {
  operator = await startOperator(3);
  kubectl = operator.kubectlOf('prod');
});
afterAll(() => operator?.stop());

test('`maintain --all` keeps the API answering, and keeps to a disruption budget', async () => {
  await operator.init('prod', '--api 192.0.2.9 --addresses 192.0.2.10-192.0.2.49/24 --gateway 192.0.2.1');
  operator.edit('prod', ({ pools }) => {
    pools[0].replicas = 1;
    pools.push({ name: 'gpu', replicas: 1, machine: { node: 'pve2' } });
  });
  await operator.slipway('apply -f prod.yaml --yes --timeout 30m');
  await operator.saveKubeconfig('prod');
  await kubectl('cordon prod-general-1');
  await kubectl('create deployment web --replicas=2 --image=docker.io/library/busybox:1.37 -- httpd -f -p 80 -h /etc');
  await kubectl('create pdb web --selector=app=web --min-available=2');
  const ready = async () => (await list('pods -l app=web')).filter(isReady).map(({ spec }) => spec.nodeName);
  await eventually(ready).toEqual([PINNED, PINNED]);
  await kubectl('uncordon prod-general-1');
  const { sim } = operator.site;
  const before = layout();
  sim.setSeconds({ reboot: 10, migrate: 2 });

  const stopWriter = startWriter(join(operator.cli.folder, 'prod.kubeconfig'));
  let [fewest, isOver] = [Infinity, false];
  const maintained = operator.slipway('maintain --all --reboot --yes').finally(() => (isOver = true));
  const counting = (async () => {
    while (!isOver) fewest = Math.min(fewest, (await ready()).length);
  })();

  const shown = async () => (await operator.cli.get('hosts')).find(({ maintenance }) => maintenance);
  const blocked = { name: 'pve2', maintenance: { message: expect.stringMatching(/prod-gpu-1: .*web-.*budget/i) } };
  await Promise.race([maintained, eventually(shown).toMatchObject(blocked)]);
  expect([await ready(), sim.state().hosts.map(({ boots }) => boots)]).toEqual([
    [PINNED, PINNED],
    [1, 0, 0],
  ]);
  await setMinAvailable(1);
  await Promise.all([maintained, counting]);

  const { acknowledged, longestGapMs } = await stopWriter();
  process.stderr.write(
    `${acknowledged.length} writes were acknowledged, and the longest gap was ${longestGapMs} ms.\n`,
  );
  const stored = new Set((await list('configmaps -l by=writer')).map(({ metadata }) => metadata.name));
  expect([acknowledged.length > 100, acknowledged.filter((name) => !stored.has(name))]).toEqual([true, []]);
  expect(longestGapMs).toBeLessThan(15_000);
  expect([fewest > 0, layout(), sim.state().hosts.map(({ boots }) => boots)]).toEqual([true, before, [1, 1, 1]]);
  const nodes = await list('nodes');
  expect(nodes.map((node) => [isReady(node), node.spec.unschedulable])).toEqual(Array(5).fill([true, undefined]));
  expect(await operator.cli.get('kubernetes')).toMatchObject([{ phase: 'Ready' }]);
});
