import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import { taskQueueOf } from '../model/ids.ts';

const CHECK_MS = 30_000;

/** Starts the source's `observe` workflow, and again whenever someone has ended it. Returns a function that stops. */
export function keepObserving(client: Client, source: string, log: Logger): () => void {
  const start = (): void => {
    client.workflow
      .start('observe', {
        workflowId: `observe/${source}`,
        workflowIdConflictPolicy: 'USE_EXISTING',
        taskQueue: taskQueueOf(source),
        staticSummary: 'Notices VMs that moved, stopped or vanished',
      })
      .catch((err: unknown) => log.debug({ err }, 'The observe workflow could not be started this time'));
  };
  start();
  const timer = setInterval(start, CHECK_MS);
  return () => clearInterval(timer);
}
