import { proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { KubernetesActivities } from '../../activities/kubernetes/index.ts';
import { canonicalJson } from '../../core/digest.ts';
import { startOfKubernetes, type KubernetesRecord, type KubernetesStatus } from '../../core/kubernetes/record.ts';
import type { Sight } from '../../core/kubernetes/sight.ts';
import { founderOf, statusOf } from '../../core/kubernetes/status.ts';
import { STATUS_MEMO } from '../../core/memo.ts';
import { underWay, type Shortfall } from '../../core/pool/owner.ts';
import { kindOf } from '../../core/reasons.ts';
import type { Children } from '../entity/children.ts';
import type { Entity, Next } from '../entity/entity.ts';
import { explain } from '../failures.ts';
import { ifOwnerEnded } from '../pool/details.ts';
import { ownPools, restForPools } from '../pool/owner.ts';
import { KUBERNETES_RECHECK, KUBERNETES_STEP } from '../retries.ts';
import { Inbox } from '../shared-requests.ts';
import { detailsOf } from './details.ts';

/** `summary` names the activity in the Temporal UI. */
export const step = (summary: string): KubernetesActivities =>
  proxyActivities<KubernetesActivities>({ ...KUBERNETES_STEP, summary });

/** For `catch`. */
export function shortfallOf(error: unknown): Shortfall {
  const why = explain(error);
  return { ...why, stuck: kindOf(why.reason) === 'needsPerson' };
}

/** What the steps of a KubernetesCluster share: its record, its links to pools, what it has last seen, and what it shows. */
export class KubernetesState {
  readonly entity: Entity<KubernetesRecord>;
  readonly record: KubernetesRecord;
  readonly pools: Children<'pool'>;
  readonly inbox = new Inbox();
  readonly noun = 'KubernetesCluster';
  status: KubernetesStatus;
  sight: Sight | undefined;
  /** When its API last stopped answering. */
  silentSince: number | undefined;
  /** The bake that runs beside the rounds, or that has failed. */
  bake: { digest: string; shortfall: Shortfall; failedAt?: number } | undefined;
  failedBackup: { at: number; message: string } | undefined;
  /** What a deletion leaves. */
  end: { isDestroyed: boolean; warnings: string[] } | undefined;
  #shownAt = Date.now();

  constructor(entity: Entity<KubernetesRecord>) {
    this.entity = entity;
    this.record = entity.record;
    this.status =
      (workflowInfo().memo?.[STATUS_MEMO] as KubernetesStatus | undefined) ?? startOfKubernetes(this.record).status;
    this.pools = ownPools(entity);
  }

  /** A worker may be older than its servers, and never newer. */
  get hasOldServers(): boolean {
    const { running, spec } = this.record;
    return !!running?.servers.some((version) => version !== spec.version);
  }

  forgetFailures(): void {
    if (this.bake?.failedAt) this.bake = undefined;
    this.failedBackup = undefined;
  }

  noteBakeProgress(progress: string): void {
    if (this.bake && !this.bake.failedAt) this.bake.shortfall = underWay('Baking', progress);
  }

  showFounder(): void {
    this.#show({ ...this.status, founder: founderOf(this.record) });
  }

  /** Ends a round. It looks again at each signal, and unasked ever more rarely while nothing changes. */
  conclude(shortfall: Shortfall | undefined): Next {
    const { record, sight, failedBackup, end } = this;
    if (!shortfall) record.undertaking = undefined;
    const warnings = [
      ...(failedBackup ? [`The last backup failed. ${failedBackup.message}`] : []),
      ...(sight?.answers && sight.autoscaler?.fault ? [sight.autoscaler.fault] : []),
      ...(end?.warnings ?? []),
    ];
    this.entity.acknowledge();
    this.#show({
      ...statusOf(record, shortfall, warnings),
      lastBackup: sight?.lastBackup?.takenAt,
      isDestroyed: end?.isDestroyed,
    });
    const { share, soonest, latest, afterFailure } = KUBERNETES_RECHECK;
    const least = !shortfall ? latest : shortfall.stuck ? afterFailure : soonest;
    const backups = record.spec.backups.everySeconds * 1000 || latest;
    return { restMs: Math.min(Math.max(least, (Date.now() - this.#shownAt) * share), restForPools(record), backups) };
  }

  #show(status: KubernetesStatus): void {
    if (canonicalJson(status) !== canonicalJson(this.status)) this.#shownAt = Date.now();
    this.status = status;
    const { phase, reason, cluster } = status;
    const ifEnded = ifOwnerEnded(this.record, ', and no backup is taken');
    this.entity.show({ status, search: { phase, reason, cluster }, details: detailsOf(this.record, status), ifEnded });
  }
}
