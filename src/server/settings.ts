// The flags of `slipway server`. The home keeps the last ones, for `up --install` and for what must reach the server.
import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { urlSchema } from '../client/login.ts';
import type { ServerSettings } from '../worker/home/server.ts';
import { parseListen, SettingsError } from '../worker/process/settings.ts';

export type ServerFlags = Omit<ServerSettings, 'url'> & { url?: string };

/** Its paths are absolute afterwards. */
export function checkFlags({ listen, url, tlsCert, tlsKey }: ServerFlags): ServerFlags {
  parseListen('--listen', listen);
  if (!tlsCert !== !tlsKey) throw new SettingsError('--tls-cert and --tls-key go together. Give both, or neither.');
  const parsed = urlSchema.optional().safeParse(url);
  if (!parsed.success) throw new SettingsError(`--url ${parsed.error.issues[0]?.message}.`);
  return { listen, url: parsed.data, tlsCert: tlsCert && resolve(tlsCert), tlsKey: tlsKey && resolve(tlsKey) };
}

/** Where others find a server that listens on this port. */
export function urlOf({ listen, url }: ServerFlags, port: number): string {
  const { host } = parseListen('--listen', listen);
  const name = !host || ['0.0.0.0', '::'].includes(host) ? hostname() : host;
  return url ?? `https://${isIPv6(name) ? `[${name}]` : name}:${port}`;
}

export function readFlagFile(flag: string, path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw new SettingsError(`${flag}: ${path} cannot be read (${(error as NodeJS.ErrnoException).code}).`);
  }
}
