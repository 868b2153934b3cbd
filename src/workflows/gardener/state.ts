import { workflowInfo } from '@temporalio/workflow';

import { escapeMarkdown, headline, paragraphs } from '../../core/markdown.ts';
import { STATUS_MEMO } from '../../core/memo.ts';
import type { PlanSummary } from '../../integrations/gardener/plan.ts';
import { initialWorkerStatus, type WorkerRecord, type WorkerStatus } from '../../integrations/gardener/record.ts';
import type { Children } from '../entity/children.ts';
import type { Entity } from '../entity/entity.ts';
import { ifOwnerEnded, listPools } from '../pool/details.ts';
import { ownPools } from '../pool/owner.ts';

/** What the parts of a Worker's workflow share: its record, its links to pools, and what it shows. */
export class WorkerState {
  readonly entity: Entity<WorkerRecord>;
  readonly record: WorkerRecord;
  readonly pools: Children<'pool'>;
  readonly noun = 'Worker';
  status: WorkerStatus;

  constructor(entity: Entity<WorkerRecord>) {
    this.entity = entity;
    this.record = entity.record;
    this.status = (workflowInfo().memo?.[STATUS_MEMO] as WorkerStatus | undefined) ?? initialWorkerStatus();
    this.pools = ownPools(entity);
  }

  show(change: Partial<WorkerStatus>): void {
    this.status = { ...this.status, ...change };
    const { phase, reason, message } = this.status;
    const details = paragraphs(headline(this.status), message && escapeMarkdown(message), listPools(this.record));
    this.entity.show({ status: this.status, search: { phase, reason }, details, ifEnded: ifOwnerEnded(this.record) });
  }

  planned(summary: PlanSummary): void {
    this.record.summary = summary;
    this.status = { ...this.status, warnings: summary.notes };
  }
}
