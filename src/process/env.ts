import type { z } from 'zod';
import { SettingsError } from './errors.ts';

/** An empty variable counts as unset. No message quotes a value, since some are secret. */
export function parseEnv<T>(schema: z.ZodType<T>, env: NodeJS.ProcessEnv): T {
  const result = schema.safeParse(Object.fromEntries(Object.entries(env).filter(([, value]) => value)));
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => `${path.join('.')} ${message}.`);
  throw new SettingsError([...new Set(problems)].join('\n'));
}
