import { z } from 'zod';
import { parseEnv } from '../process/env.ts';

const portError = 'must be a port from 1 to 65535, or 0 for any free one';
const port = z.coerce.number(portError).int(portError).min(0, portError).max(65535, portError);
const minutesError = 'must be a number of minutes, or 0 to stay';

const embeddedSchema = z.object({
  SLIPWAY_IDLE_MINUTES: z.coerce.number(minutesError).min(0, minutesError).default(10),
  SLIPWAY_PORT: port.default(7233),
  SLIPWAY_UI_PORT: port.optional(),
});

export interface EmbeddedSettings {
  /** Zero: it never leaves. */
  idleMs: number;
  /** Each is used if it is free. Zero: any free one. */
  ports: { grpc: number; ui: number };
}

export function embeddedSettings(env: NodeJS.ProcessEnv): EmbeddedSettings {
  const settings = parseEnv(embeddedSchema, env);
  const grpc = settings.SLIPWAY_PORT;
  const ui = settings.SLIPWAY_UI_PORT ?? (grpc === 0 ? 0 : 8233);
  return { idleMs: settings.SLIPWAY_IDLE_MINUTES * 60_000, ports: { grpc, ui } };
}
