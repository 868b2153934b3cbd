import { defaultPayloadConverter } from '@temporalio/common';
import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { isQueued, runningLink } from '../../../src/core/link.ts';
import { retiringIn } from '../../../src/core/pool/member-spec.ts';
import { acceptPlan, acceptReport, acceptSearch } from '../../../src/core/pool/membership.ts';
import { finishDrains } from '../../../src/core/pool/nodes.ts';
import { roomForWork, withinPace } from '../../../src/core/pool/pace.ts';
import { planPool } from '../../../src/core/pool/plan.ts';
import { previewPool } from '../../../src/core/pool/preview.ts';
import {
  acceptConnection,
  acceptDeletion,
  acceptRetry,
  acceptSpec,
  newPoolRecord,
} from '../../../src/core/pool/requests.ts';
import { dataConverter } from '../../../src/temporal/compression.ts';

const cluster = { name: 'lab', machineImages: [], connection: { endpoints: ['https://pve1'] } };
const vm = { image: { template: 1 }, hardware: { disk: '10G', extraDisks: [] }, options: {} };
const template = { cluster, vm, scheduling: {} };
const ref = { source: 'file', namespace: 'default', name: 'web' };
const RUNNING = { phase: 'Running', reason: null, built: true, attempt: 1, guestAnswered: true };

function emptyPool(replicas: number, more = {}) {
  const spec = { replicas, maxSurge: 1, maxUnavailable: 0, minReadySeconds: 0, zones: [], template, ...more };
  const pool = newPoolRecord({ ref, spec });
  acceptSearch(pool, [], 0);
  return pool;
}

function poolOf(replicas: number, status = RUNNING, member = {}) {
  const pool = emptyPool(replicas);
  acceptPlan(pool, planPool(pool, 0), 0);
  pool.members.forEach((one, index) => {
    const uuid = randomUUID();
    Object.assign(one, { link: runningLink(), uuid, ...structuredClone(member) });
    Object.assign(one.status, { host: `pve${index % 10}`, vmid: 100 + index, providerID: `proxmox://${uuid}` }, status);
  });
  return pool;
}

const withNewImage = ({ spec }) => ({ ...spec, template: { ...template, vm: { ...vm, image: { template: 2 } } } });

describe('the members at work', () => {
  const deleting = { state: { is: 'leaving', since: 0, step: 'deleteVm' } };
  const link = (fields) => ({ link: { ...runningLink(), ...fields } });
  const asked = link({ awaiting: { id: 'a', step: 'retry', at: 0 } });
  test.each([
    { name: 'are being built', status: { phase: 'Provisioning', reason: 'CreatingVm' }, room: 50 },
    { name: 'have been told to retry', status: { phase: 'Failed' }, member: asked, room: 50 },
    { name: 'have been told to go', status: RUNNING, member: deleting, room: 50 },
    { name: 'are restarting', status: { ...RUNNING, operation: 'restart', reason: 'StoppingVm' }, room: 50 },
    { name: 'are not those that run', status: RUNNING, room: 200 },

    { name: 'nor those that wait for room', status: { phase: 'Scheduling', reason: 'NoHostFits' }, room: 200 },
    {
      name: 'nor those on a dead host',
      status: { phase: 'Deleting', reason: 'HostOffline' },
      member: deleting,
      room: 200,
    },
    { name: 'nor those that are paused', status: { phase: 'Pending', reason: 'Paused' }, room: 200 },
    {
      name: 'nor those whose retry is yet to be sent',
      ...{ status: { phase: 'Failed' }, member: link({ queued: ['retry'] }), room: 200 },
    },
  ])('$name', ({ status, member, room }) => {
    expect(roomForWork(poolOf(150, status, member))).toBe(room);
  });
});

test('a member that ran again before its retry came is at work only until it has answered', () => {
  const pool = poolOf(1, RUNNING, { link: { ...runningLink(), awaiting: { id: 'a', step: 'retry', at: 0 } } });
  const [{ name, status }] = pool.members;
  const rooms = ['received', 'taken'].map((state, sequence) => {
    acceptReport(
      pool,
      { ref: { name }, sequence, status: { ...status, addresses: [] }, requests: [{ id: 'a', state }] },
      0,
    );
    return roomForWork(pool);
  });
  expect(rooms).toEqual([199, 200]);
});

test('a new pool of 5,000 begins with 200 members', () => {
  const pool = emptyPool(5000);
  acceptPlan(pool, withinPace(pool, planPool(pool, 0)), 0);
  expect(pool.members).toHaveLength(200);
  expect(withinPace(pool, planPool(pool, 0)).create).toEqual([]);
});

test('a zone without room holds up no other', () => {
  const pool = emptyPool(5000, { zones: ['full', 'roomy'].map((name) => ({ name, hosts: [name] })) });
  acceptPlan(pool, withinPace(pool, planPool(pool, 0)), 0);
  for (const { zone, status } of pool.members) if (zone === 'roomy') Object.assign(status, RUNNING);
  expect(withinPace(pool, planPool(pool, 0)).create).toEqual(Array(100).fill('roomy'));
});

test('members are let go only so many at a time, and none twice', () => {
  const pool = poolOf(250, RUNNING, { state: { is: 'leaving', since: 0, step: 'drain' } });
  expect([1, 2, 3, 4].map(() => finishDrains(pool, 0, 100).length)).toEqual([100, 100, 50, 0]);
});

test('a deletion drops the retries that are yet to be sent', () => {
  const pool = poolOf(150, { ...RUNNING, phase: 'Stopped' });

  const unsent = () => pool.members.filter(({ link }) => isQueued(link, 'retry')).length;
  acceptRetry(pool, 0);
  expect(unsent()).toBe(150);
  acceptDeletion(pool, {});
  expect(unsent()).toBe(0);
});

describe('built members', () => {
  const toldOf = (pool) => pool.members.filter(({ link }) => isQueued(link, 'update')).length;
  const moved = { connection: { endpoints: ['https://pve2'] } };

  test('are not told of an image that only their successors can have', () => {
    const pool = poolOf(150);
    acceptSpec(pool, { spec: withNewImage(pool) }, 0);
    expect(toldOf(pool)).toBe(0);
  });

  test.each([
    ['a new endpoint', (pool) => acceptConnection(pool, moved)],
    ['a new token', (pool) => acceptSpec(pool, { spec: pool.spec, secretsChanged: true }, 0)],
  ])('are told of %s, though a new image came too', (_, tell) => {
    const pool = poolOf(150);
    tell(pool);
    acceptSpec(pool, { spec: withNewImage(pool) }, 0);
    expect(toldOf(pool)).toBe(150);
  });
});

test('a successor carries the list of retiring VMs only while that is short', () => {
  const lengths = [100, 101].map((size) => {
    const pool = poolOf(size);
    acceptSpec(pool, { spec: withNewImage(pool) }, 0);
    return retiringIn(pool).length;
  });
  expect(lengths).toEqual([100, 0]);
});

test('the dry run of a long rollout names every member once', () => {
  const pool = poolOf(300);
  const changes = previewPool({ ref, spec: withNewImage(pool) }, pool, 0);
  const namesOf = (wanted) => changes.filter(({ action }) => action === wanted).map(({ ref }) => ref.name);
  expect(namesOf('remove').sort()).toEqual(pool.members.map(({ name }) => name).sort());
  expect(new Set(namesOf('create')).size).toBe(300);
});

describe('a payload', () => {
  const [codec] = dataConverter.payloadCodecs;

  test("with the record of 5,000 members, each with a long message, is within Temporal's limit", async () => {
    const pool = poolOf(5000);
    for (const member of pool.members) {
      member.node = { state: 'Ready', bootId: randomUUID() };
      member.status.message = `VM ${member.status.vmid} on ${member.status.host} is in trouble. `.repeat(20);
    }
    const payload = defaultPayloadConverter.toPayload(pool);
    const [encoded] = await codec.encode([payload]);
    expect(payload.data.length).toBeGreaterThan(2 * 2 ** 20);
    expect(encoded.data.length).toBeLessThan(2 ** 20);
    const [decoded] = await codec.decode([encoded]);
    expect(defaultPayloadConverter.fromPayload(decoded)).toEqual(pool);
  });

  test('of ordinary size is left as any client can read it', async () => {
    const payload = defaultPayloadConverter.toPayload(poolOf(500));
    expect((await codec.encode([payload]))[0]).toBe(payload);
  });
});
