import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import type { ActivityDependencies } from '../activities/dependencies.ts';
import { createProvisionActivities } from '../activities/provision.ts';
import type { RunningControllers } from '../controllers/run.ts';
import { FILE_SOURCE } from '../model/ids.ts';
import type { SecretReader } from '../model/secret.ts';
import { FileSecrets } from '../secret-stores/file-secrets.ts';
import { RememberedClusters } from '../secret-stores/remembered-clusters.ts';
import { slipwayHome } from '../process/home.ts';

/** Where a worker's manifests and secrets come from: applied files, or a management cluster. */
export interface Source {
  /** Fails with a transient `ServiceError` while the name cannot be learnt. */
  name(): Promise<string>;
  secrets: SecretReader;
  activities?(dependencies: ActivityDependencies): object;
  watch?(source: string, temporal: Client, log: Logger): RunningControllers;
  close?(): void;
}

export function fileSource(env: NodeJS.ProcessEnv): Source {
  const secrets = new FileSecrets(slipwayHome(env), { required: true });
  return {
    name: () => Promise.resolve(FILE_SOURCE),
    secrets,
    activities: (dependencies) =>
      createProvisionActivities(dependencies, {
        storedSecret: (ref) => secrets.readSync(ref),
        storedClusters: () => new RememberedClusters(secrets).list(),
      }),
  };
}
