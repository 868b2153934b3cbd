import type { Connection } from '../../core/connection.ts';
import { canonicalJson } from '../../core/digest.ts';
import type { CredentialSource } from '../../core/grants.ts';
import { ReasonError } from '../../core/reasons.ts';
import { ProxmoxApi } from './api.ts';
import { parseCredentials, Transport } from './transport.ts';

export type { ProxmoxApi } from './api.ts';
export type { VmAddress } from './routes.ts';

/** One client per cluster and credentials, so that all callers share its connections, limits and task polls. */
export class ProxmoxClients {
  readonly #secrets: CredentialSource;
  readonly #clients = new Map<string, ProxmoxApi>();

  constructor(secrets: CredentialSource) {
    this.#secrets = secrets;
  }

  /** Reads the credentials each time, so that rotated ones are used without a restart. */
  async connect(asked: Connection): Promise<ProxmoxApi> {
    const ref = asked.credentials;
    const found = await this.#secrets.credentials(asked);
    if (!found) {
      throw new ReasonError(
        'WaitingForCredentials',
        `Secret ${ref.namespace}/${ref.name}, with the Proxmox credentials, does not exist. Apply it.`,
      );
    }
    const { connection, data } = found;
    const credentials = parseCredentials(data, ref);
    const key = canonicalJson([connection.endpoints, connection.tls, credentials]);
    const client = this.#clients.get(key) ?? new ProxmoxApi(new Transport(connection, credentials));
    this.#clients.set(key, client);
    return client;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#clients.values()].map(({ transport }) => transport.close()));
    this.#clients.clear();
  }
}
