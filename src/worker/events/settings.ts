import { z } from 'zod';
import { parseEnv } from '../process/settings.ts';

const daysError = 'must be a whole number of days, from 1 to 3650';

const schema = z.object({
  SLIPWAY_EVENT_DAYS: z.coerce.number(daysError).int(daysError).min(1, daysError).max(3650, daysError).optional(),
  SLIPWAY_WEBHOOK_URL: z
    .url({ protocol: /^https?$/, error: 'must be a URL that begins with https:// or http://' })
    .optional(),
});

export interface EventSettings {
  days?: number;
  webhook?: URL;
}

export function eventSettings(env: NodeJS.ProcessEnv): EventSettings {
  const { SLIPWAY_EVENT_DAYS: days, SLIPWAY_WEBHOOK_URL: url } = parseEnv(schema, env);
  return { days, webhook: url === undefined ? undefined : new URL(url) };
}
