import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { SettingsError } from '../process/errors.ts';
import type { TemporalTarget } from './service.ts';

const flag = z.stringbool({ error: 'must be true or false' });
const hostAndPort = /^(\[[\da-f:.]+\]|[\w.-]+)(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?$/i;
const pem = z.string().transform((text) => Buffer.from(text));
const pemFile = z.string().transform((path, context) => {
  try {
    return readFileSync(path);
  } catch (error) {
    context.addIssue(`names ${path}, which cannot be read (${(error as NodeJS.ErrnoException).code})`);
    return z.NEVER;
  }
});

const remoteSchema = z.object({
  TEMPORAL_ADDRESS: z.string().regex(hostAndPort, 'must be HOST:PORT with no scheme, such as temporal.internal:7233'),
  TEMPORAL_NAMESPACE: z.string().default('default'),
  TEMPORAL_API_KEY: z
    .string()
    .trim()
    .regex(/^[!-~]+$/, 'must be one word of ASCII')
    .optional(),
  TEMPORAL_UI_URL: z.url({ protocol: /^https?$/, error: 'must be an http or https URL' }).optional(),
  TEMPORAL_TLS: flag.optional(),
  TEMPORAL_TLS_SERVER_NAME: z.string().optional(),
  TEMPORAL_TLS_SERVER_CA_CERT_PATH: pemFile.optional(),
  TEMPORAL_TLS_SERVER_CA_CERT_DATA: pem.optional(),
  TEMPORAL_TLS_CLIENT_CERT_PATH: pemFile.optional(),
  TEMPORAL_TLS_CLIENT_CERT_DATA: pem.optional(),
  TEMPORAL_TLS_CLIENT_KEY_PATH: pemFile.optional(),
  TEMPORAL_TLS_CLIENT_KEY_DATA: pem.optional(),
  TEMPORAL_TLS_DISABLE_HOST_VERIFICATION: flag
    .refine((disabled) => !disabled, 'is not supported; set TEMPORAL_TLS_SERVER_CA_CERT_PATH and _SERVER_NAME')
    .optional(),
});

const portError = 'must be a port from 1 to 65535, or 0 for any free one';
const port = z.coerce.number(portError).int(portError).min(0, portError).max(65535, portError);
const minutesError = 'must be a number of minutes, or 0 to stay';

const embeddedSchema = z.object({
  SLIPWAY_IDLE_MINUTES: z.coerce.number(minutesError).min(0, minutesError).default(10),
  SLIPWAY_PORT: port.default(7233),
  SLIPWAY_UI_PORT: port.optional(),
});

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** The Temporal service that the `TEMPORAL_*` variables name. They mean what they do to the `temporal` program. */
export function remoteTarget(env: NodeJS.ProcessEnv): TemporalTarget {
  const settings = parseEnv(remoteSchema, env);
  const address = settings.TEMPORAL_ADDRESS;
  return {
    address: /:\d+$/.test(address) ? address : `${address}:7233`,
    namespace: settings.TEMPORAL_NAMESPACE,
    apiKey: settings.TEMPORAL_API_KEY,
    tls: tlsOf(settings),
    ui: settings.TEMPORAL_UI_URL?.replace(/\/+$/, ''),
    embedded: false,
  };
}

function tlsOf(settings: z.infer<typeof remoteSchema>): TemporalTarget['tls'] {
  const crt = settings.TEMPORAL_TLS_CLIENT_CERT_DATA ?? settings.TEMPORAL_TLS_CLIENT_CERT_PATH;
  const key = settings.TEMPORAL_TLS_CLIENT_KEY_DATA ?? settings.TEMPORAL_TLS_CLIENT_KEY_PATH;
  if (Boolean(crt) !== Boolean(key)) {
    throw new SettingsError('TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH go together: set both.');
  }
  const tls = {
    serverNameOverride: settings.TEMPORAL_TLS_SERVER_NAME,
    serverRootCACertificate: settings.TEMPORAL_TLS_SERVER_CA_CERT_DATA ?? settings.TEMPORAL_TLS_SERVER_CA_CERT_PATH,
    clientCertPair: crt && key ? { crt, key } : undefined,
  };
  const implied = Boolean(settings.TEMPORAL_API_KEY) || Object.values(tls).some(Boolean);
  return (settings.TEMPORAL_TLS ?? implied) ? tls : false;
}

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

export function logLevelOf(flagged: string | undefined, env: NodeJS.ProcessEnv): LogLevel {
  const wanted = flagged ?? (env.SLIPWAY_LOG_LEVEL || 'info');
  const level = LOG_LEVELS.find((known) => known === wanted);
  if (level) return level;
  throw new SettingsError(`${flagged ? '--log-level' : 'SLIPWAY_LOG_LEVEL'} must be one of ${LOG_LEVELS.join(', ')}.`);
}

/** An empty variable counts as unset. No message quotes a value, since some are secret. */
function parseEnv<T>(schema: z.ZodType<T>, env: NodeJS.ProcessEnv): T {
  const result = schema.safeParse(Object.fromEntries(Object.entries(env).filter(([, value]) => value)));
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => `${path.join('.')} ${message}.`);
  throw new SettingsError([...new Set(problems)].join('\n'));
}
