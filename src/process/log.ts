import { destination, pino, stdSerializers, stdTimeFunctions, type Logger } from 'pino';
import { logLevelOf } from '../temporal-connection/settings.ts';

/** One JSON object a line, on stderr. The level is `--log-level`, else `SLIPWAY_LOG_LEVEL`, else `info`. */
export function createLog(env: NodeJS.ProcessEnv, flagged?: string): Logger {
  return pino(
    {
      level: logLevelOf(flagged, env),
      base: undefined,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      serializers: { err: stdSerializers.err, error: stdSerializers.err },
    },
    destination({ fd: 2, sync: true }),
  );
}
