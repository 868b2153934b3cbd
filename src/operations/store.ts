// What `apply` writes to the home before any workflow hears of it.
import type { SecretRef } from '../model/secret.ts';
import { grantsOf, revokeUnused, usesToRecord } from './grants.ts';
import type { LoadedManifests } from './manifests.ts';
import { storeSecrets } from './secrets.ts';
import type { Session } from './session.ts';

export interface StoreOptions {
  /** Called for each Secret that is new or changed, once it is stored. */
  onSecret?: (secret: SecretRef) => void;
  /** The same for each ProxmoxCluster. */
  onCluster?: (cluster: { namespace: string; name: string }) => void;
}

export async function store(
  session: Session,
  manifests: LoadedManifests,
  { onSecret, onCluster }: StoreOptions,
): Promise<void> {
  const [grants, uses] = [await grantsOf(session), usesToRecord(session, manifests)];
  // First for the Secrets that are stored already, so that a new token never meets an old endpoint.
  await revokeUnused(session, grants, manifests);
  grants.record(uses);
  const changed = await storeSecrets(session, manifests.secrets);
  grants.record(uses);
  for (const secret of changed) onSecret?.(secret);
  for (const cluster of manifests.clustersToRemember) {
    if (await session.clusters.remember(cluster))
      onCluster?.({ namespace: cluster.namespace, name: cluster.spec.name });
  }
}
