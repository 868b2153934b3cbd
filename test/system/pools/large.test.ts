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
  expect(await site.apply({})).toMatchObject([{ phase: 'Ready', available: REPLICAS }]);

  await Promise.all(running().map(({ vmid }) => site.sim.stopGuest(vmid)));
  await eventually(async () => (await site.handle('web', 'pool').describe()).memo.status.available).toBe(0);
  expect(await site.retry('pool/web')).toMatchObject([{ phase: 'Ready', available: REPLICAS }]);
  expect(running()).toHaveLength(REPLICAS);

  expect([await site.delete(['pool/web']), site.leftovers()]).toEqual([['done'], []]);
}, 900_000);
