// The worker's end of events: it writes them down, hands the webhook its share, and removes the old ones.
import type { Client } from '@temporalio/client';
import type { InjectedSinks } from '@temporalio/worker';
import type { Logger } from 'pino';
import type { SlipwayEvent } from '../../core/events/event.ts';
import { NOTIFY_SIGNAL, webhookOf } from '../../core/events/webhook.ts';
import { signalWithStart } from '../../temporal/workflows.ts';
import type { EventSinks } from '../../workflows/events/record.ts';
import { searchMarkOf, type EventLog } from '../home/event-log.ts';
import { pause } from '../process/signals.ts';
import { Interventions } from './interventions.ts';
import type { EventSettings } from './settings.ts';

const DEFAULT_DAYS = 90;
const LOOK_EVERY_MS = 3_000;
const PRUNE_EVERY_MS = 60_000;
const LARGEST_BATCH = 200;

interface RecorderOptions extends EventSettings {
  events: EventLog;
  temporal: Client;
  source: string;
  log: Logger;
}

export class EventRecorder {
  readonly #options: RecorderOptions;
  readonly #interventions: Interventions;
  readonly #write = inBatches((batch) => this.#append(batch));
  readonly #notify = inBatches((batch) => this.#signalWebhook(batch));

  constructor(options: RecorderOptions) {
    this.#options = options;
    this.#interventions = new Interventions(options.temporal, options.source);
  }

  /** The workflow task is completed only once these have returned. */
  readonly sinks: InjectedSinks<EventSinks> = {
    events: {
      record: { fn: (_, event) => this.#record(event) },
      wasReset: { fn: async (run) => this.#record(await this.#interventions.resetOf(run)) },
    },
  };

  /** Looks for terminations and cancellations, and prunes. Returns a function that stops. */
  keepUp(): () => void {
    const stopping = new AbortController();
    void this.#keepUp(stopping.signal);
    return () => stopping.abort();
  }

  async #keepUp(signal: AbortSignal): Promise<void> {
    const { events, source, log } = this.#options;
    const mark = searchMarkOf(source);
    let [searchedAt, prunedAt] = [this.#inFolder(() => events.recall(mark)) ?? Date.now(), 0];
    do {
      const now = Date.now();
      try {
        const found = await this.#interventions.endedSince(searchedAt);
        await Promise.all(found.map((event) => this.#record(event)));
        searchedAt = now;
      } catch (err) {
        log.debug({ err }, 'Temporal did not say which workflows were ended');
      }
      if (signal.aborted || now < prunedAt + PRUNE_EVERY_MS) continue;
      this.#inFolder(() => events.remember(mark, searchedAt));
      this.#inFolder(() => events.prune(this.#days()));
      prunedAt = now;
    } while (await pause(LOOK_EVERY_MS, signal));
  }

  /** The setting is remembered, or one start without it would remove what was meant to stay. */
  #days(): number {
    const { events, days } = this.#options;
    const remembered = events.recall('days');
    if (days && days !== remembered) events.remember('days', days);
    return days ?? remembered ?? DEFAULT_DAYS;
  }

  #inFolder<Result>(work: () => Result): Result | undefined {
    try {
      return work();
    } catch (err) {
      return void this.#options.log.debug({ err }, 'The folder of events cannot be used');
    }
  }

  async #record(event: SlipwayEvent | undefined): Promise<void> {
    if (event)
      await Promise.all([this.#write(event), event.needsPerson && this.#options.webhook && this.#notify(event)]);
  }

  /** A full disk must not stop healing, so the events then go to the log. */
  async #append(batch: SlipwayEvent[]): Promise<void> {
    const { events, log } = this.#options;
    await events.append(batch).catch(({ code }: NodeJS.ErrnoException) => {
      for (const event of batch) log.warn({ event }, `${events.folder} cannot be written (${code})`);
    });
  }

  #signalWebhook(batch: SlipwayEvent[]): Promise<void> {
    const { temporal, source } = this.#options;
    return signalWithStart(temporal, source, webhookOf(source), NOTIFY_SIGNAL.name, batch);
  }
}

/** The events that come while one batch is under way make the next. */
function inBatches(send: (batch: SlipwayEvent[]) => Promise<void>): (event: SlipwayEvent) => Promise<void> {
  let open: SlipwayEvent[] | undefined;
  let last: Promise<void> = Promise.resolve();
  return (event) => {
    if (!open || open.length === LARGEST_BATCH) {
      const batch = (open = [] as SlipwayEvent[]);
      const begin = (): Promise<void> => {
        if (open === batch) open = undefined;
        return send(batch);
      };
      last = last.then(begin, begin);
    }
    open.push(event);
    return last;
  };
}
