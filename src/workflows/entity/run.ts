// How a run begins and ends. Anyone who can reach Temporal can start or reset any workflow, so each checks for both.
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  getExternalWorkflowHandle,
  makeContinueAsNewFunc,
  patched,
  proxySinks,
  sleep,
  upsertMemo,
  workflowInfo,
  type Sinks,
} from '@temporalio/workflow';
import type { z } from 'zod';
import { taskQueueOf, workflowIdOf, type EntityKind, type ObjectRef } from '../../core/ids.ts';
import { CREATED_MEMO, RECORD_VERSION, STATUS_MEMO, UPGRADED_MEMO, VERSION_MEMO } from '../../core/memo.ts';
import { faultsIn } from '../../core/schema.ts';
import { explain, failure } from '../failures.ts';
import { linkTo, showDetails } from './visibility.ts';

const HOW_TO_START =
  'Nothing was done. To start a machine, use the workflow `provision` on the queue slipway-file, and for anything ' +
  'else `slipway apply`. To retry a machine, send the signal `retry` to machine/SOURCE/NAMESPACE/NAME.';

/** Says what is wrong with a workflow's id, queue or parent. */
type StartCheck = () => string | undefined;

/** The worker upgrades a run that calls this, if it turns out to be of another version. */
export interface UpgradeSinks extends Sinks {
  upgrade: { check(): void };
}

/** The input is then what that run has handed on. */
export function continuesEarlierRun(): boolean {
  const { continuedFromExecutionRunId, cronSchedule, memo = {} } = workflowInfo();
  return (continuedFromExecutionRunId !== undefined && !cronSchedule) || UPGRADED_MEMO in memo;
}

/** Every workflow's first step. It fails the workflow unless its input and its id are right. */
export function checkStart(input: unknown, schema: z.ZodType, checkId: StartCheck): void {
  const { workflowType, memo = {} } = workflowInfo();
  const goesOn = continuesEarlierRun();
  if (memo.version !== RECORD_VERSION) {
    if (goesOn || workflowInfo().unsafe.isReplaying) proxySinks<UpgradeSinks>().upgrade.check();
    // This stalls the run, and does not end it.
    if (goesOn) throw new Error('This run is of another version of Slipway.');
    upsertMemo(VERSION_MEMO);
  }
  if (goesOn) return;
  const faults = faultsIn(schema, input);
  const fault = faults ? `This is no input for the workflow ${workflowType}: ${faults}` : checkId();
  if (fault) throw failure({ reason: 'InvalidSpec', message: `${fault} ${HOW_TO_START}` });
}

/** The id is what keeps two workflows from acting on one VM. */
export function unlessIdOf(kind: EntityKind, ref: ObjectRef): string | undefined {
  const { workflowId, taskQueue } = workflowInfo();
  const [id, queue] = [workflowIdOf(kind, ref), taskQueueOf(ref.source)];
  if (workflowId === id && taskQueue === queue) return undefined;
  return `This input is that of ${id}, and runs only under that id, on the queue ${queue}.`;
}

export function unlessChildOf(parentId: string): string | undefined {
  const { parent, workflowType } = workflowInfo();
  return parent?.workflowId === parentId ? undefined : `Only ${parentId} starts this ${workflowType}.`;
}

/** For the workflows that a source's machines share, whose ids begin with `KIND/SOURCE`. */
export function unlessShared(kind: string): string | undefined {
  const { workflowId, taskQueue, workflowType } = workflowInfo();
  const [prefix, source = ''] = workflowId.split('/');
  if (prefix === kind && taskQueue === taskQueueOf(source)) return undefined;
  return `Slipway starts ${workflowType} by itself, when it is needed.`;
}

/** Slipway starts an object from a file with its status in the memo. One that is started by hand may carry an old spec. */
export const wasStartedByHand = (): boolean => !workflowInfo().memo?.[STATUS_MEMO];

/**
 * True from the point to which someone has reset this run. What it knew there may be long out of date, so it destroys
 * nothing on that knowledge, and ends or continues as new.
 */
export function wasReset(): boolean {
  const { runId, originalExecutionRunId } = workflowInfo();
  // `patched` keeps the answer false while the part before the reset is replayed.
  return runId !== originalExecutionRunId && patched('notice-reset');
}

/**
 * A signal that arrives during a continue-as-new makes the worker replay the whole run. At the length that the server
 * suggests, a busy worker cannot do that within a workflow task's 10 s, and tries again while every machine waits.
 */
const MOST_EVENTS = 1000;

export function isLongRun(): boolean {
  const { continueAsNewSuggested, historyLength } = workflowInfo();
  return continueAsNewSuggested || historyLength > MOST_EVENTS;
}

/** Continues as new with the memo as it is now. Temporal would bring back the one that the run began with. */
export function continueWith(input: unknown, workflowType?: string): Promise<never> {
  const { memo, startTime, workflowId, runId, originalExecutionRunId } = workflowInfo();
  const ending = runId === originalExecutionRunId ? '**This run is over.**' : '**Someone reset this workflow.**';
  showDetails(`${ending} It goes on in ${linkTo(workflowId, 'a new run')}, whose page says how things stand.`);
  return makeContinueAsNewFunc({ workflowType, memo: { [CREATED_MEMO]: startTime.toISOString(), ...memo } })(input);
}

/** A child of a reset or terminated parent may still run under this id. It is ended before ours begins. */
export async function startOnlyChild<Handle>(workflowId: string, start: () => Promise<Handle>): Promise<Handle> {
  for (let pause = 1_000; ; pause = Math.min(2 * pause, 15_000)) {
    try {
      return await start();
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      await getExternalWorkflowHandle(workflowId).cancel().catch(explain);
      await sleep(pause, { summary: `Wait for an earlier ${workflowId.split('/')[0]} workflow to end` });
    }
  }
}
