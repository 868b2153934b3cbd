import type { Client } from '@temporalio/client';
import { maintenanceIdOf, maintenanceStatusSchema, type MaintenanceStatus } from '../core/maintenance/protocol.ts';
import { STATUS_MEMO } from '../core/memo.ts';
import { holds } from '../core/schema.ts';
import { describeIfThere } from './workflows.ts';

export interface KnownMaintenance {
  status: MaintenanceStatus;
  isRunning: boolean;
  /** Its command is due, and no client has taken it. */
  offersCommand: boolean;
}

/** Temporal's PENDING_ACTIVITY_STATE_SCHEDULED. */
const SCHEDULED = 1;

/** A site's latest maintenance, also if it has ended. It needs no worker. */
export async function readMaintenance(temporal: Client, site: string): Promise<KnownMaintenance | undefined> {
  const info = await describeIfThere(temporal, maintenanceIdOf(site));
  const status = info?.memo?.[STATUS_MEMO];
  if (!info || !holds(maintenanceStatusSchema, status)) return undefined;
  const offersCommand = !!info.raw.pendingActivities?.some(
    ({ activityType, state }) => activityType?.name === 'runCommand' && Number(state) === SCHEDULED,
  );
  return { status, isRunning: info.status.name === 'RUNNING', offersCommand };
}

/** The latest of each site. */
export async function listMaintenances(temporal: Client): Promise<KnownMaintenance[]> {
  const query = "WorkflowType = 'maintain'";
  const sites = new Set<string>();
  for await (const { workflowId } of temporal.workflow.list({ query })) sites.add(workflowId.split('/').at(-1) ?? '');
  const all = await Promise.all([...sites].map((site) => readMaintenance(temporal, site)));
  return all.flatMap((one) => one ?? []);
}
