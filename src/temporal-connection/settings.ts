import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { parseEnv } from '../process/env.ts';
import { SettingsError } from '../process/errors.ts';
import type { TemporalService } from './service.ts';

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

/** The Temporal service that the `TEMPORAL_*` variables name. They mean what they do to the `temporal` program. */
export function remoteService(env: NodeJS.ProcessEnv): TemporalService {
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

function tlsOf(settings: z.infer<typeof remoteSchema>): TemporalService['tls'] {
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
