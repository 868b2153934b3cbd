import { readFileSync } from 'node:fs';
import type { Logger } from 'pino';
import { formatProblem, parsePluginConfig } from '../manifests/index.ts';
import type { SchedulerSettings } from '../model/scheduling.ts';
import { SettingsError } from '../process/errors.ts';

/** The worker's defaults, from CAPPX's plugin config. */
export function readSchedulerSettings(path: string, log: Logger): SchedulerSettings {
  const { value, problems, notes } = parsePluginConfig(readBytes(path), path);
  if (!value || problems.length > 0) throw new SettingsError(problems.map(formatProblem).join('\n'));
  for (const note of notes) log.warn(formatProblem(note));
  return value;
}

function readBytes(path: string): Uint8Array {
  try {
    return readFileSync(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new SettingsError(`--scheduler-plugin-config: ${path} cannot be read (${code}).`);
  }
}
