import { z } from 'zod';
import { parseSize } from '../model/sizes.ts';
import { parseEnv } from '../process/env.ts';

const schema = z.object({
  SLIPWAY_IMAGE_LIMIT: z
    .string()
    .regex(/^\d{1,4}[MGT]$/, 'must be a size with its unit, such as 64G')
    .default('32G'),
});

/** So that a small archive cannot fill the disks of the worker and the host. */
export const readImageLimit = (env: NodeJS.ProcessEnv): number =>
  parseSize(parseEnv(schema, env).SLIPWAY_IMAGE_LIMIT)?.bytes ?? 0;
