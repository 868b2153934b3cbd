// Notices what becomes of built VMs. It writes nothing to Proxmox, and tells only of machines that have changed.
import { uuidOfProviderId } from '../core/ids.ts';
import { isTakenOver } from '../core/installation.ts';
import { nameVms } from '../core/machine/claim.ts';
import type { Observation } from '../core/machine/observation.ts';
import { isOnOwnRecord, isOutdated } from '../core/machine/outdated.ts';
import { isOperated, type ListedMachine } from '../core/machine/status.ts';
import { kindOf, ReasonError, type Explained } from '../core/reasons.ts';
import type { ProxmoxApi } from './client/index.ts';
import type { GuestEntry, NodeEntry } from './client/replies.ts';
import { frozen, isFrozen } from './health.ts';
import { seemsOthers } from './installation.ts';

import { machineTag } from './marks.ts';
import { pendingFields } from './vm/compare.ts';
import { findCopies, requireNoSuccessor } from './vm/copies.ts';
import { locate, vmMissing } from './vm/locate.ts';
import { observeVm } from './vm/observe.ts';
import { requireCurrentRecord } from './vm/outdated.ts';
import { tagsIn } from './vm/read-config.ts';

/** The inventory shows a VM as it was up to 14 s ago, so one that has just started would only raise false alarms. */
const SAMPLE_AGE_MS = 15_000;
/** A cluster may be silent for this long before its machines show as `Unknown`. */
const PATIENCE_MS = 15_000;

export type ObservedState = Omit<Observation, 'attempt'>;

/** What a round has read of the cluster. */
export interface Sighting {
  api: ProxmoxApi;
  nodes: NodeEntry[];
  guests: GuestEntry[];
}

/** One per connection, so that a slow cluster holds up no other. */
export class Observer {
  readonly #connect: () => Promise<ProxmoxApi>;
  readonly #tell: (machine: ListedMachine, state: ObservedState) => Promise<unknown>;
  readonly #onSighting: (seen: Sighting) => void;
  /** How the inventory showed each VM when its UUID was read. A tag proves nothing, since the record may be a restored one. */
  readonly #vouchedFor = new Map<string, string>();
  /** For VMs with a change that waits for a restart: how long each had been up at the last round. */
  readonly #uptimes = new Map<string, number>();
  #busy = false;
  #failingSince: number | undefined;

  constructor(
    connect: () => Promise<ProxmoxApi>,
    tell: (machine: ListedMachine, state: ObservedState) => Promise<unknown>,
    onSighting: (seen: Sighting) => void,
  ) {
    this.#connect = connect;
    this.#tell = tell;
    this.#onSighting = onSighting;
  }

  /** Does nothing while the last round is still under way. */
  async observe(machines: ListedMachine[]): Promise<void> {
    if (this.#busy) return;
    this.#busy = true;
    await this.#round(machines).finally(() => (this.#busy = false));
  }

  async #round(machines: ListedMachine[]): Promise<void> {
    const started = Date.now();
    const examine = await this.#readInventory().catch((error: unknown) => {
      if (!(error instanceof ReasonError)) throw error;
      this.#failingSince ??= started;
      const lasting = Date.now() - this.#failingSince > PATIENCE_MS;
      return (machine: ListedMachine) => Promise.resolve(lasting ? unknown(machine, error) : undefined);
    });
    for (const machine of machines) {
      const state = await examine(machine);
      if (state && isNews(machine, state)) await this.#tell(machine, state);
    }
  }

  async #readInventory(): Promise<(machine: ListedMachine) => Promise<ObservedState | undefined>> {
    const api = await this.#connect();
    const [nodes, guests, clusterId] = await Promise.all([api.nodes(), api.guests(), api.clusterId()]);
    this.#failingSince = undefined;
    this.#onSighting({ api, nodes, guests });
    const online = new Set(nodes.filter(({ status }) => status === 'online').map(({ node }) => node));
    const byVmid = new Map(guests.map((guest) => [guest.vmid, guest]));

    return async (machine) => {
      const { vmid, phase, since } = machine.status;
      // Another cluster's inventory says nothing, and a machine may have yet to learn which is its own.
      const guest = machine.vm?.clusterId === clusterId ? byVmid.get(vmid ?? 0) : undefined;
      if (guest && !online.has(guest.node)) return unknown(machine, hostOffline(guest));
      // An operation reads its VM itself.
      if (isOperated(machine.status))
        return guest && phase === 'Unknown' ? { phase: 'Running', host: guest.node } : undefined;
      const mayBeTaken = guest && seemsOthers(api, guest);
      if (phase === 'Running' && Date.now() - since < SAMPLE_AGE_MS && !mayBeTaken) return undefined;
      if (guest && !this.#mayHaveRestarted(machine, guest) && this.#looksUnchanged(machine, guest)) return undefined;
      const state = await confirm(api, machine, guests);
      if (guest && state?.phase === phase && !state.untagged)
        this.#vouchedFor.set(machine.workflowId, looksOf(guest, machine));
      return state;
    };
  }

  #mayHaveRestarted({ workflowId, status }: ListedMachine, { uptime }: GuestEntry): boolean {
    const before = this.#uptimes.get(workflowId) ?? Infinity;
    if (status.restartNeeded) this.#uptimes.set(workflowId, uptime);
    else this.#uptimes.delete(workflowId);
    return !!status.restartNeeded && uptime < before;
  }

  #looksUnchanged(machine: ListedMachine, guest: GuestEntry): boolean {
    const { workflowId, ref, status } = machine;
    const known = guest.tags.includes(machineTag(status.cluster, ref));
    if (!known && wantsTag(machine)) return false;
    const phase = guest.status === 'stopped' ? 'Stopped' : guest.status === 'running' ? 'Running' : undefined;
    const same = guest.node === status.host && phase === status.phase;
    return same && this.#vouchedFor.get(workflowId) === looksOf(guest, machine);
  }
}

const looksOf = ({ name, tags }: GuestEntry, { status }: ListedMachine): string =>
  JSON.stringify([name, tags, status.providerID]);

/** A machine that has failed to put a tag back tries again by itself. */
const wantsTag = ({ vm }: ListedMachine): boolean => !!vm?.keepsTag && !vm.isRetagging;

function isNews(
  { status, vm }: ListedMachine,
  { phase, host, why, clusterId, untagged, restarted }: ObservedState,
): boolean {
  if (untagged || restarted || (clusterId && !vm)) return true;
  return phase !== status.phase || host !== status.host || (phase === 'Unknown' && why?.reason !== status.reason);
}

/** The inventory only raises a suspicion; the VM's own config and state decide. */
async function confirm(
  api: ProxmoxApi,
  machine: ListedMachine,
  guests: GuestEntry[],
): Promise<ObservedState | undefined> {
  const { host, vmid, providerID, cluster, since } = machine.status;
  if (host === null || vmid === null || providerID === null) return undefined;
  try {
    const [uuid, tag] = [uuidOfProviderId(providerID), machineTag(cluster, machine.ref)];
    const placement = { host, vmid };
    const found = await locate(api, { uuid, clusterId: machine.vm?.clusterId, placement, stage: 'seen' });
    if (found.state !== 'ours') {
      await requireNoSuccessor(api, machine, guests);
      if (isOnOwnRecord(machine.ref, machine.status.pool))
        await requireCurrentRecord(api, { ref: machine.ref, cluster, uuid, vmid, since });
      const copies = await findCopies(api, { uuid, tag, name: machine.ref.name }, []);
      return { phase: 'Failed', host, why: plain(vmMissing(vmid, found.state, nameVms(copies))) };
    }
    const state = await api.status(found.vm);
    if (isFrozen(state)) return unknown(machine, frozen(found.vm, state.qmpstatus));
    const { running, clusterId, unmarked } = await observeVm(api, found, state.status === 'running');
    const untagged =
      (wantsTag(machine) && !tagsIn(found.config).includes(tag)) || (unmarked && !machine.vm?.isRetagging);
    const current = machine.status.restartNeeded && (await api.config(found.vm, { current: true }));
    const restarted = current && pendingFields(current, found.config, vmid).length === 0;
    return { phase: running ? 'Running' : 'Stopped', host: found.vm.host, clusterId, untagged, restarted };
  } catch (error) {
    if (!(error instanceof ReasonError)) throw error;
    if (isTakenOver(error) || isOutdated(error)) return { phase: 'Failed', host, why: plain(error) };
    const passing = kindOf(error.reason) === 'passing' && error.reason !== 'HostOffline';
    return passing ? undefined : unknown(machine, error);
  }
}

const plain = ({ reason, message }: Explained): Explained => ({ reason, message });

const unknown = ({ status }: ListedMachine, why: Explained): ObservedState => ({
  phase: 'Unknown',
  host: status.host ?? '',
  why: plain(why),
});

const hostOffline = ({ node, vmid }: GuestEntry): Explained => ({
  reason: 'HostOffline',
  message: `${node} is offline, so the state of VM ${vmid} is unknown. Bring the host back.`,
});
