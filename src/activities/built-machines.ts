import type { Client } from '@temporalio/client';
import type { Connection } from '../model/connection.ts';
import { digestOf } from '../model/digest.ts';
import { taskQueueOf } from '../model/ids.ts';
import type { ListedMachine, MachineRecord } from '../model/machine.ts';
import { SEARCH_ATTRIBUTES } from '../model/search-attributes.ts';
import { listMachines } from '../registry/machines.ts';

/** Lists a source's built machines by Proxmox connection. It asks one machine of each for that, and only once. */
export class BuiltMachines {
  readonly #temporal: Client;
  readonly #query: string;
  readonly #connections = new Map<string, Connection>();

  constructor(temporal: Client, source: string) {
    this.#temporal = temporal;
    this.#query = `TaskQueue = '${taskQueueOf(source)}' AND ${SEARCH_ATTRIBUTES.phase} IN ('Running', 'Stopped', 'Unknown')`;
  }

  async list(): Promise<Map<Connection, ListedMachine[]>> {
    const groups = new Map<Connection, ListedMachine[]>();
    for (const machine of await listMachines(this.#temporal, this.#query)) {
      const connection = await this.#connection(String(machine.connection), machine.workflowId);
      if (connection && !groups.get(connection)?.push(machine)) groups.set(connection, [machine]);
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
