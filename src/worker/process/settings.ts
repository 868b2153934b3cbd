import type { z } from 'zod';

/** A flag or environment variable is wrong, and nothing was done. */
export class SettingsError extends Error {}

/** Temporal, or the embedded service, cannot be used. The message says why, and what to do. */
export class ServiceError extends Error {
  /** Whether waiting may cure it. */
  readonly transient: boolean;

  /** Another worker does the work meanwhile. This one counts as ready, or a rolling update would never stop that one. */
  readonly isStandby: boolean;

  constructor(message: string, { transient = false, isStandby = false } = {}) {
    super(message);
    this.transient = transient;
    this.isStandby = isStandby;
  }
}

/** An empty variable counts as unset. No message quotes a value, since some are secret. */
export function parseEnv<T>(schema: z.ZodType<T>, env: NodeJS.ProcessEnv): T {
  const result = schema.safeParse(Object.fromEntries(Object.entries(env).filter(([, value]) => value)));
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => `${path.join('.')} ${message}.`);
  throw new SettingsError([...new Set(problems)].join('\n'));
}

export function parseListen(flag: string, address: string): { host: string | undefined; port: number } {
  const [, ipv6, host, port] = /^(?:\[(.+)\]|([^:]*)):(\d+)$/.exec(address) ?? [];
  if (port !== undefined && Number(port) <= 65535) return { host: ipv6 ?? (host || undefined), port: Number(port) };
  throw new SettingsError(`${flag} must be HOST:PORT, such as 127.0.0.1:9440, or :9440 for every interface.`);
}

/** An error's message, with those of its causes. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const cause = error.cause === undefined ? '' : messageOf(error.cause);
  return error.message.includes(cause) ? error.message : `${error.message}: ${cause}`;
}
