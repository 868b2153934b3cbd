// An upgrade can come at any moment of a run. So each recorded history is cut at several events, and then upgraded.
import { historyFromJSON } from '@temporalio/common/lib/proto-utils';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { readdirSync, readFileSync } from 'node:fs';
import { brotliDecompressSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { claimSchema } from '../../../src/core/machine/claim.ts';
import { machineSpecSchema } from '../../../src/core/machine/spec.ts';
import { machineStatusSchema } from '../../../src/core/machine/status.ts';
import { RECORD_VERSION } from '../../../src/core/memo.ts';
import { poolStatusSchema } from '../../../src/core/pool/record.ts';
import { reviewPool } from '../../../src/core/pool/status.ts';
import { activitiesOf, argumentsOf, hasNeverRun, isResetRun } from '../../../src/migrations/history.ts';
import { replayRecords } from '../../../src/migrations/replay.ts';
import { ENDED_TYPES, UPGRADES } from '../../../src/migrations/version-1/index.ts';
import { recorded, releases } from '../../release/releases.ts';
import { replayFailures } from '../../support/histories.ts';

Runtime.install({
  logger: new DefaultLogger('ERROR', () => undefined),
  telemetryOptions: { logging: { forward: {} } },
});

const all = readdirSync('test/histories')
  .flatMap((name) => JSON.parse(String(brotliDecompressSync(readFileSync(`test/histories/${name}`)))))
  .map(({ type, workflowId, history }) => ({ type, workflowId, events: historyFromJSON(history).events }));

const CUTS = process.env.SLIPWAY_QUICK_TESTS ? 4 : 25;
const isEnd = (event) =>
  Object.keys(event).some((key) =>
    /^workflowExecution(Completed|Failed|ContinuedAsNew|Canceled|Terminated)Event/.test(key),
  );
const refusedItsInput = ({ events }) =>
  /This is no input|This input is that of/.test(events.at(-1).workflowExecutionFailedEventAttributes?.failure.message);

/** The run as the server had it at several moments. What a task has asked for is written together with its end. */
function momentsOf(run) {
  const open = run.events.slice(
    0,
    isEnd(run.events.at(-1)) ? run.events.findLastIndex((event) => event.workflowTaskStartedEventAttributes) : Infinity,
  );
  const isCommand = (event = {}) =>
    Object.values(event).some((attributes) => attributes?.workflowTaskCompletedEventId?.gt?.(0));
  const ends = open.flatMap((event, index) =>
    event.workflowTaskStartedEventAttributes || isCommand(open[index + 1]) ? [] : index + 1,
  );
  const chosen = ends.filter((_, index) => (ends.length - 1 - index) % Math.ceil(ends.length / CUTS) === 0);
  return chosen.map((end) => ({ ...run, events: open.slice(0, end) })).filter((one) => !hasNeverRun(one));
}

/** Each moment with what was read from it, and what the next run is given. */
async function upgraded(type: string) {
  const runs = all.filter((run) => run.type === type && !refusedItsInput(run)).flatMap(momentsOf);
  const results = [];
  // A replay tells runs apart by their workflow ids.
  for (const left = [...runs]; left.length > 0;) {
    const batch = [...new Map(left.map((run) => [run.workflowId, run])).values()];
    const records = await replayRecords(UPGRADES[type].isReplayed ? batch : []);
    for (const run of batch) {
      left.splice(left.indexOf(run), 1);
      const record = records.get(run.workflowId);
      expect(record, `${run.workflowId} at event ${run.events.length}`).not.toBeInstanceOf(Error);
      const input = await UPGRADES[type].inputOf(run, { record, now: 0, readRun: async () => ({ events: [] }) });
      results.push({ run, record, input: JSON.parse(JSON.stringify(input)) });
    }
  }
  expect(results).not.toEqual([]);
  return results;
}

test('every released workflow is upgraded, ended or replayed, and has histories', () => {
  const released = new Set(releases.flatMap((release) => recorded(release, 'names.json').workflows));
  expect(new Set([...Object.keys(UPGRADES), ...ENDED_TYPES, 'provision'])).toEqual(released);
  expect(new Set(all.map(({ type }) => type))).toEqual(released);
});

describe('at any moment', () => {
  test('a machine keeps its identity, its claim, its events and what is due', async () => {
    const results = await upgraded('machine');
    for (const { run, record, input } of results) {
      const { ref, uuid, claim, events = [], due } = record;
      expect(input).toMatchObject({ version: RECORD_VERSION, ref, uuid, events, ...(claim && { claim }) });
      expect([
        machineSpecSchema.safeParse(input.spec).error,
        machineStatusSchema.safeParse(input.status).error,
      ]).toEqual([undefined, undefined]);
      expect(claimSchema.optional().safeParse(input.claim).error).toBeUndefined();
      expect(input.attempts.filter(({ outcome }) => !outcome).slice(-1)).toEqual([]);
      if (isResetRun(run))
        expect(input).toMatchObject({
          wasReset: true,
          ...(due.deletion && { due: { deletion: { awaitsRetry: true } } }),
        });
      else expect(Object.keys(input.due)).toEqual(Object.keys(due));
    }
    const have = (test) => results.some(test);
    expect([
      have(({ run }) => isResetRun(run)),
      have(({ record }) => record.due.deletion),
      have(({ record }) => record.pendingSpec),
    ]).toEqual([true, true, true]);
  });

  test('a pool keeps its members, and who is leaving', async () => {
    const results = await upgraded('pool');
    for (const { run, record, input } of results) {
      expect(poolStatusSchema.safeParse(reviewPool(input, 0).status).error).toBeUndefined();
      if (isResetRun(run)) expect(input).toMatchObject({ awaitsApply: true, members: [] });
      else
        expect(input.members.map(({ name, uuid, state }) => [name, uuid, state.is === 'leaving'])).toEqual(
          record.members.map(({ name, uuid, leaving }) => [name, uuid, !!leaving]),
        );
    }
    expect(results.some(({ record }) => record.members.some(({ leaving }) => leaving))).toBe(true);
  });

  test('a Worker keeps its pools', async () => {
    for (const { record, input } of await upgraded('gardenerWorker'))
      expect(Object.entries(input.pools).map(([name, { spec }]) => [name, spec])).toEqual(
        Object.entries(record.pools ?? {}),
      );
  });

  test('a ledger keeps its places, and frees its build slots', async () => {
    for (const { record, input } of await upgraded('placement')) {
      expect(input.leases.map(({ reservation }) => reservation)).toEqual(
        record.leases.map(({ reservation }) => reservation),
      );
      expect(input.leases.filter(({ state }) => !['built', 'pending'].includes(state))).toEqual([]);
    }
  });

  test('the cordons are those that the memo shows, once the run has seen its signals', async () => {
    const shown = ({ events }) =>
      events.findLast((event) => event.workflowPropertiesModifiedEventAttributes?.upsertedMemo.fields.cordoned);
    const settled = (await upgraded('cordons')).filter(({ run }) => run.events.at(-1) === shown(run));
    expect(settled).not.toEqual([]);
    for (const { run, input } of settled)
      expect(input).toEqual(
        JSON.parse(Buffer.from(shown(run).workflowPropertiesModifiedEventAttributes.upsertedMemo.fields.cordoned.data)),
      );
  });

  test('the addresses that were last given out stay so', async () => {
    const results = await upgraded('addresses');
    for (const { run, input } of results) {
      const { answers = [] } = (await activitiesOf(run)).findLast(({ outcome }) => outcome)?.outcome.result ?? {};
      const given = answers.flat().flatMap(({ leases = [] }) => leases.map(({ cidr }) => cidr.split('/')[0]));
      expect(input.grants.map(({ address }) => address)).toEqual(expect.arrayContaining(given));
    }
    expect(results.some(({ input }) => input.grants.length > 0)).toBe(true);
  });

  test.for(['proxmoxMachine', 'proxmoxCluster', 'managedOSImage'])('a %s stays that of its object', async (type) => {
    const results = await upgraded(type);
    for (const { run, input } of results)
      expect(input).toMatchObject({ version: RECORD_VERSION, ref: (await argumentsOf(run))[0] });
    const remembers = {
      proxmoxMachine: ({ uid }) => uid,
      proxmoxCluster: () => true,
      managedOSImage: ({ planNames }) => Object.keys(planNames).length,
    };
    expect(results.some(({ input }) => remembers[type](input))).toBe(true);
  });
});

describe('the runs of `provision`', () => {
  const runs = all
    .filter(({ type }) => type === 'provision')
    .map(({ workflowId, events }) => ({ workflowId, history: { events } }));

  test("replay on today's code", async () => {
    expect(await replayFailures(runs)).toEqual([]);
  });

  test('do not, with a step that the code does not take', async () => {
    const run = runs.find(({ history }) => history.events.some((event) => event.activityTaskScheduledEventAttributes));
    run.history.events.find(
      (event) => event.activityTaskScheduledEventAttributes,
    ).activityTaskScheduledEventAttributes.activityType.name = 'conjureVm';
    expect(await replayFailures([run])).toEqual([expect.stringContaining('conjureVm')]);
  });
});
