import { workflowInfo } from '@temporalio/workflow';
import type { Asker } from '../../core/asker.ts';
import type { EntityRecord } from '../../core/entity.ts';
import { newsOfEnd, subjectOf } from '../../core/events/entities.ts';
import type { News, Subject } from '../../core/events/event.ts';
import { askerOf, askerOfWork, describeRequest, noteAsker } from '../../core/events/requests.ts';
import type { Shown } from '../../core/events/statuses.ts';
import type { EntityKind } from '../../core/ids.ts';
import type { Explained } from '../../core/reasons.ts';
import { recordEvent, StatusEvents } from './record.ts';
import { runState } from './run-state.ts';

/** The events of one long-lived workflow, and who has asked it for what. */
export class EntityEvents {
  readonly #kind: EntityKind;
  readonly #record: EntityRecord;
  readonly #statuses = new StatusEvents();
  /** The generation that the status takes into account. */
  #acknowledged: number | undefined;

  constructor(kind: EntityKind, record: EntityRecord) {
    this.#kind = kind;
    this.#record = record;
    // A machine asks nothing of others that is an event.
    if (kind !== 'machine') runState().actsFor = () => askerOfWork(record);
  }

  /** With `child`, the event is about that. */
  record(news: News, asker?: Asker, child?: Subject): void {
    const subject = subjectOf(this.#kind, this.#record);
    const { runId, originalExecutionRunId } = workflowInfo();
    // A reset brings back signals that have their events already, and the run then continues as new at once.
    if (subject && runId === originalExecutionRunId) recordEvent({ ...subject, ...child }, news, asker);
  }

  created(): void {
    const { starter } = runState();
    noteAsker(this.#record, 'create', starter);
    this.record({ event: 'Created', message: 'Slipway manages it from now on.' }, starter);
  }

  /** Call it from the signal's handler. `data` has passed its schema. */
  asked(signal: string, data: unknown, refusal: Explained | undefined): void {
    const { sender } = runState();
    if (!refusal) noteAsker(this.#record, signal, sender);
    const request = describeRequest(signal, data);
    if (!request) return;
    const refused = refusal && { event: 'Refused', reason: refusal.reason, message: `${request} ${refusal.message}` };
    this.record(refused ?? { event: 'Asked', message: request }, sender);
  }

  acknowledge(): void {
    this.#acknowledged = this.#record.generation;
  }

  /** Call it before the status goes into the memo. */
  shown(status: Shown): void {
    const news = this.#statuses.newsOf(this.#kind, status);
    const isMachine = this.#kind === 'machine';
    if (news) this.record(news, isMachine ? undefined : askerOfWork(this.#record));
    // What happens from here on is nobody's doing, until the next request.
    const isDone = ['Ready', 'Succeeded'].includes(status.phase) && this.#acknowledged === this.#record.generation;
    if (isDone) this.#record.askers = undefined;
  }

  ended(): void {
    this.record(newsOfEnd(this.#kind, this.#record), askerOf(this.#record, ['delete']));
  }
}
