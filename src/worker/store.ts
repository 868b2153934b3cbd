import { existsSync } from 'node:fs';
import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import type { StoreActivities } from '../model/home.ts';
import { slipwayHome } from '../process/home.ts';
import { FileSecrets } from '../secret-stores/file-secrets.ts';
import { keepOnRecord } from '../secret-stores/home-records.ts';
import { namesOf, tokenFileOf, workerIdentity } from '../secret-stores/store-identity.ts';

/** Lets clients find out which folder of Secrets this worker reads, also once it has stopped. */
export async function announceStore(
  temporal: Client,
  env: NodeJS.ProcessEnv,
  log: Logger,
): Promise<{ identity: string; activities: StoreActivities }> {
  const { folder } = new FileSecrets(slipwayHome(env));
  const names = namesOf(folder);
  // The last name tells a folder from an earlier one at the same path.
  await keepOnRecord(temporal, 'store', names, names.slice(-1)).catch((err: unknown) =>
    log.warn({ err }, 'Temporal did not record which Secrets this worker reads; the next apply will'),
  );
  return {
    identity: workerIdentity(folder),
    activities: {
      lookInStore: (token) =>
        Promise.resolve({ found: existsSync(tokenFileOf(folder, token)), names: namesOf(folder) }),
    },
  };
}
