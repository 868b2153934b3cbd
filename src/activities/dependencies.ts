import type { Client } from '@temporalio/client';
import type { Connection } from '../core/connection.ts';
import type { AppliedSecrets } from '../core/grants.ts';
import type { ClusterHome } from '../core/kubernetes/home.ts';
import type { SchedulerSettings } from '../core/scheduler/rules.ts';
import type { KeptSeeds } from '../core/seed/remake.ts';
import { ProxmoxClients, type ProxmoxApi } from '../proxmox/client/index.ts';
import { installationReader } from '../temporal/records.ts';

/** What the activities of one source need from the worker. */
export interface ActivityDependencies {
  source: string;
  secrets: AppliedSecrets;
  temporal: Client;
  /** All activities share them, and so share the limit on calls to a host. */
  clients: InstallationClients;
  /** From the worker's plugin config; a manifest's settings override them. */
  schedulerSettings: SchedulerSettings;
  /** The most bytes that an uploaded image may unpack to. */
  imageLimit: number;
  /** Only a worker with a home has this. */
  seeds?: KeptSeeds;
  /** Only the workers of applied files have this. `scripts` are the files of deploy/node, by name. */
  kubernetes?: { home: ClusterHome; scripts: Record<string, string> };
}

/** A worker's clients, which act for its installation. */
export class InstallationClients extends ProxmoxClients {
  readonly #installation: () => Promise<string>;

  constructor(secrets: ActivityDependencies['secrets'], temporal: Client) {
    super(secrets);
    this.#installation = installationReader(temporal);
  }

  override async connect(connection: Connection): Promise<ProxmoxApi> {
    const [api, installation] = await Promise.all([super.connect(connection), this.#installation()]);
    api.installation = installation;
    return api;
  }
}
