import { defineSearchAttributeKey, type SearchAttributePair } from '@temporalio/common';
import { z } from 'zod';
import { text } from './schema.ts';

// What workflows keep in their memos and search attributes, where it can be read with no worker.
/** That of the workflows' records and histories. src/migrations brings those of any other up to it. */
export const RECORD_VERSION = 2;

/** Every run has this in its memo. */
export const VERSION_MEMO = { version: RECORD_VERSION };

/** A run that an upgrade has started names the run that it goes on from under this key. */
export const UPGRADED_MEMO = 'upgradedFrom';

/** Search attributes, all of type Keyword. Workers register them; SQL visibility allows ten in a namespace. */
export const SEARCH_ATTRIBUTES = {
  phase: 'SlipwayPhase',
  reason: 'SlipwayReason',
  cluster: 'SlipwayCluster',
  host: 'SlipwayHost',
  namespace: 'SlipwayNamespace',
  pool: 'SlipwayPool',
} as const;

export type SearchValues = Partial<Record<keyof typeof SEARCH_ATTRIBUTES, string | null>>;

/** Long-lived workflows keep a summary in their memo under this key, so that listing them needs no worker. */
export const STATUS_MEMO = 'status';

/** Under this key, any workflow says why the last signal that it was sent did nothing. */
export const IGNORED_SIGNAL_MEMO = 'ignoredSignal';

/** A workflow that has continued as new keeps the start of its first run under this key. */
export const CREATED_MEMO = 'createdAt';

/** Under this key a pool says whether it heals, and so needs a service that stays. */
export const HEALS_MEMO = 'heals';

/** Under this key a KubernetesCluster says how its backups are doing. */
export const BACKUPS_MEMO = 'backups';
export const backupHealthSchema = z.object({ everySeconds: z.number(), isFailing: z.boolean() });

/** Under this key a machine, a pool or a Kubernetes cluster says which set or file it was last applied from. */
export const ORIGIN_MEMO = 'origin';

export const originSchema = z.strictObject({
  /** Absolute, with links followed. A set has none, and neither has text. */
  path: text.optional(),
  set: text.optional(),
  /** In a set, the file's name without its folder. */
  file: z.string().optional(),
  /** The last set that it has left. */
  formerSet: text.optional(),
  /** The one that `-n` gave. The same file or set makes other objects in another. */
  namespace: text,
});
export type Origin = z.infer<typeof originSchema>;

export function searchAttributesOf(values: SearchValues): SearchAttributePair[] {
  return Object.entries(values).flatMap(([name, value]) =>
    value ? [{ key: defineSearchAttributeKey(SEARCH_ATTRIBUTES[name as keyof SearchValues], 'KEYWORD'), value }] : [],
  );
}
