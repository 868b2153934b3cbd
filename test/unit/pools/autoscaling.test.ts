import fc from 'fast-check';
import { expect, test } from 'vitest';
import { runningLink } from '../../../src/core/link.ts';
import {
  acceptAutoscale,
  nodeGroupOf,
  objectionToAutoscaling,
  REMOVAL_LASTS_MS,
  removeUnneeded,
} from '../../../src/core/pool/autoscaling.ts';
import { acceptConsent } from '../../../src/core/pool/consent.ts';
import { replicasOf } from '../../../src/core/pool/member-health.ts';
import { acceptSearch } from '../../../src/core/pool/membership.ts';
import { revisionOf } from '../../../src/core/pool/names.ts';
import { finishDrains } from '../../../src/core/pool/nodes.ts';
import { planPool } from '../../../src/core/pool/plan.ts';
import { acceptSpec, newPoolRecord, objectionToScaling } from '../../../src/core/pool/requests.ts';

const NOW = 3_600_000;
const templateWith = (options = {}) => ({
  cluster: { name: 'lab' },
  vm: { image: { template: 1 }, hardware: { disk: '10G', extraDisks: [] }, options },
  scheduling: {},
});

const ready = { hasJoined: true, node: { state: 'Ready' } };
const notReady = { hasJoined: true, node: { state: 'NotReady' } };
const outdated = { ...ready, status: { revision: 'old' } };
const stopped = { ...notReady, status: { phase: 'Stopped', reason: 'VmStopped' } };
const building = { status: { phase: 'Provisioning', built: false } };
const noRoom = { status: { phase: 'Scheduling', reason: 'NoHostFits', built: false } };
const notJoined = { node: { state: 'Absent' }, guest: { hasFailed: true, message: 'No gateway.' } };
const PROTECTED = { spec: { template: templateWith({ protection: true }) } };

function poolOf(members: object[], { min = 0, max = 5, spec = {}, ...more } = {}) {
  const budget = { maxSurge: 1, maxUnavailable: 0, minReadySeconds: 0, drainTimeoutSeconds: 0, zones: [] };
  const pool = newPoolRecord({
    ref: { source: 'file', namespace: 'default', name: 'p' },
    spec: { ...budget, replicas: min, autoscaling: { min, max }, naming: 'serial', template: templateWith(), ...spec },
  });
  const running = { phase: 'Running', reason: null, built: true, since: 0, revision: revisionOf(pool.spec) };
  pool.members = members.map((member, index) => ({
    ...{ name: `p-${index + 1}`, state: { is: 'staying' }, link: runningLink() },
    ...structuredClone(member),
    status: { ...running, ...member.status },
  }));
  return Object.assign(pool, { searched: true, workload: { access: 'read' }, scaledTo: members.length }, more);
}

/** As the workflow does it. Returns why it was refused. */
function ask(pool, request) {
  const objection = objectionToAutoscaling(pool, request, NOW);
  if (!objection) acceptAutoscale(pool, request, NOW);
  removeUnneeded(pool, NOW);
  return objection?.message;
}

const leavingIn = ({ members }) => members.filter(({ state }) => state.is === 'leaving').map(({ name }) => name);
const FIRST = { remove: ['p-1'] };

test.for([
  { name: 'grows', members: [], request: { by: 5 }, count: 5 },
  { name: 'removes the member that is named', members: [ready, ready], request: FIRST, count: 1, gone: ['p-1'] },
  { name: 'gives up a member with no room', members: [noRoom, ready], request: FIRST, count: 1, gone: ['p-1'] },
  { name: 'gives up a member that did not join', members: [notJoined], request: FIRST, count: 0, gone: ['p-1'] },
  {
    name: 'calls off an unbuilt member, and not a stopped one',
    ...{ members: [stopped, building], request: { by: -1 }, count: 1, gone: ['p-2'] },
  },
  {
    name: "keeps its count as it gives up a rollout's extra member",
    ...{ members: [noRoom, outdated], pool: { scaledTo: 1 }, request: FIRST, count: 1, gone: ['p-1'] },
  },
])('an autoscaled pool $name', ({ members, pool: more, request, count, gone = [] }) => {
  const pool = poolOf(members, more);
  expect([ask(pool, request), replicasOf(pool), leavingIn(pool)]).toEqual([undefined, count, gone]);
});

test.for([
  { name: 'more than max', members: [ready], request: { by: 5 }, why: 'may have 5 members, not 6' },
  { name: 'fewer than min', members: [ready], pool: { min: 1 }, why: 'min is 1' },
  { name: 'to call off a built member', members: [ready, building], request: { by: -2 }, why: 'keeps 1 members' },
  { name: 'a stranger', members: [ready], request: { remove: ['p-1', 'q-1'] }, why: 'Not all are members' },
  { name: 'a protected member', members: [ready], pool: PROTECTED, why: 'options.protection' },
  { name: 'a protected member that did not join', members: [notJoined], pool: PROTECTED, why: 'options.protection' },
  {
    name: "a volume's only copy, whatever a person has agreed to before",
    ...{ members: [{ ...ready, volumes: ['pv'] }], pool: { consent: { deleteLocalData: true } }, why: 'only copy' },
  },
  { name: 'a working member while another is down', members: [ready, notReady, ready], why: 'must keep 2' },
  { name: 'its last Node unseen', members: [ready], pool: { workload: { access: 'failed' } }, why: 'cannot be read' },
  { name: 'a removal in a rollout', members: [ready, outdated], pool: { scaledTo: 1 }, why: 'rollout' },
  { name: 'to grow while paused', members: [], pool: { paused: true }, request: { by: 1 }, why: 'paused' },
  { name: 'to shrink while paused', members: [ready], pool: { paused: true }, why: 'paused' },
])('an autoscaled pool refuses $name', ({ members, pool: more, request = FIRST, why }) => {
  const pool = poolOf(members, more);
  const before = structuredClone(pool);
  expect([ask(pool, request), pool]).toEqual([expect.stringContaining(why), before]);
});

test.for([
  { name: 'its bounds', members: [ready, ready], pool: { min: 1 }, want: [1, 2, 5] },
  { name: 'a member with no room', members: [ready, noRoom], want: [0, 2, 5], failed: ['p-2'] },
  { name: 'no room for its min', members: [noRoom, noRoom], pool: { min: 2 }, want: [0, 0, 3] },
  { name: "no room for a rollout's extra member", members: [outdated, noRoom], pool: { scaledTo: 1 }, want: [1, 1, 5] },
  { name: 'protection', members: [ready], pool: PROTECTED, want: [1, 1, 5] },
  { name: 'a pause', members: [ready, ready], pool: { paused: true }, want: [2, 2, 2] },
])('the autoscaler is told of $name', ({ members, pool, want, failed = [] }) => {
  const { min, size, max, instances } = nodeGroupOf(poolOf(members, pool));
  expect([min, size, max]).toEqual(want);
  expect(instances.filter(({ failure }) => failure).map(({ member }) => member.name)).toEqual(failed);
});

test('a removal that the autoscaler no longer waits for is dropped', () => {
  const pool = poolOf([ready]);
  acceptAutoscale(pool, FIRST, NOW);
  removeUnneeded(pool, NOW + REMOVAL_LASTS_MS + 1);
  expect([replicasOf(pool), leavingIn(pool)]).toEqual([1, []]);
});

test.for([
  { name: 'a pause', change: (pool) => (pool.paused = true) },
  {
    name: 'a new volume, also after a consent to lose others',
    change(pool) {
      pool.members[0].volumes = ['pv'];
      acceptConsent(pool, { deleteLocalData: true });
    },
  },
])('a removal that has begun is held by $name', ({ change }) => {
  const pool = poolOf([{ ...ready, node: { state: 'Ready', drain: { pods: [], attached: [] } } }]);
  ask(pool, FIRST);
  expect(finishDrains(structuredClone(pool), NOW)).toHaveLength(1);
  change(pool);
  expect(finishDrains(pool, NOW)).toEqual([]);
});

test.for([
  { name: 'keeps the count', spec: { replicas: 1, autoscaling: { min: 1, max: 4 } }, want: 3 },
  { name: 'raises it to min', spec: { replicas: 4, autoscaling: { min: 4, max: 5 } }, want: 4 },
  { name: 'lowers it to max', spec: { autoscaling: { min: 0, max: 2 } }, want: 2 },
  { name: 'sets it, if it gives replicas', spec: { replicas: 0, autoscaling: undefined }, want: 0 },
])('an applied spec $name', ({ spec, want }) => {
  const pool = poolOf([ready, ready, ready]);
  acceptSpec(pool, { spec: { ...pool.spec, ...spec } }, NOW);
  expect(replicasOf(pool)).toBe(want);
});

test.for([5, 4, 2])('a pool that is taken over with a max of %i keeps all its VMs, through any later apply', (max) => {
  const pool = poolOf([], { searched: false, scaledTo: undefined });
  const spec = { ...pool.spec, autoscaling: { min: 0, max } };
  acceptSpec(pool, { spec, adopt: true }, NOW);
  const vms = [1, 2, 3].map((number) => ({ name: `p-${number}`, host: 'pve1' }));
  acceptSearch(pool, vms, NOW);
  acceptSpec(pool, { spec }, NOW);
  expect(replicasOf(pool)).toBe(3);
});

test('a person scales it only within its bounds', () => {
  const refusals = [0, 1, 5, 6].map((count) => !!objectionToScaling(poolOf([], { min: 1 }), count));
  expect(refusals).toEqual([true, false, false, true]);
});

test('no request of the autoscaler costs a built member that it has not named', () => {
  const members = fc.array(fc.constantFrom(ready, ready, notReady, stopped, building, noRoom, notJoined), {
    maxLength: 5,
  });
  const request = fc.oneof(
    fc.record({ by: fc.integer({ min: -3, max: 3 }) }),
    fc.record({ remove: fc.subarray(['p-1', 'p-2', 'p-3', 'p-4', 'p-5']) }),
  );
  const property = fc.property(members, fc.nat(2), fc.array(request, { maxLength: 4 }), (members, least, requests) => {
    const min = Math.min(least, members.length);
    const pool = poolOf(members, { min });
    for (const one of requests) ask(pool, one);
    const named = requests.flatMap(({ remove = [] }) => remove);
    const going = [...leavingIn(pool), ...planPool(pool, NOW).remove.map(({ name }) => name)];
    const lost = pool.members.filter(({ name, status }) => status.built && going.includes(name));
    expect(lost.filter(({ name }) => !named.includes(name))).toEqual([]);
    expect(replicasOf(pool)).toBeGreaterThanOrEqual(min);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
