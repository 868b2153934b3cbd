// Reads who has asked from the header of a start or a signal, and passes that on to what the workflow asks of others.
import { defaultPayloadConverter, type Headers } from '@temporalio/common';
import {
  proxySinks,
  workflowInfo,
  type WorkflowInterceptorsFactory,
  type WorkflowInternalsInterceptor,
} from '@temporalio/workflow';
import { ASKER_HEADER, askerInHeaders } from '../../core/asker.ts';
import type { EventSinks } from './record.ts';
import { runState } from './run-state.ts';

/** All that these do, they do for whoever has started them. */
const JOBS = ['drain', 'rebalance', 'maintain', 'provision', 'provisionKubernetes'];

export const interceptors: WorkflowInterceptorsFactory = () => ({
  inbound: [
    {
      execute(input, next) {
        const state = runState();
        state.starter = askerInHeaders(input.headers);
        if (JOBS.includes(workflowInfo().workflowType)) state.actsFor = () => state.starter;
        return next(input);
      },
      handleSignal(input, next) {
        const state = runState();
        state.sender = askerInHeaders(input.headers);
        try {
          return next(input);
        } finally {
          state.sender = undefined;
        }
      },
    },
  ],
  outbound: [
    {
      startChildWorkflowExecution: withAsker,
      signalWorkflow: withAsker,
      scheduleActivity: withAsker,
      scheduleLocalActivity: withAsker,
      continueAsNew: withAsker,
    },
  ],
  internals: workflowInfo().runId === workflowInfo().originalExecutionRunId ? [] : [reportReset()],
});

function withAsker<Input extends { headers: Headers }, Result>(input: Input, next: (input: Input) => Result): Result {
  const asker = runState().actsFor?.();
  if (!asker) return next(input);
  return next({ ...input, headers: { ...input.headers, [ASKER_HEADER]: defaultPayloadConverter.toPayload(asker) } });
}

function reportReset(): WorkflowInternalsInterceptor {
  let isReported = false;
  return {
    concludeActivation(input, next) {
      if (!isReported && !workflowInfo().unsafe.isReplaying) {
        isReported = true;
        proxySinks<EventSinks>().events.wasReset();
      }
      return next(input);
    },
  };
}
