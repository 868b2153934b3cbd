// Terminations, cancellations and resets. No workflow code learns who has asked for one, so its history is read.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import { tsToMs } from '@temporalio/common';
import type { temporal } from '@temporalio/proto';
import { askerIn, type Asker } from '../../core/asker.ts';
import { eventOf, type SlipwayEvent, type Subject } from '../../core/events/event.ts';
import { parseWorkflowId, taskQueueOf } from '../../core/ids.ts';
import { STATUS_MEMO } from '../../core/memo.ts';
import { UPGRADED } from '../../migrations/upgrade.ts';
import { unlessNotFound } from '../../temporal/workflows.ts';

type HistoryEvent = temporal.api.history.v1.IHistoryEvent;
type Run = Pick<WorkflowExecutionInfo, 'workflowId' | 'runId' | 'memo'>;

/** The list lags, and Temporal's clock is not the worker's. */
const OVERLAP_MS = 60_000;

/** By the beginning of a workflow's id: what its events are about, and what they call the workflow. */
const WORKFLOWS: Record<string, [Subject['kind'], string]> = {
  machine: ['machine', 'Its workflow'],
  attempt: ['machine', 'Its attempt'],
  pool: ['pool', 'Its workflow'],
  kubernetes: ['kubernetes', 'Its workflow'],
  worker: ['worker', 'Its workflow'],
  osimage: ['osimage', 'Its workflow'],
  drain: ['host', 'Its drain'],
  cordons: ['cluster', 'The workflow that holds its cordons'],
  maintain: ['maintenance', 'It'],
  rebalance: ['rebalance', 'It'],
};

export class Interventions {
  readonly #temporal: Client;
  readonly #source: string;
  /** The runs that the last search found. */
  #known = new Set<string>();

  constructor(temporal: Client, source: string) {
    this.#temporal = temporal;
    this.#source = source;
  }

  async endedSince(time: number): Promise<SlipwayEvent[]> {
    const query =
      `TaskQueue = '${taskQueueOf(this.#source)}' AND ExecutionStatus IN ('Terminated', 'Canceled') AND ` +
      `CloseTime > '${new Date(time - OVERLAP_MS).toISOString()}'`;
    const [events, found] = [[] as SlipwayEvent[], new Set<string>()];
    for await (const run of this.#temporal.workflow.list({ query, pageSize: 1000 })) {
      found.add(run.runId);
      if (this.#known.has(run.runId)) continue;
      for (const entry of await this.#historyOf(run)) events.push(...this.#endIn(run, entry));
    }
    this.#known = found;
    return events;
  }

  /** Temporal drops the identity of a reset, so the door adds it to the reason. */
  async resetOf(run: Run): Promise<SlipwayEvent | undefined> {
    const history = await this.#historyOf(run);
    const entry = history.findLast((one) => one.workflowTaskFailedEventAttributes?.newRunId === run.runId);
    const reason = entry?.workflowTaskFailedEventAttributes?.failure?.message ?? '';
    const [, before, identity = ''] = /^(.*)\(([^()]+)\)$/s.exec(reason) ?? [];
    const asker = askerIn(identity);
    return entry && this.#eventOf(run, entry, 'Reset', asker ? before : reason, asker);
  }

  async #historyOf({ workflowId, runId }: Run): Promise<HistoryEvent[]> {
    if (!WORKFLOWS[workflowId.split('/')[0] ?? '']) return [];
    const history = await this.#temporal.workflow.getHandle(workflowId, runId).fetchHistory().catch(unlessNotFound);
    return history?.events ?? [];
  }

  #endIn(run: Run, entry: HistoryEvent): SlipwayEvent[] {
    const { workflowExecutionTerminatedEventAttributes: terminated } = entry;
    const { workflowExecutionCancelRequestedEventAttributes: cancelled } = entry;
    const identity = (terminated ?? cancelled)?.identity ?? '';
    const reason = terminated?.reason ?? cancelled?.cause;
    // A parent, a reset and an upgrade also end runs.
    const isRoutine = /^history-/.test(identity) || cancelled?.externalWorkflowExecution || reason === UPGRADED;
    if (!(terminated ?? cancelled) || isRoutine) return [];
    const asker = askerIn(identity) ?? (identity ? { by: identity.slice(0, 100), via: 'api' } : undefined);
    return [this.#eventOf(run, entry, terminated ? 'Terminated' : 'Cancelled', reason, asker)];
  }

  #eventOf(
    run: Run,
    entry: HistoryEvent,
    event: string,
    reason: string | null | undefined,
    asker?: Asker,
  ): SlipwayEvent {
    const [kind, noun] = WORKFLOWS[run.workflowId.split('/')[0] ?? ''] as [Subject['kind'], string];
    const given = reason?.trim() ? ` The reason given: ${reason.trim()}` : '';
    const origin = { id: `${run.runId}-${event}`, at: tsToMs(entry.eventTime), source: this.#source };
    const news = { event, message: `${noun} was ${event.toLowerCase()}.${given}` };
    return eventOf(origin, subjectOf(kind, run), news, asker);
  }
}

function subjectOf(kind: Subject['kind'], { workflowId, memo }: Run): Subject {
  const status = (memo?.[STATUS_MEMO] ?? {}) as Record<string, unknown>;
  const [pool, cluster, host, namespace] = ['pool', 'cluster', 'host', 'namespace'].map((field) =>
    typeof status[field] === 'string' ? status[field] : undefined,
  );
  const ref = parseWorkflowId(workflowId);
  if (!ref) return { kind, namespace, name: cluster ?? workflowId.split('/')[2] ?? '' };
  return kind === 'host'
    ? { kind, name: ref.name }
    : { kind, namespace: ref.namespace, name: ref.name, pool, cluster, host };
}
