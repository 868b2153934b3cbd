// A pool's dealings with its members' workflows, beyond the signals that it can send by itself.
import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { lifeOf, workflowIdOf, type ObjectRef } from '../../model/ids.ts';
import type { MachineSpec } from '../../model/machine-spec.ts';
import type { MachineRecord, MachineSignals, MachineStatus } from '../../model/machine.ts';
import type { MemberDiff } from '../../model/pool-record.ts';
import { SEARCH_ATTRIBUTES, STATUS_MEMO } from '../../model/search-attributes.ts';

const CALLS_AT_ONCE = 16;

/** Compares the names on record with the workflows there are. The list may lag, so it only says whom to ask. */
export async function callRoll(temporal: Client, pool: ObjectRef, known: string[]): Promise<MemberDiff> {
  const listed = await listMembers(temporal, pool);
  const doubtful = [
    ...listed.filter((name) => !known.includes(name)),
    ...known.filter((name) => !listed.includes(name)),
  ];
  const diff: MemberDiff = { found: [], gone: [], abandoned: [] };
  await pLimit(CALLS_AT_ONCE).map(doubtful, async (name) => {
    const state = await workflowStateOf(temporal, pool, name);
    if (state !== 'running') return void diff[state].push(name);
    if (known.includes(name)) return;
    const { uuid, status, spec, image } = await recordOf(temporal, { ...pool, name });
    diff.found.push({ name, uuid, status, imageSpec: spec.vm.image, image });
  });
  return diff;
}

async function listMembers(temporal: Client, pool: ObjectRef): Promise<string[]> {
  const prefix = workflowIdOf('machine', { ...pool, name: '' });
  const query = `ExecutionStatus = 'Running' AND ${SEARCH_ATTRIBUTES.pool} = '${pool.name}' AND WorkflowId STARTS_WITH '${prefix}'`;
  const names = new Set<string>();
  for await (const { workflowId } of temporal.workflow.list({ query })) names.add(workflowId.slice(prefix.length));
  return [...names];
}

async function workflowStateOf(
  temporal: Client,
  pool: ObjectRef,
  name: string,
): Promise<'running' | 'gone' | 'abandoned'> {
  try {
    const { status, memo } = await temporal.workflow.getHandle(workflowIdOf('machine', { ...pool, name })).describe();
    const isOurs = (memo?.[STATUS_MEMO] as MachineStatus | undefined)?.pool === pool.name;
    const life = lifeOf(status.name);
    return !isOurs || life === 'completed' ? 'gone' : life;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return 'abandoned';
    throw error;
  }
}

export interface MemberUpdates extends Pick<MachineSpec, 'cluster' | 'ejectSeed'> {
  secretsChanged?: boolean;
  /** `scheduling` is given only for a member that is yet to be built from the current template. */
  members: { name: string; scheduling?: MachineSpec['scheduling'] }[];
}

/** Passes on the part of a template that may change under a machine, such as its cluster's endpoints. */
export async function updateMembers(temporal: Client, pool: ObjectRef, updates: MemberUpdates): Promise<void> {
  const { cluster, ejectSeed, secretsChanged, members } = updates;
  await pLimit(CALLS_AT_ONCE).map(members, async ({ name, scheduling }) => {
    const ref = { ...pool, name };
    try {
      const { spec } = await recordOf(temporal, ref);
      const applied: MachineSignals['apply'][0] = {
        spec: { ...spec, cluster, ejectSeed, scheduling: scheduling ?? spec.scheduling },
        secretsChanged,
      };
      await temporal.workflow.getHandle(workflowIdOf('machine', ref)).signal('apply', applied);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }
  });
}

const recordOf = (temporal: Client, ref: ObjectRef): Promise<MachineRecord> =>
  temporal.workflow.getHandle(workflowIdOf('machine', ref)).query('record');
