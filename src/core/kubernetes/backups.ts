// What is known of a backup, and which ones are kept.
import { z } from 'zod';
import { number, text } from '../schema.ts';
import { minorOf } from './versions.ts';

export const backupSchema = z.object({
  /** The cluster's name and the time, such as `prod-20270104-130501`. */
  name: text.regex(/^[a-z0-9][a-z0-9-]*$/),
  namespace: text,
  cluster: text,
  takenAt: z.iso.datetime(),
  cause: z.enum(['schedule', 'upgrade', 'restore', 'request']),
  /** Of its newest server. */
  version: text,
  /** The fingerprint of the cluster's authority. It tells apart two clusters that have had one name. */
  authority: text,
  /** The highest number among its servers. A restore counts on from there, so that no server meets its namesake's Node. */
  lastServer: number,
  /** The snapshot's. */
  bytes: number,
});
export type Backup = z.infer<typeof backupSchema>;

/** `all` is newest first. Each cause keeps its own, and what a person asked for or another cluster left is never removed. */
export const expiredAmong = (all: Backup[], { cause, authority }: Backup, keep: number): Backup[] =>
  cause === 'request' ? [] : all.filter((one) => one.cause === cause && one.authority === authority).slice(keep);

/** Newer servers read what the minor version before them wrote, and no others do. */
export function whyNotRestorable({ name, version }: Backup, wanted: string): string | undefined {
  if ([0, 1].includes(minorOf(wanted) - minorOf(version))) return undefined;
  return `${name} is of Kubernetes ${version}, which servers of ${wanted} cannot start from. Choose another backup, or delete the cluster and restore it with version ${version}.`;
}
