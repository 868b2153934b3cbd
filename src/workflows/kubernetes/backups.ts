// A cluster's backups, and the steps of a restore that differ from a creation.
import type { Asker } from '../../core/asker.ts';
import { settle } from '../../core/entity.ts';
import { askerOf } from '../../core/events/requests.ts';
import type { Backup } from '../../core/kubernetes/backups.ts';
import { beginFounding } from '../../core/kubernetes/pools.ts';
import { KUBERNETES_SIGNALS } from '../../core/kubernetes/spec.ts';
import { BACKUPS_MEMO } from '../../core/memo.ts';
import { passOn, type Shortfall } from '../../core/pool/owner.ts';
import { ignoreSignal } from '../entity/messages.ts';
import { keepInMemo } from '../entity/visibility.ts';
import { explain } from '../failures.ts';
import { KUBERNETES_RECHECK } from '../retries.ts';
import { step, type KubernetesState } from './state.ts';

const OCCASIONS = {
  schedule: 'on schedule',
  request: 'on request',
  upgrade: 'before an upgrade',
  restore: 'before a restore',
};

const askerOfBackup = ({ record }: KubernetesState, cause: Backup['cause']): Asker | undefined =>
  cause === 'schedule'
    ? undefined
    : askerOf(record, [{ request: 'backup', upgrade: 'apply', restore: 'restore' }[cause]]);

export async function backUp(cluster: KubernetesState, cause: Backup['cause']): Promise<void> {
  const { ref, spec, running } = cluster.record;
  const version = running?.servers.at(-1) ?? spec.version;
  const { name, takenAt } = await step('Take a backup').backUp(ref, { cause, version, keep: spec.backups.keep });
  cluster.entity.events.record(
    { event: 'BackedUp', message: `${name}, ${OCCASIONS[cause]}.` },
    askerOfBackup(cluster, cause),
  );
  cluster.failedBackup = undefined;
  if (cluster.sight) cluster.sight.lastBackup = { name, takenAt };
}

/** The first waits until the cluster is built, or has halted. A failure is a warning, and it is tried again. */
export async function backUpIfDue(cluster: KubernetesState, shortfall: Shortfall | undefined): Promise<void> {
  const { record, sight, failedBackup } = cluster;
  const { everySeconds } = record.spec.backups;
  const dueAt = sight?.lastBackup
    ? Date.parse(sight.lastBackup.takenAt) + everySeconds * 1000
    : shortfall?.stuck === false
      ? Infinity
      : 0;
  const mayTry = !failedBackup || Date.now() >= failedBackup.at + KUBERNETES_RECHECK.backup;
  const isAsked = !!record.wantsBackup;
  if (isAsked || (everySeconds > 0 && sight?.answers && mayTry && Date.now() >= dueAt)) {
    record.wantsBackup = undefined;
    await tryBackup(cluster, isAsked ? 'request' : 'schedule');
  }
  keepInMemo(BACKUPS_MEMO, { everySeconds, isFailing: !!cluster.failedBackup });
}

/** Of the scheduled tries that fail in a row, the first is an event. */
async function tryBackup(cluster: KubernetesState, cause: Backup['cause']): Promise<void> {
  try {
    await backUp(cluster, cause);
  } catch (error) {
    const why = explain(error);
    if (cause === 'request' || !cluster.failedBackup)
      cluster.entity.events.record({ event: 'BackupFailed', ...why, needsPerson: true }, askerOfBackup(cluster, cause));
    cluster.failedBackup = { at: Date.now(), message: why.message };
  }
}

/** No server is given up before the backup has been read, and what a server still has is saved first. */
export async function beginRestore(cluster: KubernetesState): Promise<void> {
  const { record } = cluster;
  const { ref, spec, restore } = record;
  if (!restore) return;
  try {
    const { lastServer } = await step('Check the backup').checkBackup(ref, restore.backup, spec.version);
    // Nothing is pruned, which might take the very backup.
    const order = { cause: 'restore', version: record.running?.servers.at(-1) ?? spec.version, keep: 1_000 } as const;
    await step('Save what the servers still have').backUp(ref, order).catch(explain);
    await cluster.entity.endIfReset();
    record.lastNumbers[spec.servers.name] = Math.max(record.lastNumbers[spec.servers.name] ?? 0, lastServer);
    beginFounding(record, restore.backup);
    record.consent = restore.consent;
    passOn(record, 'apply');
    cluster.showFounder();
  } catch (error) {
    const why = explain(error);
    const { name } = KUBERNETES_SIGNALS.restore;
    settle(
      record.requests.filter(({ signal, state }) => signal === name && state === 'received'),
      'failed',
      why,
    );
    ignoreSignal(name, why.message);
    cluster.entity.events.record(
      { event: 'RestoreFailed', ...why, needsPerson: true },
      askerOfBackup(cluster, 'restore'),
    );
  }
  if (record.restore === restore) record.restore = undefined;
}

export async function bringWorkersBack({ record, sight }: KubernetesState): Promise<void> {
  const { ref, spec, life, firstNumbers } = record;
  if (life?.is !== 'founded' || !life.restored || !sight?.answers) return;
  const workers = spec.workers.map(({ name }) => name);
  record.running = await step('Bring the workers back').reconcileNodes(
    ref,
    firstNumbers[spec.servers.name] ?? 1,
    workers,
  );
  life.restored = undefined;
}
