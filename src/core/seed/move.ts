import { z } from 'zod';
import { claimSchema } from '../machine/claim.ts';
import { machineSpecSchema } from '../machine/spec.ts';
import { text } from '../schema.ts';

/** A VM that is to leave its host, and the drive in which it has a seed that is only there. */
export const seedMoveSchema = z.strictObject({ spec: machineSpecSchema, claim: claimSchema, drive: text });
export type SeedMove = z.infer<typeof seedMoveSchema>;

/** The seed is made again on the new host, or the guest has no more use for it. */
export type SeedFate = 'remake' | 'drop';
