import type { WorkflowExecutionInfo } from '@temporalio/client';
import { z } from 'zod';
import { holds } from '../model/schemas/check.ts';
import { CREATED_MEMO } from '../model/search-attributes.ts';

const timestamp = z.iso.datetime();

/** When the first of a workflow's runs began. */
export function createdAtOf({ memo, startTime }: Pick<WorkflowExecutionInfo, 'memo' | 'startTime'>): string {
  const first = memo?.[CREATED_MEMO];
  return holds(timestamp, first) ? first : startTime.toISOString();
}
