import type { Client } from '@temporalio/client';
import type { AppliedSecrets } from '../model/grants.ts';
import type { SchedulerSettings } from '../model/scheduling.ts';

/** What the activities of one source need from the worker. */
export interface ActivityDependencies {
  source: string;
  secrets: AppliedSecrets;
  temporal: Client;
  /** From the worker's plugin config; a manifest's settings override them. */
  schedulerSettings: SchedulerSettings;
  /** The most bytes that an uploaded image may unpack to. */
  imageLimit: number;
}
