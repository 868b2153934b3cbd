import { expect, test } from 'vitest';
import {
  acceptSilences,
  dueForHealing,
  noteSymptoms,
  seeminglyWell,
  whyTooMany,
} from '../../../src/core/pool/healing.ts';
import { revisionOf } from '../../../src/core/pool/names.ts';
import { newPoolRecord } from '../../../src/core/pool/requests.ts';
import { reviewPool } from '../../../src/core/pool/status.ts';

const well = {
  phase: 'Running',
  reason: null,
  built: true,
  host: 'pve1',
  vmid: 100,
  providerID: 'proxmox://u',
  attempt: 1,
  since: 0,
  guestAnswered: true,
};
const staying = { state: { is: 'staying' }, link: { state: 'running', sequence: 1 } };
const missing = { phase: 'Failed', reason: 'VmMissing' };
const stopped = { phase: 'Stopped', reason: 'VmStopped' };
const notReady = { node: { state: 'NotReady' } };
const BUDGET = { replicas: 3, maxSurge: 1, maxUnavailable: 0, minReadySeconds: 0 };
const read = { access: 'read' };

test.for([
  { name: 'a VM that was stopped outside', status: stopped, want: ['stopped'] },
  { name: 'a VM that is gone', status: missing, want: ['missing'] },
  { name: 'a VM on an offline host', status: { phase: 'Unknown', reason: 'HostOffline' }, want: ['hostOffline'] },
  { name: 'a VM that does not start again', status: { phase: 'Failed', reason: 'StartFailed' }, want: ['cannotStart'] },
  { name: 'a Node that is not Ready', member: notReady, workload: read, want: ['nodeNotReady'] },
  {
    name: 'a protected VM that only needs starting',
    status: stopped,
    options: { protection: true },
    want: ['stopped'],
  },
  { name: 'not before its time', status: missing, now: 59_000, want: [] },
  { name: 'not without the annotation', status: missing, spec: { healAfterSeconds: undefined }, want: [] },
  { name: 'not one that was stopped on request', status: { phase: 'Stopped', stoppedOnRequest: true }, want: [] },
  {
    name: 'not one that is being restarted',
    member: notReady,
    workload: read,
    status: { operation: 'restart' },
    want: [],
  },
  { name: 'not one that never ran', status: { phase: 'Failed', reason: 'StartFailed', built: false }, want: [] },
  { name: 'not a Node that never joined', member: { node: { state: 'Absent' } }, workload: read, want: [] },
  { name: 'not on a 403', status: { phase: 'Unknown', reason: 'LostAccess' }, want: [] },
  { name: 'not while Proxmox is unreachable', status: { phase: 'Unknown', reason: 'ProxmoxUnreachable' }, want: [] },
  { name: 'not while the workload cluster cannot be read', status: missing, workload: { access: 'failed' }, want: [] },
  { name: 'not while more than half are unhealthy', status: missing, second: stopped, want: [] },
  {
    name: 'not while more than half may be',
    status: missing,
    second: { phase: 'Unknown', reason: 'LostAccess' },
    want: [],
  },
  { name: 'not a VM with a data disk', status: { phase: 'Failed', reason: 'StartFailed' }, extraDisks: [{}], want: [] },
  { name: 'not a Node with a local volume', member: { ...notReady, volumes: ['pv'] }, workload: read, want: [] },
  {
    name: 'not one that its pool has taken down',
    member: { ...notReady, down: { step: 'power' } },
    workload: read,
    want: [],
  },
  { name: 'not a protected VM, by replacement', status: missing, options: { protection: true }, want: [] },
])(
  'a pool heals $name',
  ({ status, member, second, workload, options = {}, extraDisks = [], spec, now = 60_000, want }) => {
    const pool = newPoolRecord({
      ref: { name: 'web' },
      spec: {
        healAfterSeconds: 60,
        template: { vm: { image: {}, hardware: { extraDisks }, options }, scheduling: {} },
        ...BUDGET,
        ...spec,
      },
    });
    pool.workload = workload ?? pool.workload;
    pool.members = [status, second, {}].map((own, index) => ({
      name: `m${index}`,
      ...staying,
      status: { ...well, ...own },
    }));
    Object.assign(pool.members[0], member);
    noteSymptoms(pool, 0);
    expect(dueForHealing(pool, now).map(({ symptom }) => symptom)).toEqual(want);
  },
);

test('a failure that the pool has yet to be told of counts towards the half', () => {
  const pool = newPoolRecord({ ref: { name: 'web' }, spec: { healAfterSeconds: 60, template: { vm: { image: {} } } } });
  pool.members = [missing, { vmid: 101 }, { vmid: 102 }].map((own) => ({ ...staying, status: { ...well, ...own } }));
  noteSymptoms(pool, 0);
  expect([seeminglyWell(pool).map(({ vmid }) => vmid), whyTooMany(pool)]).toEqual([[101, 102], undefined]);
  acceptSilences(pool, { 101: 'stopped' });
  expect(whyTooMany(pool)).toContain('2 of');
});

test.for([
  { name: 'are still joining', wereReady: false, now: 30_000, reason: 'WaitingForNode', isHalted: false },
  { name: 'have had their time to join', wereReady: false, now: 900_000, reason: 'NodeNotReady', isHalted: true },
  { name: 'have been Ready', wereReady: true, now: 30_000, reason: 'NodeNotReady', isHalted: true },
])(
  'a pool that heals shows $reason while all its Nodes are not Ready, and $name',
  ({ wereReady, now, reason, isHalted }) => {
    const vm = { image: {}, hardware: { extraDisks: [] }, options: {} };
    const spec = { healAfterSeconds: 60, template: { cluster: {}, vm, scheduling: {} }, ...BUDGET };
    const pool = Object.assign(newPoolRecord({ ref: { name: 'web' }, spec }), { workload: read, searched: true });
    const [status, node] = [{ ...well, revision: revisionOf(spec) }, { state: wereReady ? 'Ready' : 'NotReady' }];
    pool.members = ['a', 'b', 'c'].map((name) => ({ name, ...staying, status, node }));
    noteSymptoms(pool, 0);
    node.state = 'NotReady';
    noteSymptoms(pool, 1_000);
    const shown = reviewPool(pool, now).status;
    expect([shown.reason, shown.phase === 'Halted']).toEqual([reason, isHalted]);
  },
);
