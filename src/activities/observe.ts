import { setTimeout as delay } from 'node:timers/promises';
import { cancellationSignal, log } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { ProxmoxClients } from '../clients/proxmox/index.ts';
import type { Observation } from '../model/attempt.ts';
import type { Connection } from '../model/connection.ts';
import type { ListedMachine } from '../model/machine.ts';
import { Observer, type ObservedState } from '../proxmox/observer.ts';
import { BuiltMachines } from './built-machines.ts';
import { createSignalActivities } from './signals.ts';

const INTERVAL_MS = 10_000;
const LONGEST_INTERVAL_MS = 30_000;

export async function watchMachines(clients: ProxmoxClients, temporal: Client, source: string): Promise<never> {
  const machines = new BuiltMachines(temporal, source);
  const signals = createSignalActivities(temporal, source);
  const observers = new Map<Connection, Observer>();
  const tell = ({ workflowId, status }: ListedMachine, state: ObservedState): Promise<unknown> =>
    signals.signalIfRunning(workflowId, 'observed', { ...state, attempt: status.attempt } satisfies Observation);

  for (;;) {
    const began = Date.now();
    for (const [connection, group] of await machines.list()) {
      const observer = observers.get(connection) ?? new Observer(() => clients.connect(connection), tell);
      observers.set(connection, observer);
      observer.observe(group).catch((error: unknown) => void log.warn('A round of observation failed', { error }));
    }
    // Listing thousands takes a while, and must not take over the worker.
    await delay(Math.min(Math.max(INTERVAL_MS, 20 * (Date.now() - began)), LONGEST_INTERVAL_MS), undefined, {
      signal: cancellationSignal(),
    });
  }
}
