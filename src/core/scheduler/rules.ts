// What a manifest and a worker's settings say about where a machine may go.
import { z } from 'zod';
import { flag, number, numbers, text, texts } from '../schema.ts';

const ratio = z.union([number, z.literal(false)]);

/** `false` turns a filter or score off. Unset falls back to the worker's plugin config, then to the default. */
export const schedulerSettingsSchema = z
  .strictObject({
    nodeName: flag,
    nodeRegex: flag,
    nodeResource: flag,
    vmidRange: flag,
    vmidRegex: flag,
    /** vCPUs per thread; default 4. */
    cpuOvercommit: ratio,
    /** Memory promised per memory fitted; default 1. */
    memoryOvercommit: ratio,
    /** The whole sizes of a storage's disks per size of the storage; default 2. */
    diskOvercommit: ratio,
    /** Builds that may copy to one storage at once; default 4. */
    buildsPerStorage: number,
  })
  .partial();
export type SchedulerSettings = z.infer<typeof schedulerSettingsSchema>;

/** Patterns are RE2, unanchored, and known to compile. */
export const schedulingRulesSchema = z
  .strictObject({
    node: text,
    vmID: number,
    storage: text,
    nodeRegex: text,
    /** The hosts of the machine's failure domain or zone. */
    hosts: texts,
    /** For a pool's member whose volumes cannot be reached from `hosts`: those of all the pool's zones. */
    fallbackHosts: texts,
    /** The failure domain that a control plane picked, knowing nothing of the other rules or of room. */
    preferredHost: text,
    vmidRange: z.strictObject({ from: number, to: number }),
    vmidRegex: text,
    /** Machines of one group go to different hosts: by preference, or, if `hard`, only so. */
    spread: z.strictObject({
      group: text,
      hard: flag,
      /** VMIDs that a rollout will remove. The preference ignores them, so that the spread is even once they are gone. */
      retiring: numbers.optional(),
    }),
    /** Its disks take the place of others that were no smaller, so the bound on overcommit does not refuse them. */
    successor: flag,
    settings: schedulerSettingsSchema,
  })
  .partial();
export type SchedulingRules = z.infer<typeof schedulingRulesSchema>;

/** Storages for the image and the seed, by name. Default: the first that fits. */
export const fileStorageSchema = z.strictObject({ import: text, iso: text }).partial();
