// What Temporal knows of machines, for commands and activities alike.
import { defaultPayloadConverter, type Client, type WorkflowExecutionInfo } from '@temporalio/client';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { HostRef } from '../core/hosts.ts';
import { parseWorkflowId } from '../core/ids.ts';
import type { MachineInput } from '../core/machine/record.ts';
import type { MachineSpec } from '../core/machine/spec.ts';
import {
  CONNECTION_MEMO,
  machineStatusSchema,
  RESERVED_MEMO,
  VM_MEMO,
  vmFactsSchema,
  type ListedMachine,
  type MachineStatus,
} from '../core/machine/status.ts';
import { CREATED_MEMO, SEARCH_ATTRIBUTES, STATUS_MEMO } from '../core/memo.ts';
import { holds, texts } from '../core/schema.ts';
import { CONCURRENCY, describeIfThere } from './workflows.ts';

/** For a `record` query whose answer can be done without. */
export const RECORD_TIMEOUT_MS = 4_000;

/** Undefined for a workflow that someone has started by hand, with an id or a memo that is no machine's. */
export function listedMachineOf(info: Pick<WorkflowExecutionInfo, 'workflowId' | 'memo'>): ListedMachine | undefined {
  const { workflowId, memo = {} } = info;
  const { kind, ...ref } = parseWorkflowId(workflowId) ?? {};
  const { [STATUS_MEMO]: status, [CONNECTION_MEMO]: connection, [VM_MEMO]: vm, [RESERVED_MEMO]: reserved } = memo;
  if (kind !== 'machine' || !holds(machineStatusSchema, status)) return undefined;
  return {
    ...{ workflowId, ref: ref as ListedMachine['ref'], status },
    connection: typeof connection === 'string' ? connection : undefined,
    vm: holds(vmFactsSchema, vm) ? vm : undefined,
    reservedAddresses: holds(texts, reserved) ? reserved : undefined,
  };
}

/** Those that exist, of every source, unless `conditions` narrow it. The list may lag. */
export async function listMachines(temporal: Client, ...conditions: string[]): Promise<ListedMachine[]> {
  const query = ["WorkflowType = 'machine'", "ExecutionStatus = 'Running'", ...conditions].join(' AND ');
  const machines = new Map<string, ListedMachine>();
  for await (const info of temporal.workflow.list({ query, pageSize: 1000 })) {
    const machine = listedMachineOf(info);
    // For a moment after continue-as-new, both runs may be listed. The newer comes first.
    if (machine && !machines.has(machine.workflowId)) machines.set(machine.workflowId, machine);
  }
  return [...machines.values()];
}

/** Undefined unless it exists. Unlike a list, this does not lag. */
export async function lookAtMachine(temporal: Client, workflowId: string): Promise<ListedMachine | undefined> {
  const info = await describeIfThere(temporal, workflowId);
  return info?.status.name === 'RUNNING' ? listedMachineOf(info) : undefined;
}

/** Of every source. One that has yet to learn its cluster's identity is included, and may be another's. */
export async function listMachinesOn(temporal: Client, { clusterId, host }: HostRef): Promise<ListedMachine[]> {
  const machines = await listMachines(temporal, `${SEARCH_ATTRIBUTES.host} = ${JSON.stringify(host)}`);
  return machines.filter(({ vm }) => (vm?.clusterId ?? clusterId) === clusterId);
}

/** All of them. The list may lag, so those on this host are looked at, and so are those that may be about to arrive. */
export async function listMachinesAround(temporal: Client, host?: string): Promise<ListedMachine[]> {
  const mayBeHere = ({ host: listed, built, operation }: MachineStatus): boolean =>
    listed === host || !built || !!operation;
  const machines = await pLimit(CONCURRENCY).map(await listMachines(temporal), (machine) =>
    mayBeHere(machine.status) ? lookAtMachine(temporal, machine.workflowId) : machine,
  );
  return machines.filter((machine) => machine !== undefined);
}

/** Where no worker answers, it is the spec that the machine's run began with. */
export async function specOf(temporal: Client, { workflowId, status }: ListedMachine): Promise<MachineSpec> {
  const handle = temporal.workflow.getHandle(workflowId);
  const ask = (): Promise<MachineInput> => handle.query('record');
  const record =
    status.attempt > 0 && (await temporal.withDeadline(Date.now() + RECORD_TIMEOUT_MS, ask).catch(() => undefined));
  if (record) return record.spec;
  const { events } = await handle.fetchHistory();
  const [input = {}] = events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
  return defaultPayloadConverter.fromPayload<MachineInput>(input).spec;
}

const timestamp = z.iso.datetime();

/** When the first of a workflow's runs began. */
export function createdAtOf({ memo, startTime }: Pick<WorkflowExecutionInfo, 'memo' | 'startTime'>): string {
  const first = memo?.[CREATED_MEMO];
  return holds(timestamp, first) ? first : startTime.toISOString();
}
