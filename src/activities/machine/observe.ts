import { cancellationSignal, log } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { setTimeout as delay } from 'node:timers/promises';
import type { Connection } from '../../core/connection.ts';
import { digestOf } from '../../core/digest.ts';
import { taskQueueOf } from '../../core/ids.ts';
import { OBSERVED_SIGNAL, type Observation } from '../../core/machine/observation.ts';
import type { MachineRecord } from '../../core/machine/record.ts';
import { isOperated, type ListedMachine } from '../../core/machine/status.ts';
import { getOrAdd } from '../../core/maps.ts';
import { SEARCH_ATTRIBUTES } from '../../core/memo.ts';
import type { ProxmoxClients } from '../../proxmox/client/index.ts';
import { Observer, type ObservedState, type Sighting } from '../../proxmox/observer.ts';
import { listMachines } from '../../temporal/machines.ts';
import { signalIfRunning } from '../../temporal/workflows.ts';
import { loadsPublisher } from '../hosts/loads.ts';

const INTERVAL_MS = 10_000;
const LONGEST_INTERVAL_MS = 30_000;

export async function watchMachines(clients: ProxmoxClients, temporal: Client, source: string): Promise<never> {
  const listBuilt = builtMachinesLister(temporal, source);
  const observers = new Map<Connection, Observer>();
  const tell = ({ workflowId, status }: ListedMachine, state: ObservedState): Promise<unknown> =>
    signalIfRunning(temporal, workflowId, OBSERVED_SIGNAL.name, {
      ...state,
      attempt: status.attempt,
      duringOperation: isOperated(status) || undefined,
      providerID: status.providerID,
    } satisfies Observation);

  function newObserver(connection: Connection, cluster: string): Observer {
    const publishLoads = loadsPublisher(temporal, source, cluster);
    const onSighting = (seen: Sighting): void =>
      void publishLoads(seen).catch(
        (error: unknown) => void log.debug('The loads of the hosts were not sent', { error }),
      );
    return new Observer(() => clients.connect(connection), tell, onSighting);
  }

  for (;;) {
    const began = Date.now();
    for (const [connection, group] of await listBuilt()) {
      const observer = getOrAdd(observers, connection, () => newObserver(connection, group[0]?.status.cluster ?? ''));
      observer.observe(group).catch((error: unknown) => void log.warn('A round of observation failed', { error }));
    }
    // Listing thousands takes a while, and must not take over the worker.
    await delay(Math.min(Math.max(INTERVAL_MS, 20 * (Date.now() - began)), LONGEST_INTERVAL_MS), undefined, {
      signal: cancellationSignal(),
    });
  }
}

/** Lists a source's built machines by Proxmox connection. It asks one machine of each for that, and only once. */
function builtMachinesLister(temporal: Client, source: string): () => Promise<Map<Connection, ListedMachine[]>> {
  const query = `TaskQueue = '${taskQueueOf(source)}' AND ${SEARCH_ATTRIBUTES.phase} IN ('Running', 'Stopped', 'Unknown')`;
  const connections = new Map<string, Connection>();

  async function connectionOf(digest: string, workflowId: string): Promise<Connection | undefined> {
    if (connections.has(digest)) return connections.get(digest);
    const asking = temporal.workflow.getHandle(workflowId).query<MachineRecord>('record');
    const connection = (await asking.catch(() => undefined))?.spec.cluster.connection;
    // The list lags, so the machine may have other settings by now.
    if (connection) connections.set(digestOf(connection), connection);
    return connections.get(digest);
  }

  return async () => {
    const groups = new Map<Connection, ListedMachine[]>();
    for (const machine of await listMachines(temporal, query)) {
      const connection = await connectionOf(String(machine.connection), machine.workflowId);
      if (connection) getOrAdd(groups, connection, () => []).push(machine);
    }
    return groups;
  };
}
