// The loop of every long-lived workflow. Signals only change the record; rounds act on it.
import { condition, isCancellation, upsertMemo } from '@temporalio/workflow';
import type { z } from 'zod';
import { identityOf } from '../../core/asker.ts';
import { type Verdict, addVerdict, REQUESTS_MEMO, settle, type EntityRecord } from '../../core/entity.ts';
import type { Shown } from '../../core/events/statuses.ts';
import type { EntityKind, ObjectRef } from '../../core/ids.ts';
import { REPORT_SIGNAL, type Report } from '../../core/link.ts';
import { escapeMarkdown, paragraphs, utcOf } from '../../core/markdown.ts';
import { ORIGIN_MEMO, type SearchValues } from '../../core/memo.ts';
import type { Explained } from '../../core/reasons.ts';
import { SIGNALS, type Signal } from '../../core/signals.ts';
import { EntityEvents } from '../events/entity.ts';
import { runState } from '../events/run-state.ts';
import { signals } from '../shared-requests.ts';
import { ignoreSignal, onAnyData, onQuery, onSignal } from './messages.ts';
import { StatusPublisher } from './publisher.ts';
import { checkStart, continuesEarlierRun, continueWith, isLongRun, unlessIdOf, wasReset } from './run.ts';
import { IF_TERMINATED, keepInMemo, showDetails, showIgnoredSignal, showStatus } from './visibility.ts';

/** What follows a round: the workflow's end, another round at once, or a rest until a signal or that time. */
export type Next = 'gone' | 'again' | { restMs?: number };

export interface EntityDefinition<Input, R extends EntityRecord> {
  kind: EntityKind;
  input: z.ZodType<Input>;
  /** Says why whoever has started it may not. */
  checkStarter?(input: Input): string | undefined;
  newRecord(input: Input): R;
  /** What may still be believed after a reset. Default: all of it. */
  afterReset?(record: R): R;
  /** Sets the signal handlers, and returns what each round does. */
  begin(entity: Entity<R>): () => Promise<Next>;
}

/** `given` is a record where the run goes on from an earlier one. */
export async function runEntity<Input extends ObjectRef | { ref: ObjectRef }, R extends EntityRecord>(
  definition: EntityDefinition<Input, R>,
  given: Input | R,
): Promise<void> {
  const input = continuesEarlierRun() ? given : asFirstInput(given, definition.input);
  checkStart(
    input,
    definition.input,
    () => unlessIdOf(definition.kind, 'ref' in input ? input.ref : input) ?? definition.checkStarter?.(input as Input),
  );
  const record = 'version' in input ? input : definition.newRecord(input);
  const entity = new Entity(definition.kind, record, () => definition.afterReset?.(record) ?? record);
  if (record !== input) entity.events.created();
  try {
    await runRounds(entity, definition.begin(entity));
  } catch (error) {
    if (isCancellation(error)) entity.showCancelled();
    throw error;
  }
}

/** Start Workflow Like This One offers a later run's input, which is a record. Only what a first run is given counts. */
function asFirstInput<Given>(given: Given, schema: z.ZodType): Given {
  if (typeof given !== 'object' || !given || !('version' in given) || !('ref' in given)) return given;
  const { shape } = schema as z.ZodObject;
  if (!('ref' in shape)) return given.ref as Given;
  return Object.fromEntries(Object.entries(given).filter(([field]) => field in shape)) as Given;
}

async function runRounds(entity: Entity<EntityRecord>, round: () => Promise<Next>): Promise<void> {
  while (!entity.isRunOver) {
    entity.isWoken = false;
    const next = await round();
    if (next === 'gone') return entity.end();
    if (next !== 'again') await entity.rest(next.restMs, isLongRun);
  }
  await entity.continueAsNew();
}

/** What a long-lived workflow shows of itself. */
export interface View {
  status: Shown;
  search: SearchValues;
  /** Markdown, for the Temporal UI. */
  details: string;
  /** Markdown that says what is left unmanaged once someone has ended the workflow, and the way back. */
  ifEnded?: string;
  gone?: boolean;
}

const UNDONE_BY_RESET: Explained = {
  reason: 'WasReset',
  message: 'The workflow was reset in Temporal before it had carried this out. Ask again.',
};

export class Entity<R extends EntityRecord> {
  readonly record: R;
  readonly events: EntityEvents;
  /** Something has happened since the round began, or since the last rest. */
  isWoken = false;
  readonly #afterReset: () => R;
  readonly #publishers: Pick<StatusPublisher<never>, 'idle'>[] = [];
  readonly #reports: StatusPublisher<Omit<Report<object>, 'sequence'>>;
  #view: View | undefined;
  #lastRequest: string | undefined;
  #isCancelled = false;

  constructor(kind: EntityKind, record: R, afterReset: () => R) {
    this.record = record;
    this.events = new EntityEvents(kind, record);
    this.#afterReset = afterReset;
    this.#reports = this.publisher((report, sequence) =>
      signals.signalIfRunning(record.owner?.workflowId ?? '', REPORT_SIGNAL, { ...report, sequence }),
    );
    onQuery('record', 'All that it knows', () => record);
    onSignal(SIGNALS.report, () => this.#reports.republish());
    // `apply --prune` reads the memo.
    onSignal(SIGNALS.origin, (origin) => upsertMemo({ [ORIGIN_MEMO]: origin ?? null }));
  }

  wake(): void {
    this.isWoken = true;
  }

  /** For news, which needs no verdict. */
  onNews<Data>(signal: Signal<Data>, handle?: (data: Data) => void): void {
    onSignal(signal, (data) => {
      handle?.(data);
      this.wake();
    });
  }

  /** `objection` says why a request that is understood is refused all the same. */
  onRequest<Data>(
    signal: Signal<Data>,
    accept: (data: Data) => void,
    objection?: (data: Data) => Explained | undefined,
  ): void {
    const { record } = this;
    onAnyData(signal, (data, fault, id) => {
      if (record.requests.some((verdict) => verdict.id === id)) return;
      const why: Explained | undefined = fault ? { reason: 'InvalidSpec', message: fault } : objection?.(data);
      if (id) addVerdict(record, { id, signal: signal.name, state: why ? 'refused' : 'received', why, at: Date.now() });
      if (why && !id) ignoreSignal(signal.name, why.message);
      if (!fault) this.events.asked(signal.name, data, why);
      if (!why) {
        record.generation++;
        showIgnoredSignal(undefined);
        if (signal.help) this.#noteRequest(signal.name);
        accept(data);
        this.wake();
      }
      this.#showVerdicts();
    });
  }

  /** Call it just before showing a status that has taken every request so far into account. */
  acknowledge(): void {
    settle(this.#received, 'taken');
    this.events.acknowledge();
  }

  /** Brings the memo, the search attributes, the UI and the owner up to date. */
  show(view: View): void {
    this.#view = view;
    this.events.shown(view.status);
    showStatus(view.status, { ...view.search, namespace: this.record.ref.namespace });
    this.#showDetails();
    this.#showVerdicts();
  }

  showCancelled(): void {
    this.#isCancelled = true;
    this.#showDetails();
  }

  /** The run does not end before this has sent its latest status. */
  publisher<Status>(send: (status: Status, sequence: number) => Promise<unknown>): StatusPublisher<Status> {
    const publisher = new StatusPublisher(send);
    this.#publishers.push(publisher);
    return publisher;
  }

  get isRunOver(): boolean {
    return isLongRun() || wasReset();
  }

  async rest(milliseconds?: number, orUntil = (): boolean => false): Promise<void> {
    const isOver = (): boolean => this.isWoken || wasReset() || orUntil();
    if (!isOver())
      await (milliseconds === undefined ? condition(isOver) : condition(isOver, Math.max(Math.ceil(milliseconds), 1)));
    this.isWoken = false;
  }

  /** For a round that has waited, before it acts on what it knew. */
  async endIfReset(): Promise<void> {
    if (wasReset()) await this.continueAsNew();
  }

  async flush(): Promise<void> {
    await condition(() => this.#publishers.every(({ idle }) => idle));
  }

  async end(): Promise<void> {
    this.events.ended();
    await this.flush();
  }

  async continueAsNew(): Promise<never> {
    await this.flush();
    if (!wasReset()) return continueWith(this.record);
    settle(this.#received, 'failed', UNDONE_BY_RESET);
    return continueWith(this.#afterReset());
  }

  get #received(): Verdict[] {
    return this.record.requests.filter(({ state }) => state === 'received');
  }

  #noteRequest(name: string): void {
    const { sender } = runState();
    const from = sender ? ` from ${escapeMarkdown(identityOf(sender))}` : '';
    this.#lastRequest = `The last signal that it took was \`${name}\`${from}, at ${utcOf(Date.now())}.`;
    this.#showDetails();
  }

  #showDetails(): void {
    const { details, ifEnded = '', gone } = this.#view ?? {};
    const ifTerminated = details && !gone && `${IF_TERMINATED} ${ifEnded}`;
    const page = this.#isCancelled ? `**Cancelled.** ${ifEnded}` : paragraphs(details, this.#lastRequest, ifTerminated);
    showDetails(page);
  }

  #showVerdicts(): void {
    const { ref, owner, requests } = this.record;
    if (requests.length > 0) keepInMemo(REQUESTS_MEMO, requests);
    // What a reset run knows is out of date, and the next run reports at once.
    if (!owner || !this.#view || wasReset()) return;
    this.#reports.publish({ ref, status: this.#view.status, requests, gone: this.#view.gone ?? false });
  }
}
