import { describe, expect, test } from 'vitest';
import { isQueued, runningLink } from '../../../src/core/link.ts';
import {
  giveUpFailedJoins,
  guestsToAsk,
  isSuperseded,
  learnOfJoin,
  mayAddServer,
} from '../../../src/core/pool/joining.ts';
import { revisionOf } from '../../../src/core/pool/names.ts';
import { accepted } from '../manifests/files.ts';
import { fileOf } from './clusters.ts';

const { spec } = accepted(fileOf()).kubernetes[0].spec.servers;
const poolOf = (members = [], changes = {}) => ({ ref: { name: 'prod-cp' }, spec: { ...spec, ...changes }, members });
const memberOf = ({ status = {}, ...fields } = {}) => ({
  ...{ name: 'prod-cp-1', state: { is: 'staying' }, link: runningLink(), ...fields },
  status: { phase: 'Running', since: 0, guestAnswered: true, revision: revisionOf(spec), ...status },
});
const leaving = (step: string) => ({ is: 'leaving', step, since: 0 });
const failed = { askedAt: 0, hasFailed: true, message: 'The gateway does not answer.' };

describe('a member', () => {
  const ready = { state: 'Ready', version: 'v1.34.3' };

  test.each([
    { name: 'has joined once its Node is Ready', node: ready, joined: true },
    { name: 'has not joined while its Node is not Ready', node: { state: 'NotReady' }, joined: false },
    { name: 'has not joined while it has no vote', node: { ...ready, server: { lacks: 'vote' } }, joined: false },
  ])('$name, and loses its seed only then', ({ node, joined }) => {
    const member = memberOf();
    learnOfJoin(poolOf(), member, node);
    expect([!!member.hasJoined, isQueued(member.link, 'ejectSeed')]).toEqual([joined, joined]);
    expect(member.state.is).toBe('staying');
  });

  test('that was taken over with another version needs a new VM', () => {
    const member = memberOf();
    learnOfJoin(poolOf(), member, { ...ready, version: 'v1.33.4' });
    expect(member.state.is).toBe('unchangeable');
  });

  test('is given up by a retry only if its guest has failed', () => {
    const members = [memberOf({ guest: failed }), memberOf({ guest: { askedAt: 0 } }), memberOf({ hasJoined: true })];
    giveUpFailedJoins(poolOf(members), 0);
    expect(members.map(({ state }) => state.is)).toEqual(['leaving', 'staying', 'staying']);
  });

  test.each([
    { name: 'prod-cp-9', firstNumber: 10, want: true },
    { name: 'prod-cp-10', firstNumber: 10, want: false },
    { name: 'prod-cp-1', firstNumber: undefined, want: false },
  ])('$name is superseded by a restore that counts from $firstNumber: $want', ({ name, firstNumber, want }) => {
    expect(isSuperseded(poolOf([], { firstNumber }), memberOf({ name }))).toBe(want);
  });
});

test.each([
  { name: 'is asked while it joins', member: {}, asked: true },
  { name: 'is asked if its agent has been silent for long', member: { status: { guestAnswered: false } }, asked: true },
  { name: 'is not asked again at once', member: { guest: { askedAt: 59_000 } }, asked: false },
  { name: 'is not asked before its VM runs', member: { status: { phase: 'Provisioning' } }, asked: false },
  { name: 'is not asked once it has joined', member: { hasJoined: true }, asked: false },
  { name: 'is not asked once it has said why it failed', member: { guest: failed }, asked: false },
  { name: 'is not asked in a pool of no KubernetesCluster', member: {}, pool: { nodes: undefined }, asked: false },
])('a guest $name', ({ member, pool, asked }) => {
  expect(guestsToAsk(poolOf([memberOf(member)], pool), 60_000)).toHaveLength(Number(asked));
});

test.each([
  { name: 'is added when all others are available', want: true },
  { name: 'waits while another is not', health: 'notReady', want: false },
  { name: 'waits while one that leaves is drained', other: { state: leaving('drain') }, want: false },
  { name: 'waits while one is taken out of etcd', other: { state: leaving('leaveEtcd') }, want: false },
  {
    name: 'is added once that one has left etcd',
    other: { state: leaving('leaveEtcd'), node: { server: { leavesEtcd: 'done' } } },
    want: true,
  },
  { name: 'does not wait for a VM on a lost host to be deleted', other: { state: leaving('deleteVm') }, want: true },
])('a server $name', ({ health = 'available', other, want }) => {
  expect(mayAddServer(poolOf([memberOf(other)]), [{ health: 'available' }, { health }])).toBe(want);
});
