// Temporal's limits are scaled down, so that a pool of 110 passes them as one of 2,200 passes the real ones.
import { expect, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { labForFile } from '../../support/lab.ts';
import { poolOf } from '../../support/site.ts';

const lab = labForFile({ dynamicConfig: { 'limit.numPendingSignals.error': 100 } });
const REPLICAS = 110;

test('a pool with more members than Temporal takes signals at once is built, retried and deleted', async () => {
  const site = await lab.site({ nodes: [{ name: 'pve1', cpus: 128, memoryGiB: 512 }] });
  const running = () => site.vms().filter(({ status }) => status === 'running');
  site.extras = poolOf('web', { replicas: REPLICAS, spec: { hardware: { cpu: 1, memory: 512, disk: '4G' } } });
  const [built] = await site.apply({});
  expect(built).toMatchObject({ phase: 'Ready', available: REPLICAS });
  // It has continued as new by now, and is still older than its members.
  const [pool] = await lab.slipway.get('pools', { namespace: site.namespace });
  const members = await lab.slipway.get('machines', { namespace: site.namespace });
  expect((await site.handle('web', 'pool').describe()).memo.createdAt).toBe(pool.createdAt);
  expect(members.filter(({ createdAt }) => createdAt < pool.createdAt)).toEqual([]);

  await Promise.all(running().map(({ vmid }) => site.sim.stopGuest(vmid)));
  await eventually(async () => (await site.handle('web', 'pool').describe()).memo.status.available).toBe(0);
  expect(await site.retry('pool/web')).toMatchObject([{ phase: 'Ready', available: REPLICAS }]);
  expect(running()).toHaveLength(REPLICAS);

  expect([await site.delete(['pool/web']), site.leftovers()]).toEqual([['done'], []]);
}, 900_000);
