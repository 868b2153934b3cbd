import fc from 'fast-check';
import { expect, test } from 'vitest';
import { runningLink } from '../../../src/core/link.ts';
import { whyPoolCannotSpare } from '../../../src/core/maintenance/safety.ts';
import { standingOf, whyMustStay } from '../../../src/core/pool/disruption.ts';
import { acceptPlan } from '../../../src/core/pool/membership.ts';
import { finishDrains } from '../../../src/core/pool/nodes.ts';
import { planPool } from '../../../src/core/pool/plan.ts';
import { takeTurns } from '../../../src/core/pool/power.ts';
import { newPoolRecord } from '../../../src/core/pool/requests.ts';
import { revisionOf } from '../../../src/core/pool/names.ts';

const NOW = 3_600_000;
const [STOP, DESTROY] = [{ ends: 'stopped' }, { ends: 'destroyed' }];
const template = {
  cluster: { name: 'lab' },
  vm: { image: { template: 1 }, hardware: { disk: '10G', extraDisks: [] }, options: {} },
  scheduling: {},
};

const worker = { node: { state: 'Ready' } };
const server = (state = {}, node = {}) => ({
  isServer: true,
  node: { state: 'Ready', server: { leavesEtcd: 'onRequest', ...state }, ...node },
});
const [voter, dead, learner] = [server(), server({}, { state: 'NotReady' }), server({ lacks: 'vote' })];
const notReady = { node: { state: 'NotReady' } };
const leaving = (step: string) => ({ state: { is: 'leaving', step, since: 0 } });
const down = (step: string) => ({ down: { step, since: 0 } });
const offline = { status: { phase: 'Unknown', reason: 'HostOffline' } };
const times = (count: number, member: object) => Array(count).fill(member);

function poolOf(members: object[], { spec = {}, ...more } = {}) {
  const defaults = {
    replicas: members.length,
    maxSurge: 0,
    maxUnavailable: 1,
    minReadySeconds: 0,
    drainTimeoutSeconds: 0,
    zones: [],
  };
  const pool = newPoolRecord({
    ref: { source: 'file', namespace: 'default', name: 'p' },
    spec: { ...defaults, template, ...spec },
  });
  const running = {
    phase: 'Running',
    reason: null,
    built: true,
    host: 'pve1',
    since: 0,
    revision: revisionOf(pool.spec),
  };
  pool.members = members.map((member, index) => ({
    ...{ name: `p-${index + 1}`, state: { is: 'staying' }, link: runningLink() },
    ...structuredClone(member),
    status: { ...running, ...member.status },
  }));
  return Object.assign(pool, { searched: true, workload: { access: 'read' } }, more);
}

const withOthers = (voters: number, serving: number) => ({
  workload: { access: 'read', otherServers: { voters, serving } },
});
const NO_NODES = { workload: { access: 'none' } };
const answers = { status: { guestAnswered: true } };

/** The rule is asked about the first member. */
test.for([
  { name: 'lets one of three workers go', members: times(3, worker) },
  { name: 'lets a member go that was never built', members: [{ status: { built: false }, volumes: ['pv'] }, notReady] },
  { name: 'lets all go when the pool is deleted', members: [{ ...voter, volumes: ['pv'] }], pool: { deleting: {} } },

  { name: 'keeps the budget', members: [worker, notReady, worker], want: 'BudgetSpent' },
  { name: 'lets a worker go that is down anyway', members: [notReady, notReady, worker] },
  { name: 'spends a larger budget', members: [worker, notReady, worker], spec: { maxUnavailable: 2 } },
  {
    name: 'destroys none where none may be missing',
    members: times(2, worker),
    spec: { maxSurge: 1, maxUnavailable: 0 },
    want: 'BudgetSpent',
  },
  { name: 'stops one even there', members: times(2, worker), ask: STOP, spec: { maxSurge: 1, maxUnavailable: 0 } },
  {
    name: 'counts a member that is being restarted',
    members: [worker, { ...worker, ...down('power') }],
    ask: STOP,
    want: 'BudgetSpent',
  },
  {
    name: 'restarts unready members in turn too',
    members: [notReady, { ...notReady, ...down('power') }],
    ask: STOP,
    want: 'BudgetSpent',
  },
  { name: 'counts a frozen guest as down', members: [worker, { ...worker, silence: 'frozen' }], want: 'BudgetSpent' },
  {
    name: 'counts a guest that has yet to answer as down',
    members: [answers, { status: { since: NOW - 119_000 } }],
    pool: NO_NODES,
    want: 'BudgetSpent',
  },
  { name: 'counts it after two minutes', members: [answers, { status: { since: NOW - 120_000 } }], pool: NO_NODES },
  {
    name: 'counts a Node as down that still shows its last boot',
    members: [
      worker,
      { node: { state: 'Ready', bootId: 'a' }, lastBoot: { id: 'a', since: 0 }, status: { since: NOW } },
    ],
    want: 'BudgetSpent',
  },

  { name: 'keeps the only copy of a volume', members: [{ ...worker, volumes: ['pv'] }, worker], want: 'LocalData' },
  {
    name: 'gives it up when a person says so',
    members: [{ ...worker, volumes: ['pv'] }, worker],
    ask: { ...DESTROY, deleteLocalData: true },
  },
  { name: 'lets its Node restart', members: [{ ...worker, volumes: ['pv'] }, worker], ask: STOP },
  {
    name: 'does not keep a volume whose VM is gone',
    members: [{ volumes: ['pv'], status: { phase: 'Failed', reason: 'VmMissing' } }, worker],
  },

  {
    name: 'keeps an ordinal member whose VM may come back',
    members: [offline, worker],
    spec: { naming: 'ordinal' },
    want: 'HostOffline',
  },
  {
    name: 'waits while Nodes cannot be read',
    members: [notReady, worker],
    pool: { workload: { access: 'failed' } },
    want: 'NodesUnreadable',
  },
  {
    name: 'waits for a kubeconfig that is required',
    members: times(2, answers),
    pool: NO_NODES,
    spec: { requireKubeconfig: true },
    want: 'WaitingForKubeconfig',
  },
  {
    name: 'waits while Proxmox cannot be asked',
    members: times(2, worker),
    pool: { unconfirmed: { reason: 'ProxmoxUnreachable' } },
    want: 'ProxmoxUnreachable',
  },

  { name: 'lets one of three servers go', members: times(3, voter) },
  { name: 'lets one of three servers stop', members: times(3, voter), ask: STOP },
  { name: 'keeps a server beside a dead one', members: [voter, dead, voter], want: 'NoMajority' },
  { name: 'keeps a server beside a learner', members: [voter, learner, voter], want: 'NoMajority' },
  { name: 'lets the dead one of three go', members: [dead, voter, voter] },
  { name: 'destroys nothing once the majority is lost', members: [dead, dead, voter], want: 'NoMajority' },
  { name: 'lets one of two servers leave etcd', members: times(2, voter), spec: { replicas: 1 } },
  { name: 'stops neither of two servers', members: times(2, voter), ask: STOP, want: 'NoMajority' },
  {
    name: 'destroys neither of two that cannot leave',
    members: times(2, server({ leavesEtcd: undefined })),
    spec: { replicas: 1 },
    want: 'NoMajority',
  },
  { name: 'keeps the only server', members: [voter], want: 'OnlyServer' },
  { name: 'lets a cluster be scaled to zero', members: times(3, voter), spec: { replicas: 0 } },
  {
    name: 'takes one server at a time',
    members: [voter, { ...voter, ...leaving('drain') }, ...times(5, voter)],
    spec: { replicas: 3 },
    want: 'WaitingForServer',
  },
  { name: "replaces a dead server during another's drain", members: [dead, { ...voter, ...down('drain') }, voter] },
  {
    name: 'never spends more than one server',
    members: [voter, dead, ...times(3, voter)],
    spec: { maxUnavailable: 2 },
    want: 'BudgetSpent',
  },
  { name: 'counts the servers of other pools', members: [voter], ask: STOP, pool: withOthers(2, 2) },
  {
    name: 'counts a dead server of another pool',
    members: [voter],
    ask: STOP,
    pool: withOthers(2, 1),
    want: 'NoMajority',
  },
  {
    name: 'takes all for servers by their role',
    members: times(2, answers),
    ask: STOP,
    pool: NO_NODES,
    spec: { role: 'server' },
    want: 'NoMajority',
  },
  {
    name: 'waits for a person where a server cannot be taken out',
    members: [{ ...server({ leavesEtcd: 'byHand' }), ...leaving('drain') }, voter, voter],
    want: 'StillInEtcd',
  },
])('the rule $name', ({ members, ask = DESTROY, spec, pool: more, want }) => {
  const pool = poolOf(members, { spec, ...more });
  expect(whyMustStay(pool.members[0], ask, pool, standingOf(pool, NOW))?.reason).toBe(want);
});

test('a drained server stays if another has failed during its drain', () => {
  const drained = { ...server({}, { drain: { pods: [], attached: [] } }), ...leaving('drain') };
  const pool = poolOf([drained, dead, voter]);
  expect([finishDrains(pool, NOW), pool.members[0].state.step, pool.hold?.reason]).toEqual([[], 'drain', 'NoMajority']);
});

const member = fc.record({
  isWell: fc.constantFrom(true, true, true, false),
  hasVolume: fc.constantFrom(false, false, true),
  wish: fc.constantFrom('none', 'none', 'replace', 'restart', 'stop'),
});
const situation = fc.record({
  members: fc.array(member, { minLength: 1, maxLength: 7 }),
  areServers: fc.boolean(),
  replicas: fc.integer({ min: 1, max: 7 }),
  maxUnavailable: fc.integer({ min: 1, max: 3 }),
  naming: fc.constantFrom(undefined, 'ordinal'),
});

test('whatever is asked at once, a round keeps the majority, the budget and every volume', () => {
  const property = fc.property(situation, ({ members, areServers, ...spec }) => {
    const drain = { pods: [], attached: [] };
    const given = members.map(({ isWell, hasVolume, wish }) => ({
      ...(areServers
        ? server({}, { drain, state: isWell ? 'Ready' : 'NotReady' })
        : { node: { drain, state: isWell ? 'Ready' : 'NotReady' } }),
      volumes: hasVolume ? ['pv'] : undefined,
      state: { is: wish === 'replace' ? 'toReplace' : 'staying' },
      status: { awaitsPool: ['restart', 'stop'].includes(wish) ? wish : undefined },
    }));
    const pool = poolOf(given, { spec });
    const all = [...pool.members];
    pool.proof = { state: 'proven', members: all.map(({ name }) => name) };
    acceptPlan(pool, planPool(pool, NOW), NOW);
    const stopped = takeTurns(pool, NOW).flatMap(({ member, hold }) => (hold ? [] : member));
    finishDrains(pool, NOW);

    const destroyed = all.filter(({ state }) => state.is === 'leaving' && state.step !== 'drain');
    const well = all.filter(({ node }) => node.state === 'Ready');
    const left = well.filter((one) => !stopped.includes(one) && !destroyed.includes(one)).length;
    expect(destroyed.filter(({ volumes }) => volumes)).toEqual([]);
    if (left === well.length) return;
    expect(left).toBeGreaterThanOrEqual(spec.replicas - spec.maxUnavailable);
    if (areServers) expect([well.length - left, left > (all.length - destroyed.length) / 2]).toEqual([1, true]);
  });
  fc.assert(property, { seed: 27, numRuns: 3000 });
});

test.for([
  { name: 'one worker', members: times(3, worker), going: 1 },
  { name: 'two workers, where one may be missing', members: times(3, worker), going: 2, reason: 'BudgetSpent' },
  { name: 'two workers, where two may be missing', members: times(3, worker), going: 2, spec: { maxUnavailable: 2 } },
  {
    name: 'a worker beside one that is not Ready',
    members: [worker, worker, notReady],
    going: 1,
    reason: 'BudgetSpent',
  },
  { name: 'one of three servers', members: times(3, voter), going: 1 },
  {
    name: 'two of three servers',
    members: times(3, voter),
    going: 2,
    spec: { maxUnavailable: 2 },
    reason: 'NoMajority',
  },
  { name: 'a server beside a dead one', members: [voter, voter, dead], going: 1, reason: 'NoMajority' },
  { name: 'the only server', members: [voter], going: 1, reason: 'NoMajority' },
])('a host that takes down $name', ({ members, going, spec, reason }) => {
  const pool = poolOf(members, { spec });
  const [before, names] = [structuredClone(pool), pool.members.slice(0, going).map(({ name }) => name)];
  expect([whyPoolCannotSpare(pool, names, NOW)?.reason, pool]).toEqual([reason, before]);
});
