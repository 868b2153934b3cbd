// The fewest migrations that spread each group of machines as evenly as the scheduler's rules allow. It only reads.
import type { Move } from '../../core/hosts.ts';
import type { ObjectRef } from '../../core/ids.ts';
import { hasVm, type ListedMachine } from '../../core/machine/status.ts';
import { groupBy } from '../../core/maps.ts';
import type { Explained } from '../../core/reasons.ts';
import type { Guest, Inventory } from '../../core/scheduler/inventory.ts';
import { place } from '../../core/scheduler/place.ts';
import type { Reservation } from '../../core/scheduler/placement.ts';
import type { PlacementRequest } from '../../core/scheduler/protocol.ts';
import type { SchedulerSettings } from '../../core/scheduler/rules.ts';
import { Tally } from '../../core/scheduler/usage.ts';
import { isGroupTag } from '../marks.ts';

export interface SpreadPlan {
  moves: Required<Move>[];
  /** Those that still crowd a host afterwards, and are tied to it. */
  tied: { ref: ObjectRef; host: string; why: Explained }[];
}

/** It has neither if the VM is not on that host. */
export interface Departure {
  request?: PlacementRequest;
  why?: Explained;
}

interface Options {
  /** Called only for a machine that may have to move. */
  examine: (machine: ListedMachine, from: string) => Promise<Departure>;
  settings: SchedulerSettings;
  askedPerHost?: number;
}

/** Whether one of the `open` hosts has two machines fewer than some other host. `hosts` has an entry for each machine. */
export function isUneven(hosts: string[], open: string[]): boolean {
  const counts = tallyOf(hosts);
  return hosts.some((host) => isCrowded(host, counts, open));
}

const isCrowded = (host: string, counts: Tally, open: string[]): boolean =>
  open.some((other) => counts.of(other) + 1 < counts.of(host));

function tallyOf(hosts: string[]): Tally {
  const counts = new Tally();
  for (const host of hosts) counts.add(host);
  return counts;
}

/** Only `machines` move, though every VM with their group's tag counts. */
export async function planSpread(
  inventory: Inventory,
  machines: ListedMachine[],
  { examine, settings, askedPerHost = Infinity }: Options,
): Promise<SpreadPlan> {
  const plan: SpreadPlan = { moves: [], tied: [] };
  const reservations: Reservation[] = [];
  const open = inventory.hosts.flatMap((one) => (one.unavailable || one.cordoned || one.maintenance ? [] : one.name));
  const byVmid = new Map(machines.filter(({ status }) => hasVm(status)).map((one) => [one.status.vmid, one]));

  /** Where the scheduler would put it, which is the emptiest host that can take it. */
  async function placeAnew(machine: ListedMachine, from: string): Promise<Reservation | Explained | undefined> {
    const { request, why } = await examine(machine, from);
    if (!request) return why;
    const [decision] = place(inventory, reservations, [request], settings);
    return decision && 'placement' in decision ? { ...request, placement: decision.placement } : undefined;
  }

  async function spreadGroup(guests: Guest[]): Promise<void> {
    const counts = tallyOf(guests.map(({ host }) => host));
    const movable = groupBy(
      guests.filter(({ vmid }) => byVmid.has(vmid)),
      ({ host }) => host,
    );
    const candidates = [...movable.values()].flatMap((some) => some.sort(newestFirst).slice(0, askedPerHost));
    const takeFromFullest = (): Guest | undefined =>
      candidates.sort((a, b) => counts.of(b.host) - counts.of(a.host)).shift();
    const tied: SpreadPlan['tied'] = [];

    for (let guest; (guest = takeFromFullest()) && isCrowded(guest.host, counts, open);) {
      const [machine, from] = [byVmid.get(guest.vmid) as ListedMachine, guest.host];
      const place = await placeAnew(machine, from);
      if (place && 'reason' in place) tied.push({ ref: machine.ref, host: from, why: place });
      else if (place && isCrowded(from, counts, [place.placement.host])) {
        reservations.push(place);
        counts.add(from, -1);
        counts.add(place.placement.host);
        plan.moves.push({ ref: machine.ref, from, to: place.placement.host });
      }
    }
    plan.tied.push(...tied.filter(({ host }) => isCrowded(host, counts, open)));
  }

  for (const [tag, guests] of groupBy(inventory.guests, ({ tags }) => tags.find(isGroupTag)))
    if (tag) await spreadGroup(guests);
  return plan;
}

const newestFirst = (a: Guest, b: Guest): number => b.vmid - a.vmid;
