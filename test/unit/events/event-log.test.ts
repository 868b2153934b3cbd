import { appendFileSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { eventOf } from '../../../src/core/events/event.ts';
import { Slipway } from '../../../src/index.ts';
import { DAY_MS, EventLog } from '../../../src/worker/home/event-log.ts';

const ALL = { matches: () => true };
const ids = (events) => events.map(({ id }) => id);

const event = (id: string, daysAgo = 0, subject = {}, message = '') =>
  eventOf(
    { id, at: Date.now() - daysAgo * DAY_MS, source: 'file' },
    { kind: 'machine', namespace: 'default', name: id, ...subject },
    { event: 'Built', message },
  );

function newLog() {
  const home = mkdtempSync(join(tmpdir(), 'slipway-events-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  return Object.assign(new EventLog(home), { slipway: new Slipway({ env: { SLIPWAY_HOME: home } }) });
}

test('an event that was written twice is read once, and half a line costs no other', async () => {
  const log = newLog();
  await log.append([event('a'), event('b')]);
  const readNew = log.follow(ALL);
  appendFileSync(join(log.folder, readdirSync(log.folder).at(-1)), '{"id":"torn","ti');
  expect(readNew()).toEqual([]);
  await log.append([event('b'), event('c')]);
  expect(ids(log.read(ALL))).toEqual(['a', 'b', 'c']);
  expect(ids(readNew())).toEqual(['b', 'c']);
});

test('events go after their days, and the oldest go sooner from a full folder, even those of today', async () => {
  const log = newLog();
  await log.append([event('old', 92), event('recent', 89)]);
  log.prune(90);
  expect(ids(log.read(ALL))).toEqual(['recent']);

  for (let batch = 0; batch < 12; batch++)
    await log.append(Array.from({ length: 1000 }, (_, index) => event(`${batch}-${index}`, 0, {}, 'x'.repeat(900))));
  log.prune(90, 6e6);
  const bytes = readdirSync(log.folder).reduce((sum, file) => sum + statSync(join(log.folder, file)).size, 0);
  expect(bytes).toBeLessThan(6e6);
  expect(ids(log.read(ALL, 1))).toEqual(['11-999']);
});

test.each([
  { name: 'a namespace, with what is in none', options: {}, want: ['old', 'web-1', 'web', 'pve1'] },
  { name: 'every namespace', options: { allNamespaces: true }, want: ['old', 'web-1', 'web', 'pve1', 'other'] },
  { name: 'a period', options: { sinceMs: 7 * DAY_MS }, want: ['web-1', 'web', 'pve1'] },
  { name: 'a pool with its members', options: { name: 'pool/web' }, want: ['web-1', 'web'] },
  { name: 'a host with its machines', options: { name: 'pve1' }, want: ['web-1', 'pve1'] },
  { name: 'no pool as a machine', options: { name: 'machine/web' }, want: [] },
])('`events` selects $name', async ({ options, want }) => {
  const log = newLog();
  await log.append([
    ...[event('old', 8), event('web-1', 3, { pool: 'web', host: 'pve1' }), event('web', 2, { kind: 'pool' })],
    ...[event('pve1', 1, { kind: 'host', namespace: undefined }), event('other', 0, { namespace: 'prod' })],
  ]);
  expect(ids(await log.slipway.events(options))).toEqual(want);
});

test('`events` says when it leaves the older ones out', async () => {
  const [log, notes] = [newLog(), []];
  await log.append([event('first', 1), ...Array.from({ length: 1000 }, (_, index) => event(`m${index}`))]);
  expect(ids(await log.slipway.events({ onNote: (note) => notes.push(note) }))).not.toContain('first');
  expect(notes).toMatchObject([{ message: expect.stringContaining('--since') }]);
  expect(await log.slipway.events({ sinceMs: 2 * DAY_MS })).toHaveLength(1001);
  await expect(log.slipway.events({ name: 'vm/web' })).rejects.toThrow('KIND is one of machine, pool');
});
