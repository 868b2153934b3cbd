// Notices what becomes of built VMs. It writes nothing to Proxmox, and signals only machines that have changed.
import { setTimeout as delay } from 'node:timers/promises';
import { cancellationSignal, log } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { ProxmoxApi, ProxmoxClients } from '../clients/proxmox/index.ts';
import type { GuestEntry } from '../clients/proxmox/replies.ts';
import type { Observation } from '../model/attempt.ts';
import type { Connection } from '../model/connection.ts';
import { uuidOfProviderId } from '../model/ids.ts';
import { kindOf, ReasonError, type Explained } from '../model/reasons.ts';
import { BuiltMachines, type BuiltMachine } from './built-machines.ts';
import { createSignalActivities } from './signals.ts';
import { locate, vmMissing } from '../proxmox/locate.ts';
import { machineTag } from '../proxmox/marks.ts';
import { sight } from '../proxmox/power.ts';

const INTERVAL_MS = 10_000;
/** The inventory shows a VM as it was up to 14 s ago, so one that has just started would only raise false alarms. */
const SAMPLE_AGE_MS = 15_000;
/** A cluster may be silent for this long before its machines show as `Unknown`. */
const PATIENCE_MS = 15_000;

type Finding = Omit<Observation, 'attempt'>;

export async function watchMachines(clients: ProxmoxClients, temporal: Client, source: string): Promise<never> {
  const machines = new BuiltMachines(temporal, source);
  const signals = createSignalActivities(temporal, source);
  const observers = new Map<Connection, Observer>();
  const tell = ({ workflowId, status }: BuiltMachine, finding: Finding): Promise<unknown> =>
    signals.signalIfRunning(workflowId, 'observed', { ...finding, attempt: status.attempt } satisfies Observation);

  for (;;) {
    for (const [connection, group] of await machines.list()) {
      const observer = observers.get(connection) ?? new Observer(() => clients.connect(connection), tell);
      observers.set(connection, observer);
      observer.startRound(group);
    }
    await delay(INTERVAL_MS, undefined, { signal: cancellationSignal() });
  }
}

/** One per connection, so that a slow cluster holds up no other. */
class Observer {
  readonly #connect: () => Promise<ProxmoxApi>;
  readonly #tell: (machine: BuiltMachine, finding: Finding) => Promise<unknown>;
  /** For VMs that were taken over and bear no tag of ours: how the inventory showed each when its UUID was read. */
  readonly #vouchedFor = new Map<string, string>();
  #busy = false;
  #failingSince: number | undefined;

  constructor(connect: () => Promise<ProxmoxApi>, tell: (machine: BuiltMachine, finding: Finding) => Promise<unknown>) {
    this.#connect = connect;
    this.#tell = tell;
  }

  startRound(machines: BuiltMachine[]): void {
    if (this.#busy) return;
    this.#busy = true;
    this.#round(machines)
      .catch((error: unknown) => void log.warn('A round of observation failed', { error }))
      .finally(() => (this.#busy = false));
  }

  async #round(machines: BuiltMachine[]): Promise<void> {
    const started = Date.now();
    const examine = await this.#readInventory().catch((error: unknown) => {
      if (!(error instanceof ReasonError)) throw error;
      this.#failingSince ??= started;
      const lasting = Date.now() - this.#failingSince > PATIENCE_MS;
      return (machine: BuiltMachine) => Promise.resolve(lasting ? unknown(machine, error) : undefined);
    });
    for (const machine of machines) {
      const finding = await examine(machine);
      if (finding && isNews(machine, finding)) await this.#tell(machine, finding);
    }
  }

  async #readInventory(): Promise<(machine: BuiltMachine) => Promise<Finding | undefined>> {
    const api = await this.#connect();
    const [nodes, guests] = await Promise.all([api.nodes(), api.guests()]);
    this.#failingSince = undefined;
    const online = new Set(nodes.filter(({ status }) => status === 'online').map(({ node }) => node));
    const byVmid = new Map(guests.map((guest) => [guest.vmid, guest]));

    return async (machine) => {
      const { vmid, phase, since } = machine.status;
      const guest = byVmid.get(vmid ?? 0);
      if (guest && !online.has(guest.node)) return unknown(machine, hostOffline(guest));
      if (phase === 'Running' && Date.now() - since < SAMPLE_AGE_MS) return undefined;
      if (guest && this.#looksUnchanged(machine, guest)) return undefined;
      const finding = await confirm(api, machine);
      if (guest && finding?.phase === phase) this.#vouchedFor.set(machine.workflowId, looksOf(guest));
      return finding;
    };
  }

  #looksUnchanged({ workflowId, ref, status }: BuiltMachine, guest: GuestEntry): boolean {
    const known = guest.tags.includes(machineTag(status.cluster, ref));
    const phase = guest.status === 'stopped' ? 'Stopped' : guest.status === 'unknown' ? undefined : 'Running';
    const same = guest.node === status.host && phase === status.phase;
    return same && (known || this.#vouchedFor.get(workflowId) === looksOf(guest));
  }
}

const looksOf = ({ name, tags }: GuestEntry): string => JSON.stringify([name, tags]);

const isNews = ({ status }: BuiltMachine, { phase, host, why }: Finding): boolean =>
  phase !== status.phase || host !== status.host || (phase === 'Unknown' && why?.reason !== status.reason);

/** The inventory only raises a suspicion; the VM's own config and state decide. */
async function confirm(api: ProxmoxApi, machine: BuiltMachine): Promise<Finding | undefined> {
  const { host, vmid, providerID } = machine.status;
  if (host === null || vmid === null || providerID === null) return undefined;
  try {
    const found = await locate(api, { uuid: uuidOfProviderId(providerID), placement: { host, vmid }, stage: 'seen' });
    if (found.state !== 'ours') return { phase: 'Failed', host, why: plain(vmMissing(vmid, found.state)) };
    const vm = await sight(api, found);
    return { phase: vm.running ? 'Running' : 'Stopped', host: vm.host };
  } catch (error) {
    if (!(error instanceof ReasonError)) throw error;
    const passing = kindOf(error.reason) === 'passing' && error.reason !== 'HostOffline';
    return passing ? undefined : unknown(machine, error);
  }
}

const plain = ({ reason, message }: Explained): Explained => ({ reason, message });

const unknown = ({ status }: BuiltMachine, why: Explained): Finding => ({
  phase: 'Unknown',
  host: status.host ?? '',
  why: plain(why),
});

const hostOffline = ({ node, vmid }: GuestEntry): Explained => ({
  reason: 'HostOffline',
  message: `${node} is offline, so the state of VM ${vmid} is unknown. Nothing is rebuilt; bring the host back.`,
});
