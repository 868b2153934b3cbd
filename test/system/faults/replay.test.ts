// What users have running when they upgrade: every release's recorded histories must replay on today's code.
import { historyFromJSON } from '@temporalio/common/proto-utils';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { readdirSync, readFileSync } from 'node:fs';
import { brotliDecompressSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { replayFailures } from '../../support/histories.ts';

Runtime.install({
  logger: new DefaultLogger('ERROR', () => undefined),
  telemetryOptions: { logging: { forward: {} } },
});

const releases = readdirSync('test/histories').map((name) => ({
  name,
  runs: JSON.parse(String(brotliDecompressSync(readFileSync(`test/histories/${name}`)))),
}));
const all = releases.flatMap(({ runs }) => runs);

const failuresOf = (runs) =>
  replayFailures(runs.map(({ workflowId, history }) => ({ workflowId, history: historyFromJSON(history) })));

test.for(releases)('the histories of $name replay', async ({ runs }) => {
  expect(await failuresOf(runs)).toEqual([]);
});

test('a history with a step that the code does not take fails to replay', async () => {
  const run = all.map((one) => JSON.stringify(one)).find((text) => text.includes('{"name":"createVm"}'));
  const changed = JSON.parse(run.replace('{"name":"createVm"}', '{"name":"conjureVm"}'));
  expect(await failuresOf([changed])).toEqual([expect.stringContaining('conjureVm')]);
});

test('they cover every released workflow, and failures, cancellations and continue-as-new', () => {
  const released = releases.flatMap(({ name }) => {
    const names = `test/release/${name.replace('.json.br', '')}/names.json`;
    return JSON.parse(readFileSync(names, 'utf8')).workflows;
  });
  expect(new Set(all.map(({ type }) => type))).toEqual(new Set(released));
  const events = all.flatMap(({ type, history }) =>
    history.events.map(({ eventType }) => `${type} ${eventType.replace('EVENT_TYPE_WORKFLOW_EXECUTION_', '')}`),
  );
  const attempts = ['provisionMachine FAILED', 'provisionMachine CANCEL_REQUESTED', 'deleteMachine FAILED'];
  expect(events).toEqual(expect.arrayContaining([...attempts, 'machine CONTINUED_AS_NEW', 'pool CONTINUED_AS_NEW']));
});
