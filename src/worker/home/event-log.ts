// `$SLIPWAY_HOME/events`: lines of JSON, in files that are named after their day. Any number of processes append to them.
import { createHash } from 'node:crypto';
import { closeSync, openSync, readdirSync, readFileSync, readSync, rmSync, statSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { eventSchema, type SlipwayEvent } from '../../core/events/event.ts';
import { groupBy } from '../../core/maps.ts';
import { parseJson } from '../../core/schema.ts';
import { makePrivateFolder, PRIVATE_FILE, replaceFile, unlessMissing } from './folder.ts';

export const DAY_MS = 86_400_000;
const FILE_NAME = /^\d{4}-\d\d-\d\d\.\w+\.\d+\.jsonl$/;
/** A day has several files, so that its oldest events can go when the folder is full. */
const FILE_BYTES = 4 * 2 ** 20;
const FOLDER_BYTES = 256 * 2 ** 20;

/** Appends from two computers to one file on NFS can overwrite each other. */
const COMPUTER = createHash('sha256').update(hostname()).digest('hex').slice(0, 8);

const dayOf = (timeOrName: string): string => timeOrName.slice(0, 10);

/** The workers of a source remember under this name until when they have searched Temporal for terminations. */
export const searchMarkOf = (source: string): string => `searched-${source}`;

export interface EventQuery {
  /** In the form of an event's `time`. */
  since?: string;
  matches: (event: SlipwayEvent) => boolean;
  /** Text that the line of each match has. Other lines are not parsed. */
  mentions?: string;
}

export class EventLog {
  readonly folder: string;

  constructor(home: string) {
    this.folder = join(home, 'events');
  }

  /** They are on the disk when it returns. */
  async append(events: SlipwayEvent[]): Promise<void> {
    for (const [day, some] of groupBy(events, ({ time }) => dayOf(time))) {
      makePrivateFolder(this.folder);
      // It begins with a line break, in case a crash has left half a line.
      const lines = `\n${some.map((event) => JSON.stringify(event)).join('\n')}\n`;
      await appendFile(join(this.folder, this.#fileFor(day)), lines, PRIVATE_FILE);
    }
  }

  /** The latest `limit` of the matches, oldest first. */
  read(query: EventQuery, limit = Infinity): SlipwayEvent[] {
    const found = new Map<string, SlipwayEvent>();
    for (const [day, files] of [...groupBy(this.#files(), dayOf)].reverse()) {
      if (found.size >= limit || day < dayOf(query.since ?? '')) break;
      for (const file of files)
        for (const event of this.#readFrom(file, 0, query).events) if (!found.has(event.id)) found.set(event.id, event);
    }
    return inOrder([...found.values()].sort(byTime).slice(-limit));
  }

  /** Each call of the result gives the matches that were written since the last. */
  follow(query: EventQuery): () => SlipwayEvent[] {
    const offsets = new Map(this.#files().map((file) => [file, this.#sizeOf(file)]));
    return () =>
      inOrder(
        this.#files().flatMap((file) => {
          const { events, end } = this.#readFrom(file, offsets.get(file) ?? 0, query);
          offsets.set(file, end);
          return events;
        }),
      );
  }

  /** Removes the days before the last `days`, and then the oldest files until the rest fit. */
  prune(days: number, room = FOLDER_BYTES): void {
    const firstDay = dayOf(new Date(Date.now() - days * DAY_MS).toISOString());
    for (const file of this.#files().reverse()) {
      room -= this.#sizeOf(file);
      if (room < 0 || dayOf(file) < firstDay) rmSync(join(this.folder, file), { force: true });
    }
  }

  /** A number that workers keep beside the events. */
  recall(name: string): number | undefined {
    return Number(unlessMissing(() => readFileSync(join(this.folder, name), 'utf8'))) || undefined;
  }

  remember(name: string, value: number): void {
    makePrivateFolder(this.folder);
    replaceFile(join(this.folder, name), `${value}\n`);
  }

  #files(): string[] {
    return (unlessMissing(() => readdirSync(this.folder)) ?? []).filter((name) => FILE_NAME.test(name)).sort();
  }

  #sizeOf(file: string): number {
    return statSync(join(this.folder, file), { throwIfNoEntry: false })?.size ?? 0;
  }

  #fileFor(day: string): string {
    const numbered = (number: number): string => `${day}.${COMPUTER}.${String(number).padStart(5, '0')}.jsonl`;
    const last = this.#files().findLast((file) => file.startsWith(`${day}.${COMPUTER}.`)) ?? numbered(0);
    return this.#sizeOf(last) < FILE_BYTES ? last : numbered(Number(last.split('.')[2]) + 1);
  }

  /** `end` is that of the last whole line. */
  #readFrom(file: string, start: number, query: EventQuery): { events: SlipwayEvent[]; end: number } {
    const { since = '', matches, mentions = '' } = query;
    const bytes = Buffer.allocUnsafe(Math.max(this.#sizeOf(file) - start, 0));
    const descriptor = bytes.length > 0 ? unlessMissing(() => openSync(join(this.folder, file), 'r')) : undefined;
    if (descriptor === undefined) return { events: [], end: start };
    const length = bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, start)).lastIndexOf('\n') + 1;
    closeSync(descriptor);
    const events: SlipwayEvent[] = [];
    for (const line of bytes.toString('utf8', 0, length).split('\n')) {
      const event = line && line.includes(mentions) ? (parseJson(line) as SlipwayEvent | undefined) : undefined;
      if (event?.time && event.time >= since && matches(event)) events.push(event);
    }
    return { events, end: start + length };
  }
}

const byTime = (a: SlipwayEvent, b: SlipwayEvent): number => (a.time < b.time ? -1 : a.time > b.time ? 1 : 0);

/** Only the events that are given out are checked, which saves most of the time of a search. */
const inOrder = (events: SlipwayEvent[]): SlipwayEvent[] =>
  events.flatMap((event) => eventSchema.safeParse(event).data ?? []).sort(byTime);
