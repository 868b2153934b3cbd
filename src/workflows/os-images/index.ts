import { proxyActivities } from '@temporalio/workflow';
import type { ManagedOSActivities } from '../../activities/os-images/index.ts';
import { blankRecord } from '../../core/entity.ts';
import { objectRefSchema, type ObjectRef } from '../../core/ids.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import { SIGNALS } from '../../core/signals.ts';
import type { OSImageRecord, OSImageReport, PlanNames } from '../../integrations/rancher/record.ts';
import { runEntity, type EntityDefinition } from '../entity/entity.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import { OS_IMAGE_RECHECK, THROUGH_OUTAGES } from '../retries.ts';

const { syncBundle, publishOSImageStatus } = proxyActivities<ManagedOSActivities>(THROUGH_OUTAGES);

const OS_IMAGE: EntityDefinition<ObjectRef, OSImageRecord> = {
  kind: 'osimage',
  input: objectRefSchema,
  newRecord: (ref) => ({ ...blankRecord(), ref, spec: ref, planNames: {} }),
  begin(entity) {
    const { record } = entity;
    const publisher = entity.publisher(publishOSImageStatus);
    entity.onNews(SIGNALS.nudge);
    refuseOtherSignals('Change the ManagedOSImage in Kubernetes.');

    return async () => {
      const reports = await syncBundle(record.ref, record.planNames, record.overwrites);
      const { summary: status, overwrites = record.overwrites } = reports[0] ?? {};
      if (!status) return entity.isWoken ? 'again' : 'gone';
      Object.assign(record, { status, overwrites, planNames: remember(record.planNames, reports) });
      const { phase, reason, message } = status;
      entity.show({ status, search: { phase, reason }, details: `**${phase}**: ${escapeMarkdown(message)}` });
      // Also when nothing changed, in case someone else has overwritten it. An intact status is not written again.
      publisher.publish(reports, { evenIfSame: true });
      return { restMs: reason === 'PermissionDenied' ? OS_IMAGE_RECHECK.unwatched : OS_IMAGE_RECHECK.idle };
    };
  },
};

/** Keeps a ManagedOSImage's Fleet Bundle and status up to date, for as long as the object exists. */
export const managedOSImage = (input: ObjectRef | OSImageRecord): Promise<void> => runEntity(OS_IMAGE, input);

function remember(before: PlanNames, reports: OSImageReport[]): PlanNames {
  const names = reports.flatMap(({ target: { uid }, summary }) => {
    const name = before[uid] ?? summary.plan;
    return name ? [[uid, name] as const] : [];
  });
  return Object.fromEntries(names);
}
