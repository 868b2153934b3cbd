// What annotations say, once they are read. It is apart from their readers, which are slow to import.
import { z } from 'zod';
import { zonesSchema } from '../../../core/pool/spec.ts';
import { schedulerSettingsSchema, schedulingRulesSchema } from '../../../core/scheduler/rules.ts';
import { flag, number, text } from '../../../core/schema.ts';

export const annotationsSchema = z
  .strictObject({
    ...schedulingRulesSchema.pick({ nodeRegex: true, vmidRange: true, vmidRegex: true }).shape,
    ...schedulerSettingsSchema.pick({
      cpuOvercommit: true,
      memoryOvercommit: true,
      diskOvercommit: true,
      buildsPerStorage: true,
    }).shape,
    spread: z.enum(['soft', 'hard', 'none']),
    spreadGroup: text,
    ejectSeed: flag,
    zones: zonesSchema,
    drainTimeoutSeconds: number,
    update: z.enum(['in-place', 'rolling']),
    healAfterSeconds: number,
    bootSeconds: number,
  })
  .partial();
