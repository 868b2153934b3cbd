import { expect, test } from 'vitest';
import { acceptPlan, acceptSearch } from '../../../src/core/pool/membership.ts';
import { newPoolRecord } from '../../../src/core/pool/requests.ts';
import { reviewPool } from '../../../src/core/pool/status.ts';

const template = {
  cluster: { name: 'lab', machineImages: [] },
  vm: { image: { template: 1 }, hardware: { disk: '10G', extraDisks: [] } },
  scheduling: {},
};
const pool = newPoolRecord({
  ref: { name: 'web' },
  spec: { replicas: 3, maxSurge: 1, maxUnavailable: 0, zones: [], template },
});
acceptSearch(pool, [], 0);
acceptPlan(pool, { remove: [], create: [undefined, undefined, undefined] }, 0);

const status = reviewPool(pool, 0).status;
const first = `${pool.members[0].name}: It is Pending.`;

test('the message names one member, and counts the others with its reason', () => {
  expect(status.message).toBe(`${first} (Other members with this reason: 2.)`);
});
