// How full the hosts of a site are, for the Temporal UI. No decision rests on it.
import { z } from 'zod';
import { number, text } from './schema.ts';
import { signal, type SharedWorkflow } from './signals.ts';

const share = z.strictObject({ taken: number, of: number });
export type Share = z.infer<typeof share>;

const hostLoad = z.strictObject({
  name: text,
  /** Such as `offline` or `cordoned`. */
  states: z.array(text),
  /** What its guests have been given, as the scheduler counts it. */
  memoryBytes: share,
  cpus: share,
  /** What is in use on the fullest of its storages for disks. */
  diskBytes: share.optional(),
});
export type HostLoad = z.infer<typeof hostLoad>;

const hostLoadsSchema = z.strictObject({ cluster: text, readAt: number, hosts: z.array(hostLoad) });
export type HostLoads = z.infer<typeof hostLoadsSchema>;

export const LOADS_SIGNAL = signal('loads', hostLoadsSchema);

/** They are sent when a promise or a state changes, and otherwise this often. */
export const LOADS_EVERY_MS = 5 * 60_000;

export const hostsPageOf = (source: string, site: string, cluster: string): SharedWorkflow => ({
  type: 'hosts',
  id: `hosts/${source}/${site}`,
  summary: `How full the hosts of cluster ${cluster} are`,
});

export const fractionOf = ({ taken, of }: Share = { taken: 0, of: 0 }): number => (of > 0 ? taken / of : 0);
