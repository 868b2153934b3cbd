// What Temporal knows of KubernetesClusters, for commands and activities alike.
import type { Client } from '@temporalio/client';
import { addressOf } from '../core/addresses/on-vm.ts';
import { toNumber } from '../core/addresses/ranges.ts';
import { digestOf } from '../core/digest.ts';
import { parseWorkflowId, workflowIdOf, type ObjectRef } from '../core/ids.ts';
import { kubernetesStatusSchema, type KubernetesStatus, type Template } from '../core/kubernetes/record.ts';
import { rangesOf, type KubernetesSpec } from '../core/kubernetes/spec.ts';
import { addressesOf, type ListedMachine } from '../core/machine/status.ts';
import { SEARCH_ATTRIBUTES, STATUS_MEMO } from '../core/memo.ts';
import { ordinalOf } from '../core/pool/names.ts';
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

/** What is wrong with its addresses, beside the other clusters and the machines of the same ProxmoxCluster. */
export async function findAddressClash(
  temporal: Client,
  ref: ObjectRef,
  spec: KubernetesSpec,
): Promise<{ field: string; message: string } | undefined> {
  const { api } = spec.network;
  const { name: cluster } = spec.servers.spec.template.cluster;
  const ofApi = (message: string): { field: string; message: string } => ({ field: 'spec.network.api', message });
  for (const [id, other] of await otherClusters(temporal, ref)) {
    if (other.cluster !== cluster) continue;
    const { namespace, name: own } = parseWorkflowId(id) ?? {};
    const name = namespace === ref.namespace ? own : `${own} in namespace ${namespace}`;
    if (other.api === api) return ofApi(`is the address of kubernetes/${name}. Give each its own.`);
    if (covers(other.ranges ?? [], api))
      return ofApi(`is among the nodes' addresses of kubernetes/${name}. Choose one outside them.`);
    if (covers(rangesOf(spec), other.api))
      return {
        field: 'spec.network.addresses',
        message: `include ${other.api}, the API's address of kubernetes/${name}. Leave it out.`,
      };
  }
  const holder = (await listMachines(temporal)).find(
    ({ ref: { namespace, name }, status }) =>
      status.cluster === cluster &&
      !(namespace === ref.namespace && ordinalOf(spec.servers.name, name)) &&
      [...addressesOf(status), ...(status.leases ?? []).map(addressOf)].includes(api),
  );
  return holder && ofApi(`is the address of machine ${holder.ref.name}. Choose a free one.`);
}

const covers = (ranges: [string, string][], address: string): boolean =>
  ranges.some(([first, last]) => toNumber(first) <= toNumber(address) && toNumber(address) <= toNumber(last));
