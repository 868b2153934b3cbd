import { expect, test } from 'vitest';
import { whyCephIsUnwell, whyQuorumWouldGo } from '../../../src/core/maintenance/safety.ts';

const voters = (...states: [number, boolean?][]) =>
  states.map(([votes, online = true], index) => ({ name: `pve${index + 1}`, votes, online }));

test.for([
  { name: 'a host that stands alone', voters: [] },
  { name: 'a cluster of one', voters: voters([1]) },
  { name: 'one of three', voters: voters([1], [1], [1]) },
  { name: 'one of two', voters: voters([1], [1]), says: /1 of 2 votes, and it needs 2. Add a host, or a QDevice/ },
  { name: 'one of three, with another away', voters: voters([1], [1], [1, false]), says: /Bring pve3 back/ },
  { name: 'one of four, with another away', voters: voters([1], [1], [1], [1, false]), says: /2 of 4 votes/ },
  { name: 'one of five, with another away', voters: voters([1], [1], [1], [1], [1, false]) },
  { name: 'the host with half of the votes', voters: voters([2], [1], [1]), says: /2 of 4 votes/ },
  { name: 'the lighter of two', voters: voters([1], [2]) },
])('the quorum without $name', ({ voters, says }) => {
  expect(whyQuorumWouldGo('pve1', voters)?.message).toEqual(says && expect.stringMatching(says));
});

const check = (message: string, muted?: boolean) => ({ summary: { message }, muted });

test.for([
  { name: 'no check', checks: {} },
  { name: 'the flags of a maintenance', checks: { OSDMAP_FLAGS: check('noout,norebalance flag(s) set') } },
  { name: 'a muted check', checks: { RECENT_CRASH: check('1 daemons have recently crashed', true) } },
  {
    name: 'a flag that stops recovery',
    checks: { OSDMAP_FLAGS: check('noout,norecover flag(s) set') },
    says: 'norecover',
  },
  {
    name: 'an OSD that is down behind noout',
    checks: { OSDMAP_FLAGS: check('noout flag(s) set'), OSD_DOWN: check('1 osds down') },
    says: 'reports OSD_DOWN (1 osds down).',
  },
])('Ceph with $name', ({ checks, says }) => {
  expect(whyCephIsUnwell(checks)?.message).toEqual(says && expect.stringContaining(says));
});
