import type { Client } from '@temporalio/client';
import { ProxmoxClients, type ProxmoxApi } from '../clients/proxmox/index.ts';
import type { Connection } from '../model/connection.ts';
import { installationReader } from '../registry/installation.ts';
import type { ActivityDependencies } from './dependencies.ts';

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
