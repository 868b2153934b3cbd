import { bundleWorkflowCode, DefaultLogger, NativeConnection } from '@temporalio/worker';
import { resolve } from 'node:path';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { LeanWorker } from '../../../src/worker/lean-worker.ts';
import { installRuntime } from '../../../src/worker/runtime.ts';
import { startTemporal } from '../../support/temporal.ts';

test('a workflow that never yields fails its task, and the worker goes on with others', async () => {
  const temporal = await startTemporal();
  onTestFinished(() => temporal.stop());
  installRuntime(pino({ enabled: false }));
  const workflowsPath = resolve('test/system/worker/spinning-workflows.js');
  const workflowBundle = await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('ERROR') });
  const connection = await NativeConnection.connect({ address: temporal.address });
  const worker = await LeanWorker.create({ connection, taskQueue: 'q', workflowBundle });
  const { workflow } = temporal.client;

  await worker.runUntil(async () => {
    const spinning = await workflow.start('spin', { taskQueue: 'q', workflowId: 'spin' });
    const failures = async () =>
      (await spinning.fetchHistory()).events.map((event) => event.workflowTaskFailedEventAttributes?.failure?.message);
    await expect.poll(async () => (await failures()).join()).toContain('timed out');
    await spinning.terminate();

    const resting = await workflow.start('rest', { taskQueue: 'q', workflowId: 'rest' });
    expect(await resting.result()).toBe('rested');
    // If this answers, the SDK is recording a stack trace for every promise again.
    await expect(resting.query('__stack_trace')).rejects.toThrow('not enabled');
  });
  await connection.close();
});
