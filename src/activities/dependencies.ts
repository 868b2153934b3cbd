import type { Client } from '@temporalio/client';
import type { SchedulerSettings } from '../model/scheduling.ts';
import type { SecretReader } from '../model/secret.ts';

/** What the activities of one source need from the worker. */
export interface ActivityDependencies {
  source: string;
  secrets: SecretReader;
  temporal: Client;
  /** From the worker's plugin config; a manifest's settings override them. */
  schedulerSettings: SchedulerSettings;
  /** The most bytes that an uploaded image may unpack to. */
  imageLimit: number;
}
