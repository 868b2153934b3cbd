// What has happened, to what, and who asked for it.
import { z } from 'zod';
import { askerSchema, type Asker } from '../asker.ts';
import { flag, text } from '../schema.ts';

export const EVENT_KINDS = [
  ...(['machine', 'pool', 'kubernetes', 'worker', 'osimage'] as const),
  ...(['host', 'maintenance', 'rebalance', 'volume', 'secret', 'cluster', 'token', 'webhook'] as const),
];

const subjectSchema = z.object({
  kind: z.enum(EVENT_KINDS),
  /** Unset for what is in no namespace, such as a host. */
  namespace: text.optional(),
  name: text,
  /** Where it belongs: its pool, its KubernetesCluster, its ProxmoxCluster and its host. */
  pool: text.optional(),
  kubernetes: text.optional(),
  cluster: text.optional(),
  host: text.optional(),
});
export type Subject = z.infer<typeof subjectSchema>;

const newsSchema = z.object({
  /** A stable word, such as `Built` or `Halted`. */
  event: text,
  reason: text.optional(),
  message: text,
  /** The webhook gets these. */
  needsPerson: flag.optional(),
});
export type News = z.infer<typeof newsSchema>;

export const eventSchema = z.object({
  /** An event that is written twice has the same id both times. */
  id: text,
  time: z.iso.datetime(),
  source: text,
  ...subjectSchema.shape,
  ...newsSchema.shape,
  ...askerSchema.partial().shape,
});
export type SlipwayEvent = z.infer<typeof eventSchema>;

export const HEALING: Asker = { by: 'healing', via: 'api' };

const LONGEST_MESSAGE = 1000;

export function eventOf(
  { id, at, source }: { id: string; at: number; source: string },
  subject: Subject,
  { event, reason, message, needsPerson }: News,
  asker?: Asker,
): SlipwayEvent {
  return {
    ...{ id, time: new Date(at).toISOString(), source, ...subject, event, reason },
    message: message.length > LONGEST_MESSAGE ? `${message.slice(0, LONGEST_MESSAGE)}…` : message,
    needsPerson: needsPerson || undefined,
    ...asker,
  };
}

/** Such as `pool/workers`. */
export const objectOf = ({ kind, name }: Subject): string => `${kind}/${name}`;

/** What is about a pool's member is about the pool too, and about its clusters and its host. */
export function isAbout(event: Subject, { kind, name }: { kind?: string; name: string }): boolean {
  const { pool, kubernetes, cluster, host } = event;
  const names: Record<string, string | undefined> = { pool, kubernetes, cluster, host, [event.kind]: event.name };
  return kind ? names[kind] === name : Object.values(names).includes(name);
}
