// Gathers the events that need a person into messages, and sends each until the webhook takes it. It never has the URL.
import { condition, proxyActivities } from '@temporalio/workflow';
import type { SlipwayEvent } from '../../core/events/event.ts';
import { hostOf, isOfDeadHost, NOTIFY_SIGNAL, type Notice, type WebhookActivities } from '../../core/events/webhook.ts';
import { nothing } from '../../core/schema.ts';
import { onSignal, refuseOtherSignals } from '../entity/messages.ts';
import { checkStart, continueWith, isLongRun, unlessShared, wasReset } from '../entity/run.ts';
import { showDetails } from '../entity/visibility.ts';
import { explain } from '../failures.ts';
import { WEBHOOK, WEBHOOK_POST } from '../retries.ts';
import { recordEvent } from './record.ts';

const { postToWebhook } = proxyActivities<WebhookActivities>({ ...WEBHOOK_POST, summary: 'Post a message' });

const MOST_EVENTS = 300;
const IDS_KEPT = 2_000;

interface Outbox {
  waiting: Notice;
  /** The ids of the latest events, since a workflow task that is run again sends its events again. */
  known: string[];
  /** The dead hosts of the last message that had any. A machine that notices late makes no second one. */
  told?: { hosts: string[]; until: number };
  failingSince?: number;
}

export async function webhook(carried?: Outbox): Promise<void> {
  checkStart(carried, nothing, () => unlessShared('webhook'));
  const outbox = carried ?? { waiting: { events: [], omitted: 0 }, known: [] };
  onSignal(NOTIFY_SIGNAL, (events) => receive(outbox, events));
  refuseOtherSignals();
  showDetails('Sends `SLIPWAY_WEBHOOK_URL` the events that need a person, and ends when there are none.');

  const hasNews = (): boolean => outbox.waiting.events.length > 0;
  while (await condition(hasNews, WEBHOOK.linger, { summary: 'Wait for events' })) {
    if (isLongRun()) await continueWith(outbox);
    await gather(outbox);
    // It would repeat old news.
    if (wasReset()) return;
    await deliver(outbox);
  }
}

function receive(outbox: Outbox, events: SlipwayEvent[]): void {
  const known = new Set(outbox.known);
  const told = outbox.told && Date.now() < outbox.told.until ? outbox.told.hosts : [];
  const isTold = (event: SlipwayEvent): boolean => isOfDeadHost(event) && told.includes(hostOf(event));
  const fresh = events.filter((event) => !isTold(event) && !known.has(event.id) && known.add(event.id));
  outbox.known = [...known].slice(-IDS_KEPT);
  outbox.waiting = joined(outbox.waiting, { events: fresh, omitted: 0 });
}

function joined(first: Notice, second: Notice): Notice {
  const events = [...first.events, ...second.events];
  const omitted = first.omitted + second.omitted + Math.max(events.length - MOST_EVENTS, 0);
  return { events: events.slice(0, MOST_EVENTS), omitted };
}

/** One cause has many events. Those of a dead host may come from two rounds of the observer, and get time of their own. */
async function gather(outbox: Outbox): Promise<void> {
  await untilQuiet(outbox, WEBHOOK.quiet);
  if (outbox.waiting.events.some(isOfDeadHost)) await untilQuiet(outbox, WEBHOOK.quietAfterHost);
}

async function untilQuiet(outbox: Outbox, quiet: number): Promise<void> {
  for (const end = Date.now() + WEBHOOK.gatherAtMost; Date.now() < end;) {
    const { waiting } = outbox;
    if (!(await condition(() => outbox.waiting !== waiting, quiet, { summary: 'Let events gather' }))) return;
  }
}

async function deliver(outbox: Outbox): Promise<void> {
  const [notice, began] = [outbox.waiting, Date.now()];
  outbox.waiting = { events: [], omitted: 0 };
  const hosts = [...new Set(notice.events.filter(isOfDeadHost).map(hostOf))];
  if (hosts.length > 0) outbox.told = { hosts, until: began + WEBHOOK.linger };
  try {
    await postToWebhook(notice);
    outbox.failingSince = undefined;
  } catch (error) {
    const { message } = explain(error);
    const subject = { kind: 'webhook', name: 'SLIPWAY_WEBHOOK_URL' } as const;
    if (!outbox.failingSince) recordEvent(subject, { event: 'Failed', message: `${message} It is tried again.` });
    outbox.failingSince ??= began;
    if (Date.now() < outbox.failingSince + WEBHOOK.giveUpAfter)
      return void (outbox.waiting = joined(notice, outbox.waiting));
    const lost = notice.events.length + notice.omitted;
    recordEvent(subject, { event: 'GaveUp', message: `${message} Events that were not delivered: ${lost}.` });
    outbox.failingSince = undefined;
  }
}
