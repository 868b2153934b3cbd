// What only a KubernetesCluster can be asked for: a kubeconfig, a backup and a restore.
import type { ObjectRef } from '../../core/ids.ts';
import { whyNotRestorable, type Backup } from '../../core/kubernetes/backups.ts';
import { networkIn } from '../../core/kubernetes/home.ts';
import { keysOf } from '../../core/kubernetes/node.ts';
import type { KubernetesRecord, KubernetesStatus } from '../../core/kubernetes/record.ts';
import { KUBERNETES_SIGNALS, serversPoolOf } from '../../core/kubernetes/spec.ts';
import { addressesOf } from '../../core/machine/status.ts';
import { previewRemoval } from '../../core/pool/preview.ts';
import type { PoolRecord } from '../../core/pool/record.ts';
import { explained } from '../../core/reasons.ts';
import { takeBackup } from '../../kubernetes/kubeadm/backup.ts';
import { listMembers } from '../../temporal/kubernetes.ts';
import { FileClusterHome, restoreKeys } from '../../worker/home/kubernetes.ts';
import { consentTo, untilAgreed, type ConsentOptions, type Outlook } from '../consent.ts';
import { InputError } from '../errors.ts';
import { named, recordEvents } from '../events/record.ts';
import { ask, checkWait, follow, type GoalOptions, type Progress } from '../follow.ts';
import type { GetOptions } from '../get.ts';
import { checkName, KINDS, parseName } from '../kinds/index.ts';
import type { Item } from '../kinds/kind.ts';
import { find, look, recordOf } from '../lookup.ts';
import { requireWorkersStore } from '../same-store.ts';
import type { Session } from '../session.ts';

export interface KubernetesOptions {
  /** `NAME` or `kubernetes/NAME`. */
  name: string;
  namespace?: string;
}

export interface KubeconfigOptions extends KubernetesOptions {
  /** For how long its certificate is valid. Default: 30 days. */
  ttlMs?: number;
}

export interface BackupOptions extends KubernetesOptions {
  /** A new file, which gets a copy. */
  output?: string;
}

export interface RestoreOptions extends KubernetesOptions, GoalOptions, ConsentOptions {
  /** The name of a backup in the home, or the path of its file. */
  from: string;
  /** Only give the home the cluster's keys, as after the home was lost. */
  keysOnly?: boolean;
}

/** `file` is where it lies in the home. */
export type StoredBackup = Backup & { kind: 'backup'; file: string };

function refOf({ name, namespace }: KubernetesOptions): ObjectRef {
  const { kind, ref } = parseName(name.includes('/') ? name : `kubernetes/${name}`, namespace);
  if (kind === KINDS.kubernetes) return ref;
  throw new InputError(`${name} is no Kubernetes cluster. \`slipway get kubernetes\` lists them.`);
}

/** It needs neither Temporal nor the cluster. */
export async function kubeconfig(session: Session, options: KubeconfigOptions): Promise<string> {
  const { ttlMs = 720 * 3_600_000 } = options;
  const ref = refOf(options);
  if (!(ttlMs >= 60_000 && ttlMs <= 175_200 * 3_600_000))
    throw new InputError('The time to live must be from 1m to 175200h.');
  const keys = session.secrets.readSync(keysOf(ref));
  if (!keys)
    throw new InputError(
      `This home has no keys of kubernetes/${ref.name} in namespace ${ref.namespace}. Apply its file, if it is new. Otherwise the home has lost them. ${restoreKeys(ref)}`,
    );
  const { adminKubeconfig } = await import('../../kubernetes/kubeadm/keys.ts');
  const message = `An administrator's, valid until ${new Date(Date.now() + ttlMs).toISOString()}.`;
  await recordEvents(session, [named('kubernetes', ref)], { event: 'KubeconfigIssued', message });
  return adminKubeconfig(ref.name, networkIn(keys).api, keys, ttlMs);
}

const storedIn = (home: FileClusterHome, backup: Backup): StoredBackup => ({
  kind: 'backup',
  ...backup,
  file: home.fileOf(backup),
});

/** Newest first. `name` is a cluster's. */
export function getBackups(
  session: Session,
  { name, namespace = 'default', allNamespaces }: GetOptions,
): StoredBackup[] {
  const home = new FileClusterHome(session.secrets);
  const all = home.listBackups({ namespace: allNamespaces ? undefined : checkName(namespace, 'namespace') });
  return all
    .filter((backup) => !name || [backup.cluster, backup.name].includes(name))
    .map((backup) => storedIn(home, backup));
}

/** It asks the servers itself, so it works while the cluster has no majority or its workflow no worker. */
export async function backup(session: Session, options: BackupOptions): Promise<StoredBackup> {
  const [ref, home, { output }] = [refOf(options), new FileClusterHome(session.secrets), options];
  if (output !== undefined && (await session.caller.exists(output)))
    throw new InputError(`${output} exists. Remove it, or name another file.`);
  const { running, version } = (await find(session, KINDS.kubernetes, ref)) as Item<KubernetesStatus>;
  const servers = await listMembers(await session.temporal(), { ...ref, name: serversPoolOf(ref.name) });
  const order = { cause: 'request', version: running?.servers.at(-1) ?? version, keep: Infinity } as const;
  const stored = storedIn(
    home,
    await takeBackup(
      home,
      ref,
      servers.flatMap(({ status }) => addressesOf(status)),
      order,
    ),
  );
  const message = `${stored.name}, on request${output === undefined ? '' : ', with a copy for the asker'}.`;
  await recordEvents(session, [named('kubernetes', ref)], { event: 'BackedUp', message });
  if (output !== undefined)
    await session.caller.deliver(stored.file, output).catch(({ code }: NodeJS.ErrnoException) => {
      throw new Error(`${output} cannot be written (${code}). The backup is in ${stored.file}.`);
    });
  return stored;
}

/** With `keysOnly`, the result is empty. */
export async function restore(session: Session, options: RestoreOptions): Promise<Progress[]> {
  const [ref, wait] = [refOf(options), checkWait(options.wait)];
  if (options.keysOnly) {
    const { name } = await importBackup(session, ref, options.from);
    await recordEvents(session, [named('kubernetes', ref)], { event: 'KeysRestored', message: `From ${name}.` });
    return [];
  }
  const { life, item } = await look(session, KINDS.kubernetes, ref);
  if (life !== 'running')
    throw new InputError(
      `There is no kubernetes/${ref.name} in namespace ${ref.namespace} to restore. Run this command with --keys-only, then \`slipway apply --adopt -f FILE\`, and then this command again.`,
    );
  await requireWorkersStore(session);
  const { spec } = (await recordOf(session, item)) as KubernetesRecord;
  const chosen = await importBackup(session, ref, options.from);
  const skew = whyNotRestorable(chosen, spec.version);
  if (skew) throw new InputError(skew);

  const agreed = await untilAgreed(session, () => assessRestore(session, item as Item<KubernetesStatus>), options);
  if (Array.isArray(agreed)) return agreed;
  const request = { backup: chosen.name, consent: consentTo(agreed.outlooks[0], options) };
  return follow(
    session,
    [await ask(session, { kind: KINDS.kubernetes, item }, 'restored', KUBERNETES_SIGNALS.restore, request)],
    wait,
    options,
  );
}

async function assessRestore(session: Session, item: Item<KubernetesStatus>): Promise<{ outlooks: [Outlook] }> {
  const servers = await look(session, KINDS.pools, { ...item, name: serversPoolOf(item.name) });
  const pool = servers.life === 'running' && ((await recordOf(session, servers.item)) as PoolRecord);
  const machines = pool
    ? previewRemoval(pool, false, Date.now()).map((change) => ({
        ...change,
        why: change.why?.replace('pool removed', 'restore'),
      }))
    : [];
  return { outlooks: [{ item, cluster: item.cluster, machines }] };
}

/** Checks it, and makes sure that the home has it and its keys. */
async function importBackup(session: Session, ref: ObjectRef, from: string): Promise<Backup> {
  const home = new FileClusterHome(session.secrets);
  const stored = home.listBackups(ref).find(({ name }) => name === from);
  if (!stored && !(await session.caller.exists(from)))
    throw new InputError(
      `${from} is neither a file nor a backup of kubernetes/${ref.name}. \`slipway get backups\` lists those.`,
    );
  const take = (file: string): Promise<Backup> =>
    home.readArchive(file, (content) => {
      const { name, cluster } = content.backup;
      if (cluster !== ref.name)
        throw new InputError(`${name} is a backup of kubernetes/${cluster}, and restores only a cluster of that name.`);
      return home.importArchive(ref, file, content);
    });
  const imported = stored ? take(home.fileOf(stored)) : session.caller.withFile(from, take);
  return imported.catch((error: unknown) => Promise.reject(new InputError(explained(error).message)));
}
