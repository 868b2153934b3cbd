// How a workflow records an event. It goes through a sink, which costs Temporal nothing: the worker has written the
// event before it completes the workflow task, so a task that is lost with its worker is run again, and records it again.
import { isCancellation, proxySinks, TemporalFailure, workflowInfo, type Sinks } from '@temporalio/workflow';
import type { Asker } from '../../core/asker.ts';
import { digestOf } from '../../core/digest.ts';
import { eventOf, type News, type SlipwayEvent, type Subject } from '../../core/events/event.ts';
import { newsOfChange, patienceFor, type Shown } from '../../core/events/statuses.ts';
import type { DrainOutcome } from '../../core/hosts.ts';
import { STATUS_MEMO } from '../../core/memo.ts';
import { explain } from '../failures.ts';
import { runState } from './run-state.ts';

export interface EventSinks extends Sinks {
  events: { record(event: SlipwayEvent): void; wasReset(): void };
}

export function recordEvent(subject: Subject, news: News, asker?: Asker): void {
  const { runId, workflowId } = workflowInfo();
  const { counts } = runState();
  // A task that is run again may have other news besides, so its events are not simply numbered.
  const digest = digestOf([runId, subject.name, news.event, news.reason]);
  const id = `${digest}-${(counts[digest] = (counts[digest] ?? 0) + 1)}`;
  const source = workflowId.split('/')[1] ?? '';
  proxySinks<EventSinks>().events.record(eventOf({ id, at: Date.now(), source }, subject, news, asker));
}

/** Records the changes of one workflow's status. */
export class StatusEvents {
  #wait: { reason: string; since: number; isTold?: boolean } | undefined;

  /** Call it before the status goes into the memo. */
  newsOf(kind: string, status: Shown): News | undefined {
    const before = workflowInfo().memo?.[STATUS_MEMO] as Shown | undefined;
    return this.#overdue(kind, status) ?? newsOfChange(kind, before, status);
  }

  /** A wait is told once, however many tries come between, until the work is done or waits for something else. */
  #overdue(kind: string, status: Shown): News | undefined {
    const { phase, reason, message } = status;
    const patience = patienceFor(kind, status);
    if (patience === undefined || !reason) {
      if (kind !== 'machine' || ['Running', 'Failed'].includes(phase)) this.#wait = undefined;
      return undefined;
    }
    if (this.#wait?.reason !== reason) this.#wait = { reason, since: Date.now() };
    if (this.#wait.isTold || Date.now() < this.#wait.since + patience) return undefined;
    this.#wait.isTold = true;
    return { event: 'Blocked', reason, message: message ?? '', needsPerson: true };
  }
}

/** Records how a job ends. A cancellation is in its history, where the worker finds who asked for it. */
export async function recordEnd(
  subject: Subject,
  job: 'Drain' | 'Rebalance',
  work: () => Promise<DrainOutcome[]>,
): Promise<DrainOutcome[]> {
  const { starter } = runState();
  try {
    const outcomes = await work();
    const moved = outcomes.filter(({ action }) => action !== 'stays').length;
    recordEvent(subject, { event: `${job}Done`, message: `Machines that have left their host: ${moved}.` }, starter);
    return outcomes;
  } catch (error) {
    if (error instanceof TemporalFailure && !isCancellation(error))
      recordEvent(subject, { event: `${job}Failed`, ...explain(error), needsPerson: true }, starter);
    throw error;
  }
}
