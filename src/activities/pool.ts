// What a pool reads of its members' workflows and Nodes.
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { verdictsIn } from '../core/entity.ts';
import { workflowIdOf, type ObjectRef } from '../core/ids.ts';
import type { MachineRecord } from '../core/machine/record.ts';
import { STATUS_MEMO } from '../core/memo.ts';
import type { FoundMember } from '../core/pool/membership.ts';
import { parseMemberName } from '../core/pool/names.ts';
import type { PoolStatus } from '../core/pool/record.ts';

import { SIGNALS } from '../core/signals.ts';
import { tendNodes } from '../kubernetes/nodes.ts';
import { lookAtMachine } from '../temporal/machines.ts';
import { CONCURRENCY, describeIfThere, signalIfRunning } from '../temporal/workflows.ts';
import type { ActivityDependencies } from './dependencies.ts';
import { withReasons } from './edge.ts';

export type PoolActivities = ReturnType<typeof createPoolActivities>;

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The type is derived from this table.
export const createPoolActivities = ({ temporal, secrets }: ActivityDependencies) =>
  withReasons({
    readMembers: readMembers.bind(null, temporal),
    findTakenNames: findTakenNames.bind(null, temporal),
    findRollingServers: findRollingServers.bind(null, temporal),
    forgetMembers: forgetMembers.bind(null, temporal),
    tendNodes: tendNodes.bind(null, secrets),
  });

function readMembers(temporal: Client, pool: ObjectRef, names: string[]): Promise<FoundMember[]> {
  const revisions = new Set<string | undefined>();
  return pLimit(CONCURRENCY).map(names, async (name) => {
    const machine = temporal.workflow.getHandle(workflowIdOf('machine', { ...pool, name }));
    const { uuid, status, spec, image } = await machine.query<MachineRecord>('record');
    // One for each revision is enough to tell what its members can take in place.
    const revision = status.revision ?? parseMemberName(pool.name, name)?.revision;
    const vm = revisions.has(revision) ? undefined : spec.vm;
    revisions.add(revision);
    return { name, uuid, status, imageSpec: spec.vm.image, image, vm };
  });
}

/** The name of a pool of the cluster's servers that rolls, or that has a request which may make it roll. */
async function findRollingServers(
  temporal: Client,
  pool: ObjectRef,
  cluster: string,
  owner?: string,
): Promise<string | undefined> {
  // Several KubernetesClusters may share one ProxmoxCluster, with each other and with pools of their own.
  const kubernetesOf = (id?: string | null): string | undefined => (id?.startsWith('kubernetes/') ? id : undefined);
  const prefix = workflowIdOf('pool', { ...pool, name: '' });
  const query = `ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '${prefix}'`;
  for await (const { workflowId, memo: listed } of temporal.workflow.list({ query })) {
    const { role, cluster: its, owner: theirs } = (listed?.[STATUS_MEMO] ?? {}) as Partial<PoolStatus>;
    const info =
      role && its === cluster && kubernetesOf(theirs) === kubernetesOf(owner)
        ? await describeIfThere(temporal, workflowId)
        : undefined;
    if (info?.status.name !== 'RUNNING') continue;
    const hasRequest =
      !!info.raw.pendingWorkflowTask || verdictsIn(info.memo).some(({ state }) => state === 'received');
    if (hasRequest || (info.memo?.[STATUS_MEMO] as PoolStatus).rolling) return workflowId.slice(prefix.length);
  }
  return undefined;
}

/** Leaves their VMs, and returns once their workflows have ended. */
async function forgetMembers(temporal: Client, pool: ObjectRef, names: string[]): Promise<void> {
  await pLimit(CONCURRENCY).map(names, async (name) => {
    const id = workflowIdOf('machine', { ...pool, name });
    if (await signalIfRunning(temporal, id, SIGNALS.delete.name, { forget: true }))
      await temporal.workflow.getHandle(id).result();
  });
}

/** How long a member's workflow may take to end after its last report. */
const ENDING_MS = 5_000;

/** Those of `names` that a new member cannot have yet, since another machine has them. */
async function findTakenNames(temporal: Client, pool: ObjectRef, names: string[]): Promise<string[]> {
  const taken = await pLimit(CONCURRENCY).map(names, async (name) => {
    const id = workflowIdOf('machine', { ...pool, name });
    const holder = await lookAtMachine(temporal, id);
    if (holder?.status.phase !== 'Deleting') return holder && holder.status.pool !== pool.name ? [name] : [];
    const ending = temporal.withDeadline(Date.now() + ENDING_MS, () => temporal.workflow.getHandle(id).result());
    return ending.then(
      () => [],
      () => [name],
    );
  });
  return taken.flat();
}
