import { z } from 'zod';

// The schemas in this folder hold shape only, with no transforms or refinements, so that CRDs can be made from them.
// They take whatever CAPPX's CRDs take and could have used. What Slipway refuses beyond that is in the folder above.

export const text = (description: string): z.ZodOptional<z.ZodString> => z.string().optional().describe(description);

export const flag = (description: string): z.ZodOptional<z.ZodBoolean> => z.boolean().optional().describe(description);

export const texts = (description: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z.array(z.string()).optional().describe(description);

export const count = (description: string, max?: number): z.ZodOptional<z.ZodInt> =>
  (max === undefined ? z.int() : z.int().max(max)).min(0).optional().describe(description);

/** The id of a storage, host or the like. It ends up in URLs and property strings. Empty means unset. */
export const proxmoxName = z
  .string()
  .regex(/^([A-Za-z0-9_][A-Za-z0-9_.-]*)?$/, 'is no name in Proxmox. Use letters, digits, "-", "_" and ".".');
