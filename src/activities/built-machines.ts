import type { Client } from '@temporalio/client';
import type { Connection } from '../model/connection.ts';
import { digestOf } from '../model/digest.ts';
import { parseWorkflowId, taskQueueOf } from '../model/ids.ts';
import { CONNECTION_MEMO, type ListedMachine, type MachineRecord, type MachineStatus } from '../model/machine.ts';
import { SEARCH_ATTRIBUTES, STATUS_MEMO } from '../model/search-attributes.ts';

/** Lists a source's built machines by Proxmox connection. It asks one machine of each for that, and only once. */
export class BuiltMachines {
  readonly #temporal: Client;
  readonly #query: string;
  readonly #connections = new Map<string, Connection>();

  constructor(temporal: Client, source: string) {
    this.#temporal = temporal;
    this.#query =
      `WorkflowType = 'machine' AND ExecutionStatus = 'Running' AND TaskQueue = '${taskQueueOf(source)}' ` +
      `AND ${SEARCH_ATTRIBUTES.phase} IN ('Running', 'Stopped', 'Unknown')`;
  }

  async list(): Promise<Map<Connection, ListedMachine[]>> {
    const groups = new Map<Connection, ListedMachine[]>();
    for await (const { workflowId, memo } of this.#temporal.workflow.list({ query: this.#query, pageSize: 1000 })) {
      const ref = parseWorkflowId(workflowId);
      const connection = await this.#connection(String(memo?.[CONNECTION_MEMO]), workflowId);
      if (!ref || !connection) continue;
      if (!groups.has(connection)) groups.set(connection, []);
      groups.get(connection)?.push({ workflowId, ref, status: memo?.[STATUS_MEMO] as MachineStatus });
    }
    return groups;
  }

  async #connection(digest: string, workflowId: string): Promise<Connection | undefined> {
    if (this.#connections.has(digest)) return this.#connections.get(digest);
    const asking = this.#temporal.workflow.getHandle(workflowId).query<MachineRecord>('record');
    const connection = (await asking.catch(() => undefined))?.spec.cluster.connection;
    // The list lags, so the machine may have other settings by now.
    if (connection) this.#connections.set(digestOf(connection), connection);
    return this.#connections.get(digest);
  }
}
