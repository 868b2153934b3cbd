// An activity that signals a workflow does so for whoever its own workflow acts for.
import { Client, type WorkflowClientInterceptor } from '@temporalio/client';
import type { Headers } from '@temporalio/common';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import { AsyncLocalStorage } from 'node:async_hooks';
import { ASKER_HEADER } from '../../core/asker.ts';

const header = new AsyncLocalStorage<Headers[string]>();

export const keepAsker: ActivityInterceptorsFactory = () => ({
  inbound: {
    execute(input, next) {
      const asker = input.headers[ASKER_HEADER];
      return asker ? header.run(asker, next, input) : next(input);
    },
  },
});

function withAsker<Input extends { headers: Headers }, Result>(input: Input, next: (input: Input) => Result): Result {
  const asker = header.getStore();
  return next(asker ? { ...input, headers: { [ASKER_HEADER]: asker, ...input.headers } } : input);
}

const passOn: WorkflowClientInterceptor = { signal: withAsker, signalWithStart: withAsker };

/** The client for activities. */
export const passingAskerOn = ({ connection, options: { namespace, dataConverter } }: Client): Client =>
  new Client({ connection, namespace, dataConverter, interceptors: { workflow: [passOn] } });
