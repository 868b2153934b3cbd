import type { Client } from '@temporalio/client';
import { existsSync } from 'node:fs';
import type { Logger } from 'pino';
import type { ActivityDependencies } from '../activities/dependencies.ts';
import { createFoundingActivities } from '../activities/kubernetes/front-door.ts';
import { createKubernetesActivities } from '../activities/kubernetes/index.ts';
import { createProvisionActivities } from '../activities/machine/provision.ts';
import type { AppliedSecrets } from '../core/grants.ts';
import type { StoreActivities } from '../core/home.ts';
import { FILE_SOURCE } from '../core/ids.ts';
import { NODE_SCRIPTS } from '../core/seed/kubeadm.ts';
import type { RunningControllers } from '../kubernetes/controller.ts';
import type { ReadOptions } from '../manifests/index.ts';
import { migrateGrants } from '../migrations/grants.ts';
import { keepOnRecord } from '../temporal/records.ts';
import { FileGrants } from './home/file-grants.ts';
import { FileSecrets } from './home/file-secrets.ts';
import { slipwayHome } from './home/folder.ts';
import { GuardedSecrets } from './home/guarded-secrets.ts';
import { FileSeeds } from './home/kept-seeds.ts';
import { FileClusterHome } from './home/kubernetes.ts';
import { RememberedClusters } from './home/remembered-clusters.ts';
import { namesOf, storeMarkOf, tokenFileOf } from './home/store-identity.ts';
import { readPackaged } from './process/build.ts';
import { ServiceError } from './process/settings.ts';

/** Where a worker's manifests and secrets come from: applied files, or a management cluster. */
export interface Source {
  /** Fails with a transient `ServiceError` while the name cannot be learnt. */
  name(): Promise<string>;
  secrets: AppliedSecrets;
  seeds?: ActivityDependencies['seeds'];
  kubernetes?: ActivityDependencies['kubernetes'];
  /** Brings what an earlier release stored up to date, before the worker takes any work. */
  migrate?(temporal: Client, log: Logger): Promise<void>;
  activities?(dependencies: ActivityDependencies): object;
  watch?(source: string, temporal: Client, log: Logger): RunningControllers;
  close?(): void;
}

export function fileSource(env: NodeJS.ProcessEnv): Source {
  const secrets = new FileSecrets(slipwayHome(env), { required: true });
  const [grants, clusters] = [new FileGrants(secrets), new RememberedClusters(secrets)];
  const home = new FileClusterHome(secrets);
  const scripts = Object.fromEntries(NODE_SCRIPTS.map((name) => [name, readPackaged(`deploy/node/${name}`)]));
  const applied: Pick<ReadOptions, 'storedSecret' | 'storedClusters'> = {
    storedSecret: (ref) => secrets.readSync(ref),
    storedClusters: () => clusters.list(),
  };
  return {
    name: () => Promise.resolve(FILE_SOURCE),
    seeds: new FileSeeds(slipwayHome(env)),
    kubernetes: { home, scripts },
    secrets: new GuardedSecrets(secrets, grants),
    async migrate(temporal, log) {
      const isWritten = await migrateGrants({ grants, clusters }, () => Promise.resolve(temporal)).catch(
        (error: Error) => {
          const message = `What was applied to ${secrets.folder} cannot be read: ${error.message}`;
          throw new ServiceError(message, { transient: true });
        },
      );
      if (isWritten) return;
      log.warn(
        `${secrets.folder} is from an earlier release, and is read-only here. Until \`slipway apply\` has run once, ` +
          'each start of this worker takes what Temporal holds as applied.',
      );
    },
    activities: (dependencies) => ({
      ...createProvisionActivities(dependencies, applied),
      ...createKubernetesActivities(dependencies, home),
      ...createFoundingActivities(dependencies, home, applied),
    }),
  };
}

/** Lets clients find out which folder of Secrets this worker reads, also once it has stopped. */
export async function announceStore(
  temporal: Client,
  env: NodeJS.ProcessEnv,
  log: Logger,
): Promise<{ mark: string; activities: StoreActivities }> {
  const { folder } = new FileSecrets(slipwayHome(env));
  const names = namesOf(folder);
  // The last name tells a folder from an earlier one at the same path.
  await keepOnRecord(temporal, 'store', names, names.slice(-1)).catch((err: unknown) =>
    log.warn({ err }, 'Temporal did not record which Secrets this worker reads; the next apply will'),
  );
  return {
    mark: storeMarkOf(folder),
    activities: {
      lookInStore: (token) =>
        Promise.resolve({ found: existsSync(tokenFileOf(folder, token)), names: namesOf(folder) }),
    },
  };
}
