import { ProxmoxClients } from '../clients/proxmox/index.ts';
import type { Secret } from '../manifests/secrets.ts';
import type { CredentialSource } from '../model/grants.ts';
import { secretId } from './secrets.ts';
import type { Session } from './session.ts';

/** The given Secrets win over stored ones, and are not stored. */
function secretsWith(session: Session, secrets: Secret[]): CredentialSource {
  const given = new Map(secrets.map((secret) => [secretId(secret), secret.data]));
  return {
    credentials(connection) {
      const data = given.get(secretId(connection.credentials)) ?? session.secrets.readSync(connection.credentials);
      return Promise.resolve(data && { connection, data });
    },
  };
}

/** For commands that talk to Proxmox themselves. */
export async function withProxmox<T>(
  session: Session,
  secrets: Secret[],
  work: (clients: ProxmoxClients) => Promise<T>,
): Promise<T> {
  const clients = new ProxmoxClients(secretsWith(session, secrets));
  try {
    return await work(clients);
  } finally {
    await clients.close();
  }
}
