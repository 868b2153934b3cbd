// A replay takes a signal or an input that today's schemas refuse as its release did, so it would not show one.
import { readdirSync, readFileSync } from 'node:fs';
import { brotliDecompressSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { faultsIn } from '../../src/model/schemas/check.ts';
import { INPUTS } from '../../src/model/schemas/inputs.ts';
import { SIGNALS } from '../../src/model/schemas/signals.ts';

const runs = readdirSync('test/histories').flatMap((name) =>
  JSON.parse(String(brotliDecompressSync(readFileSync(`test/histories/${name}`)))),
);
const dataOf = (input) => {
  const data = input?.payloads?.[0]?.data;
  return data ? JSON.parse(Buffer.from(data, 'base64').toString()) : undefined;
};
const BY_WORKFLOW = {
  apply: { machine: SIGNALS.applyMachine, pool: SIGNALS.applyPool, gardenerWorker: SIGNALS.applyWorker },
  question: { placement: SIGNALS.askPlace, stageImage: SIGNALS.askImage, buildTemplate: SIGNALS.askTemplate },
};

test('every input and signal that a release has sent is still understood', () => {
  const checks = runs.flatMap(({ type, history }) =>
    history.events.flatMap(
      ({ workflowExecutionStartedEventAttributes: start, workflowExecutionSignaledEventAttributes: signal }) => {
        if (start && !start.continuedExecutionRunId) return [[type, faultsIn(INPUTS[type], dataOf(start.input))]];
        if (!signal) return [];
        const { data } = BY_WORKFLOW[signal.signalName]?.[type] ?? SIGNALS[signal.signalName];
        return [[`${type} ${signal.signalName}`, faultsIn(data, dataOf(signal.input))]];
      },
    ),
  );
  expect(checks.length).toBeGreaterThan(runs.length);
  expect([...new Set(checks.filter(([, faults]) => faults).map(String))]).toEqual([]);
});
