import type { TLSConfig } from '@temporalio/client';
import { joinService, type JoinOptions } from '../embedded-service/join.ts';

/** Where a Temporal service is, and how to be let in. */
export interface TemporalTarget {
  address: string;
  namespace: string;
  tls: TLSConfig | false;
  apiKey?: string;
  /** The root of its web UI, if that is known. */
  ui?: string;
  embedded: boolean;
  /** Lets the embedded service leave again. */
  release?: () => void;
}

/** The service in `TEMPORAL_ADDRESS`, else the embedded one. Undefined if that is down and may not be started. */
export async function findTemporal(options: JoinOptions): Promise<TemporalTarget | undefined> {
  // Loaded late, since zod would add a sixth to the time that `slipway get` takes.
  if (options.env.TEMPORAL_ADDRESS) return (await import('./settings.ts')).remoteTarget(options.env);
  return joinService(options);
}
