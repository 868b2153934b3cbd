// What Temporal knows of KubernetesClusters, for commands and activities alike.
import type { Client } from '@temporalio/client';
import { addressOf } from '../core/addresses/on-vm.ts';
import { digestOf } from '../core/digest.ts';
import { parseWorkflowId, workflowIdOf, type ObjectRef } from '../core/ids.ts';
import { kubernetesStatusSchema, type KubernetesStatus, type Template } from '../core/kubernetes/record.ts';
import type { KubernetesSpec } from '../core/kubernetes/spec.ts';
import { addressesOf, type ListedMachine } from '../core/machine/status.ts';
import { SEARCH_ATTRIBUTES, STATUS_MEMO } from '../core/memo.ts';
import { holds } from '../core/schema.ts';
import { listMachines } from './machines.ts';
import { describeIfThere } from './workflows.ts';

/** Those that are being deleted are left out. */
export async function listMembers(temporal: Client, pool: ObjectRef): Promise<ListedMachine[]> {
  const machines = await listMachines(temporal, `${SEARCH_ATTRIBUTES.pool} = ${JSON.stringify(pool.name)}`);
  return machines.filter(
    ({ ref, status }) => ref.source === pool.source && ref.namespace === pool.namespace && status.phase !== 'Deleting',
  );
}

/** Undefined unless it exists. */
export async function lookAtKubernetes(temporal: Client, workflowId: string): Promise<KubernetesStatus | undefined> {
  const info = await describeIfThere(temporal, workflowId);
  const status = info?.status.name === 'RUNNING' ? info.memo?.[STATUS_MEMO] : undefined;
  return holds(kubernetesStatusSchema, status) ? status : undefined;
}

/** By workflow id. The list may lag, so it only says which to look at. */
async function otherClusters(temporal: Client, except: ObjectRef): Promise<[string, KubernetesStatus][]> {
  const others: [string, KubernetesStatus][] = [];
  const query = "WorkflowType = 'kubernetesCluster' AND ExecutionStatus = 'Running'";
  for await (const { workflowId } of temporal.workflow.list({ query })) {
    const status = workflowId !== workflowIdOf('kubernetes', except) && (await lookAtKubernetes(temporal, workflowId));
    if (status) others.push([workflowId, status]);
  }
  return others;
}

/** Whether a cluster other than this one has a template. */
export async function templatesInUse(temporal: Client, except: ObjectRef): Promise<(template: Template) => boolean> {
  const used = (await otherClusters(temporal, except)).flatMap(([, { templates }]) => templates);
  return (template) => used.includes(digestOf(template));
}

/** Says which other cluster or machine of the same ProxmoxCluster has this one's API address, if any does. */
export async function whoHasAddress(
  temporal: Client,
  ref: ObjectRef,
  { network: { api }, servers }: KubernetesSpec,
): Promise<string | undefined> {
  const { name: cluster } = servers.spec.template.cluster;
  const [id] =
    (await otherClusters(temporal, ref)).find(
      ([id, other]) =>
        other.api === api && other.cluster === cluster && parseWorkflowId(id)?.namespace === ref.namespace,
    ) ?? [];
  if (id) return `is the address of kubernetes/${parseWorkflowId(id)?.name}. Give each its own.`;
  const holder = (await listMachines(temporal)).find(
    ({ ref: { namespace }, status }) =>
      namespace === ref.namespace &&
      status.cluster === cluster &&
      [...addressesOf(status), ...(status.leases ?? []).map(addressOf)].includes(api),
  );
  return holder && `is the address of machine ${holder.ref.name}. Choose a free one.`;
}
