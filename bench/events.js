// `slipway events` in a home with many events.
import assert from 'node:assert/strict';
import { eventOf } from '../dist/core/events/event.js';
import { DAY_MS, EventLog } from '../dist/worker/home/event-log.js';

const LIFE = [
  { event: 'Created', message: 'Slipway manages it from now on.' },
  { event: 'Built', message: 'VM 104 on pve3.' },
  { event: 'Asked', message: 'To delete it.' },
  { event: 'Deleted', message: 'It is gone.' },
];
const DAYS = 89;

/** The searches that are timed. The last two read every file. */
export const EVENT_SEARCHES = [['-A'], ['-A', '--since', '7d'], ['m-1'], ['-n', 'empty']];

/** Writes the lives of pool members, spread over the time that events are kept. */
export async function writeEvents(home, count) {
  const log = new EventLog(home);
  const events = Array.from({ length: count }, (_, index) => {
    const at = Date.now() - DAYS * DAY_MS * (1 - index / count);
    const name = `m-${Math.floor(index / LIFE.length) + 1}`;
    const subject = { kind: 'machine', namespace: 'default', name, pool: 'm', cluster: 'lab', host: 'pve3' };
    const id = `${index.toString(16).padStart(16, '0')}-1`;
    return eventOf({ id, at, source: 'file' }, subject, LIFE[index % LIFE.length], { by: 'alice', via: 'command' });
  });
  await log.append(events);
  assert.equal(log.read({ matches: ({ pool }) => pool === 'm' }).length, count);
}
