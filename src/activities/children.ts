// What Temporal knows of an owner's children. The list may lag, so it only says which workflows to look at.
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { lifeOf, workflowIdOf, type ObjectRef } from '../core/ids.ts';
import type { ChildLookup } from '../core/link.ts';
import { machineStatusSchema } from '../core/machine/status.ts';
import { SEARCH_ATTRIBUTES, STATUS_MEMO } from '../core/memo.ts';
import { poolStatusSchema } from '../core/pool/record.ts';
import { holds } from '../core/schema.ts';
import { CONCURRENCY, describeIfThere } from '../temporal/workflows.ts';
import { withReasons } from './edge.ts';

export interface ChildQuery {
  /** The owner's workflow id. */
  owner: string;
  kind: 'machine' | 'pool';
  names: string[];
  skip: string[];
}

export interface ChildActivities {
  lookUpChildren: (ref: ObjectRef, query: ChildQuery) => Promise<Record<string, ChildLookup<object>>>;
}

export const createChildActivities = (temporal: Client): ChildActivities =>
  withReasons({
    async lookUpChildren(ref, query) {
      const listed = await listChildren(temporal, ref, query);
      const skipped = new Set(query.skip.filter((name) => listed.has(name)));
      const names = [...new Set([...query.names, ...listed])].filter((name) => !skipped.has(name));
      const lookUp = async (name: string): Promise<[string, ChildLookup<object>]> => {
        const info = await describeIfThere(temporal, workflowIdOf(query.kind, { ...ref, name }));
        const life = info ? lifeOf(info.status.name) : 'absent';
        const status = statusIfOwn(ref, query, info?.memo);
        if (life === 'absent' || life === 'completed') return [name, { life }];
        // A start by hand that was refused has no status, and says nothing of what became of the child before it.
        if (life === 'abandoned' && !info?.memo?.[STATUS_MEMO]) return [name, { life }];
        return [name, !status ? { life: life === 'running' ? 'foreign' : 'completed' } : { life, status }];
      };
      return Object.fromEntries(await pLimit(CONCURRENCY).map(names, lookUp));
    },
  } satisfies ChildActivities);

async function listChildren(temporal: Client, ref: ObjectRef, query: ChildQuery): Promise<Set<string>> {
  const prefix = workflowIdOf(query.kind, { ...ref, name: '' });
  const ofPool = query.kind === 'machine' ? ` AND ${SEARCH_ATTRIBUTES.pool} = '${ref.name}'` : '';
  const running = `ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '${prefix}'${ofPool}`;
  const names = new Set<string>();
  for await (const { workflowId, memo } of temporal.workflow.list({ query: running, pageSize: 1000 }))
    if (statusIfOwn(ref, query, memo)) names.add(workflowId.slice(prefix.length));
  return names;
}

function statusIfOwn(
  ref: ObjectRef,
  { kind, owner }: ChildQuery,
  memo: Record<string, unknown> = {},
): object | undefined {
  const status = memo[STATUS_MEMO];
  if (kind === 'machine') return holds(machineStatusSchema, status) && status.pool === ref.name ? status : undefined;
  return holds(poolStatusSchema, status) && status.owner === owner ? status : undefined;
}
