import type { TLSConfig } from '@temporalio/client';

/** Where a Temporal service is, and how to be let in. */
export interface TemporalService {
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
