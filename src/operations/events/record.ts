// The events of what an operation does by itself. What it asks of a workflow, that workflow records.
import { randomUUID } from 'node:crypto';
import { eventOf, type News, type Subject } from '../../core/events/event.ts';
import { FILE_SOURCE } from '../../core/ids.ts';
import { EventLog } from '../../worker/home/event-log.ts';
import type { Session } from '../session.ts';

/** What has happened is not undone or hidden if it cannot be written down. */
export async function recordEvents({ home, asker }: Session, subjects: Subject[], news: News): Promise<void> {
  const log = new EventLog(home);
  const origin = (): Parameters<typeof eventOf>[0] => ({ id: randomUUID(), at: Date.now(), source: FILE_SOURCE });
  await log
    .append(subjects.map((subject) => eventOf(origin(), subject, news, asker)))
    .catch(({ code }: NodeJS.ErrnoException) => process.emitWarning(`${log.folder} cannot be written (${code}).`));
}

export const named = (kind: Subject['kind'], { namespace, name }: { namespace?: string; name: string }): Subject => ({
  kind,
  namespace,
  name,
});
