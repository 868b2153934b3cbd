import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import pLimit from 'p-limit';
import { canonicalJson, digestOf } from '../core/digest.ts';
import { countsOf } from '../core/kubernetes/pools.ts';
import type { KubernetesRecord } from '../core/kubernetes/record.ts';
import { poolsOf } from '../core/kubernetes/spec.ts';
import type { Origin } from '../core/memo.ts';
import type { PoolRecord, PoolStatus } from '../core/pool/record.ts';
import { readManifests, type Manifests } from '../integrations/manifests.ts';
import type { LocalFiles } from '../manifests/local-files.ts';
import type { Problem } from '../manifests/problems.ts';
import { remoteVariableIn } from '../temporal/settings.ts';
import { CONCURRENCY } from '../temporal/workflows.ts';
import { keepCloudInitKeys, recordSalt } from './apply/cloud-init-keys.ts';
import { refuseUnfilled } from './apply/filled.ts';
import type { ManifestInput } from './caller/manifests.ts';
import { InputError, refuseIfAny } from './errors.ts';
import { trustConnections } from './grants.ts';
import { checkName, fileKinds, KINDS } from './kinds/index.ts';
import type { Item } from './kinds/kind.ts';
import { look, recordOf } from './lookup.ts';
import { doubtsAboutStore, requireWorkersStore } from './same-store.ts';
import type { Session } from './session.ts';

export interface ManifestOptions {
  files: ManifestInput[];
  /** For objects that name none. Default: `default`. */
  namespace?: string;
  /** Fill in `${NAME}` from the environment. */
  env?: boolean;
  /** The name of the set that the files are, which pruning then compares with in place of their paths. */
  set?: string;
  /** Gets what is worth knowing but is no fault, such as that a kind is skipped. */
  onNote?: (note: Problem) => void;
}

export interface LoadedManifests extends Manifests {
  namespace: string;
  set?: string;
  /** Whether their variables were filled in. */
  isFilled: boolean;
  /** The real paths of the folders that were given. */
  folders: string[];
  /** By the name that locations give a file. */
  origins: Map<string, Origin>;
}

/**
 * Reads the files, or throws all that is wrong with them. `apply` and `delete` are refused unless the worker reads this
 * home's Secrets. Only `apply` of good files makes the salt, and `plan` starts no service.
 */
export async function loadManifests(
  session: Session,
  options: ManifestOptions,
  purpose: 'apply' | 'plan' | 'diff' | 'inspect' | 'delete',
): Promise<LoadedManifests> {
  const namespace = checkName(options.namespace ?? 'default', 'namespace');
  const set = options.set === undefined ? undefined : checkName(options.set, 'name for a set');
  const given = await session.caller.readManifests(options);
  const parse = async (secretSalt: Uint8Array): Promise<Manifests> => {
    const read = (localFiles: LocalFiles): Manifests =>
      readManifests(given.files, {
        namespace,
        secretSalt,
        localFiles,
        variables: given.variables,
        storedSecret: (ref) => session.secrets.readSync(ref),
        storedClusters: () => session.clusters.list(),
        purpose: purpose === 'delete' ? 'delete' : 'apply',
      });
    return purpose === 'delete' ? read(UNREAD_FILES) : session.caller.withNamedFiles(given, read);
  };
  const salted = existsSync(join(session.home, 'salt'));
  let salt = salted ? session.secrets.salt() : randomBytes(32);
  let manifests = await parse(salt);
  const acts = purpose === 'apply' || purpose === 'delete';
  // In another home than the worker's, what the files lack is only a symptom.
  if (manifests.problems.length > 0 && remoteVariableIn(session.env))
    for (const doubt of await doubtsAboutStore(session).catch(() => [])) options.onNote?.(doubt);
  refuseIfAny([...given.problems, ...manifests.problems, ...(acts ? forKubectl(manifests) : [])]);
  trustConnections(session, manifests);
  if (purpose !== 'delete') for (const note of manifests.notes) options.onNote?.(note);
  const compares = purpose === 'apply' || purpose === 'plan' || purpose === 'diff';
  if (compares && isEmpty(manifests)) {
    throw new InputError(
      'The files hold nothing to apply. A machine is a ProxmoxMachine, given with its ProxmoxCluster.',
    );
  }
  if (compares && !options.env) refuseUnfilled(session, manifests.secrets);
  if (acts) await requireWorkersStore(session);
  if (purpose === 'apply') {
    if (!salted) manifests = await parse((salt = session.secrets.salt()));
    await recordSalt(session, manifests, salt);
    await session.caller.bringImages(imageFilesIn(manifests));
  }
  if (compares && (purpose !== 'plan' || (await session.joinIfAny()))) {
    const doubts = acts ? [] : await doubtsAboutStore(session);
    for (const note of [...doubts, ...(await keepCloudInitKeys(session, manifests, salt))]) options.onNote?.(note);
    await keepCounts(session, manifests);
  }
  const paths = new Map(given.paths);
  const originOf = (name: string): Origin =>
    set ? { set, file: name.replace(/^.*[\\/]/, ''), namespace } : { path: paths.get(name), namespace };
  const origins = new Map(given.files.map(({ path }) => [path, originOf(path)]));
  return { ...manifests, namespace, set, isFilled: !!options.env, folders: given.folders, origins };
}

const poolsOfWorker = ({ ref, spec, location }: Manifests['workers'][number]): Manifests['pools'] =>
  spec.pools.map((pool) => ({ ref: { ...ref, name: pool.name }, spec: pool.spec, location }));

const poolsOfKubernetes = ({ ref, spec, location }: Manifests['kubernetes'][number]): Manifests['pools'] =>
  poolsOf(spec).map((pool) => ({ ref: { ...ref, name: pool.name }, spec: pool.spec, location }));

/** Those of MachineDeployments, of KubernetesClusters and of Workers. */
export const poolsIn = ({ pools, kubernetes, workers }: Manifests): Manifests['pools'] => [
  ...pools,
  ...kubernetes.flatMap(poolsOfKubernetes),
  ...workers.flatMap(poolsOfWorker),
];

/** The ProxmoxClusters, the remembered ones that the files use, and for each Worker the one that its pools are on. */
export function requireClusters({
  clusters: given,
  machines,
  pools,
  kubernetes,
  workers,
}: Manifests): Manifests['clusters'] {
  const used = [
    ...machines.map((machine) => ({ ...machine, spec: machine.spec.cluster })),
    ...pools.map((pool) => ({ ...pool, spec: pool.spec.template.cluster })),
  ].map((user) => ({ ...user, ref: { ...user.ref, name: user.spec.name } }));
  const remembered = new Map(used.map((user) => [canonicalJson(user.spec), user]));
  for (const { spec } of given) remembered.delete(canonicalJson(spec));
  const clusters = [...given, ...remembered.values()];
  for (const { ref, spec, location } of kubernetes) {
    const { cluster } = spec.servers.spec.template;
    if (!clusters.some((one) => one.ref.namespace === ref.namespace && one.spec.name === cluster.name))
      clusters.push({ ref: { ...ref, name: cluster.name }, spec: cluster, location });
  }
  const ofWorkers = workers.flatMap((worker) => {
    const [pool] = poolsOfWorker(worker);
    return pool ? [{ ...worker, spec: pool.spec.template.cluster }] : [];
  });
  if (clusters.length + ofWorkers.length > 0) return [...clusters, ...ofWorkers];
  throw new InputError('The files have no ProxmoxCluster, so there is no Proxmox to look at. Add one.');
}

const forKubectl = ({ bundles, managedWorkers }: Manifests): Problem[] => [
  ...bundles.map(({ location }) => ({
    ...location,
    field: '',
    message:
      'A ManagedOSImage lives in the cluster that runs Fleet. Use kubectl; `slipway apply --dry-run` prints its Bundle.',
  })),
  ...managedWorkers.map(({ location, spec }) => ({
    ...location,
    field: 'spec.type',
    message: `A Worker of type ${spec.type} needs the machine-controller-manager of its seed. Use kubectl; \`slipway apply --dry-run\` prints its plan.`,
  })),
];

const isEmpty = (manifests: Manifests): boolean =>
  [manifests.secrets, manifests.clusters, manifests.bundles, manifests.managedWorkers].flat().length === 0 &&
  fileKinds.every((kind) => kind.entriesIn(manifests).length === 0);

const imageFilesIn = (manifests: Manifests): string[] =>
  [...manifests.machines.map(({ spec }) => spec), ...poolsIn(manifests).map(({ spec }) => spec.template)].flatMap(
    ({ imageFileUrl }) => imageFileUrl ?? [],
  );

/** Gives each pool whose manifest has no `replicas` the count that it was last applied with, so that none is a change. */
async function keepCounts(session: Session, { pools, kubernetes }: Manifests): Promise<void> {
  for (const { ref, spec, uncounted } of kubernetes.filter(({ uncounted }) => uncounted.length > 0)) {
    const { life, item } = await look(session, KINDS.kubernetes, ref);
    if (life !== 'running' || item.specDigest === digestOf(spec)) continue;
    const record = (await recordOf(session, item)) as KubernetesRecord;
    for (const pool of poolsOf(spec).filter(({ name }) => uncounted.includes(name))) {
      const applied = poolsOf(record.spec).find(({ name }) => name === pool.name);
      // One that was autoscaled until now keeps what the autoscaler has made of it.
      if (applied)
        pool.spec.replicas = applied.spec.autoscaling ? countsOf(record, [applied]).replicas : applied.spec.replicas;
    }
  }
  const uncounted = pools.filter(({ keepsCount }) => keepsCount);
  await pLimit(CONCURRENCY).map(uncounted, async ({ ref, spec }) => {
    const lookup = await look(session, KINDS.pools, ref);
    if (lookup.life !== 'running') return;
    const item = lookup.item as Item<PoolStatus>;
    // The status is enough where nothing has changed, and needs no worker.
    const known = [spec.replicas, item.replicas].find(
      (replicas) => digestOf({ ...spec, replicas }) === item.specDigest,
    );
    spec.replicas = known ?? ((await recordOf(session, item)) as PoolRecord).spec.replicas;
  });
}

/** Deleting needs only names, and the files may be long gone. */
const UNREAD_FILES: LocalFiles = {
  find: (path) => ({ url: pathToFileURL(path).href, size: 0, read: () => new Uint8Array(), sha256: () => '0' }),
};
