// Why a node does not join, in its guest's own words, and two small clusters on one LAN.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { ip } from './commands.ts';
import { BRIDGE } from './lan.ts';
import { startOperator, type Operator } from './operator.ts';

let operator: Operator;

const apply = (name: string) => `apply -f ${name}.yaml --yes --timeout 15m`;
const nodesOf = async (name: string) => (await operator.kubectlOf(name)('get nodes -o name')).trim().split('\n');

async function expectHalt(command: string, why: string | RegExp) {
  const { code, stderr } = await operator.attempt(command);
  expect([code, stderr.replace(/\s+/g, ' ')]).toEqual([1, expect.stringMatching(why)]);
}

beforeAll(async () => {
  operator = await startOperator(1);
  await operator.init('one', '--api 192.0.2.9 --addresses 192.0.2.10-192.0.2.19/24 --gateway 192.0.2.254');
  operator.edit('one', (spec) => Object.assign(spec, { controlPlane: { replicas: 1 }, pools: [] }));
});
afterAll(() => operator?.stop());

test('a wrong gateway', async () => {
  await expectHalt(apply('one'), 'The gateway 192.0.2.254 does not answer');
});

test('a failed download', async () => {
  operator.site.failDownloads(/kubelet$/);
  operator.edit('one', ({ network }) => (network.gateway = '192.0.2.1'));
  await expectHalt(apply('one'), /kubelet failed: curl: \(22\) .*503/);
  operator.site.failDownloads(undefined);
});

test("the API's address in use, until it is freed and the cluster is retried", async () => {
  await ip(`address add 192.0.2.9/32 dev ${BRIDGE}`);
  await expectHalt('retry kubernetes/one', "The API's address 192.0.2.9 is in use by the device 02:00:00:00:00:01");
  await ip(`address delete 192.0.2.9/32 dev ${BRIDGE}`);
  await operator.slipway('retry kubernetes/one');
  await operator.saveKubeconfig('one');
  expect(await nodesOf('one')).toHaveLength(1);
});

test("a node's address in use", async () => {
  await ip(`address add 192.0.2.11/32 dev ${BRIDGE}`);
  operator.edit('one', (spec) => (spec.pools = [{ name: 'general' }]));
  await expectHalt(apply('one'), 'Its address 192.0.2.11 is in use by the device 02:00:00:00:00:01');
  await ip(`address delete 192.0.2.11/32 dev ${BRIDGE}`);
  await operator.slipway('retry kubernetes/one');
  expect(await nodesOf('one')).toHaveLength(2);
});

test('a second cluster, with DHCP, shares the LAN, the namespace and the template', async () => {
  const downloads = operator.site.downloads.length;
  operator.edit('one', (spec) => (spec.network = { api: '192.0.2.8' }), 'two');
  await operator.slipway(apply('two'));
  await operator.saveKubeconfig('two');
  expect(await nodesOf('two')).toEqual(['node/two-cp-1', 'node/two-general-1']);
  expect(await nodesOf('one')).toEqual([expect.stringMatching('one-cp-'), expect.stringMatching('one-general-')]);
  expect([operator.templates().length, operator.site.downloads.slice(downloads)]).toEqual([1, []]);
});

test('the template goes with the last cluster that uses it', async () => {
  await operator.slipway('delete kubernetes/one --yes');
  expect([operator.templates().length, await nodesOf('two')]).toEqual([1, ['node/two-cp-1', 'node/two-general-1']]);
  await operator.slipway('delete kubernetes/two --yes');
  await eventually(() => operator.site.sim.state().guests).toEqual([]);
});
