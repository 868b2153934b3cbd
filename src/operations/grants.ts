// Where applied files allow their Secrets and images to go.
import type { Connection } from '../core/connection.ts';
import { canonicalJson } from '../core/digest.ts';
import { poolsOf } from '../core/kubernetes/spec.ts';
import type { Manifests } from '../integrations/manifests.ts';
import { migrateGrants } from '../migrations/grants.ts';
import { FileGrants, type ConnectionUse, type Uses } from '../worker/home/file-grants.ts';
import { secretId } from './secrets.ts';
import type { Session } from './session.ts';

/** The home's grants, with those for what an earlier release applied. */
export async function grantsOf(session: Session): Promise<FileGrants> {
  const grants = new FileGrants(session.secrets);
  await migrateGrants({ grants, clusters: session.clusters }, () => session.temporal());
  return grants;
}

function usesIn({ clustersToRemember, machines, pools, kubernetes, workers }: Manifests): Uses {
  const ofClusters = clustersToRemember.map(({ namespace, spec: { name, connection } }): ConnectionUse => ({
    owner: { kind: 'cluster', namespace, name },
    connection,
  }));
  const ofWorkers = workers.flatMap(({ ref: { namespace, name }, spec }) =>
    spec.pools.map((pool): ConnectionUse => ({
      owner: { kind: 'worker', namespace, name },
      connection: pool.spec.template.cluster.connection,
    })),
  );
  const templates = [
    ...pools,
    ...kubernetes.flatMap(({ spec }) => poolsOf(spec)),
    ...workers.flatMap(({ spec }) => spec.pools),
  ].map(({ spec }) => spec.template);
  return { connections: [...ofClusters, ...ofWorkers], machines: [...machines.map(({ spec }) => spec), ...templates] };
}

/** A Secret that was removed took its grants with it. When it comes back, the remembered clusters still name it. */
export function usesToRecord(session: Session, manifests: Manifests): Uses {
  const added = new Set(manifests.secrets.filter((secret) => !session.secrets.readSync(secret)).map(secretId));
  const given = manifests.clustersToRemember;
  const waiting = (added.size > 0 ? session.clusters.list() : []).filter(
    ({ namespace, spec }) =>
      added.has(secretId(spec.connection.credentials)) &&
      !given.some((one) => one.namespace === namespace && one.spec.name === spec.name),
  );
  return usesIn({ ...manifests, clustersToRemember: [...given, ...waiting] });
}

const fromFiles = new WeakMap<Session, Map<string, Connection>>();

/** Lets this session's own requests use the connections in its user's files, which may not be applied yet. */
export function trustConnections(session: Session, manifests: Manifests): void {
  const trusted = fromFiles.get(session) ?? new Map<string, Connection>();
  for (const { connection } of usesIn(manifests).connections) trusted.set(canonicalJson(connection), connection);
  fromFiles.set(session, trusted);
}

/** For commands that talk to Proxmox themselves, since they too read connections from Temporal's records. */
export async function connectionFor(session: Session, asked: Connection): Promise<Connection | undefined> {
  // Some commands try one endpoint at a time.
  const covers = ({ endpoints, ...rest }: Connection): boolean =>
    asked.endpoints.every((endpoint) => endpoints.includes(endpoint)) &&
    canonicalJson(rest) === canonicalJson({ ...asked, endpoints: undefined });
  if ([...(fromFiles.get(session)?.values() ?? [])].some(covers)) return asked;
  if (session.clusters.list().some(({ spec }) => covers(spec.connection))) return asked;
  const grants = await grantsOf(session);
  return grants.applied(asked.credentials).some(covers) ? asked : grants.connectionFor(asked);
}
