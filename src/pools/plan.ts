// The planner: from what a pool has, to the next members that leave and join.
import type { Member, PoolRecord } from '../model/pool-record.ts';
import type { PoolSpec } from '../model/pool.ts';
import { countOf, HEALTHS, replicasOf, seatsOf, type Seat } from './member-health.ts';
import { zonesToFill } from './zones.ts';

export interface Budget {
  replicas: number;
  maxTotal: number;
  minAvailable: number;
}

export interface Plan {
  remove: Member[];
  /** The zone of each new member. */
  create: (string | undefined)[];
}

/** Shares are rounded as Kubernetes rounds them. If both then come to zero nothing could move, so one may be missing. */
export function budgetOf({ maxSurge, maxUnavailable }: PoolSpec, replicas: number): Budget {
  const amount = (value: number | string, round: (share: number) => number): number =>
    String(value).endsWith('%') ? round((parseFloat(String(value)) * replicas) / 100) : Number(value);
  const surge = amount(maxSurge, Math.ceil);
  const unavailable = amount(maxUnavailable, Math.floor) || (surge === 0 ? 1 : 0);
  return {
    replicas,
    maxTotal: replicas === 0 ? 0 : replicas + surge,
    minAvailable: Math.max(0, replicas - unavailable),
  };
}

export function planPool(pool: PoolRecord, now: number): Plan {
  if (pool.deleting) return { remove: pool.members.filter(({ leaving }) => !leaving), create: [] };
  if (!pool.searched) return { remove: [], create: [] };
  const budget = budgetOf(pool.spec, replicasOf(pool));
  const blind = pool.workload.access === 'failed' && budget.replicas > 0;

  let staying = seatsOf(pool, now);
  const remove: Member[] = [];
  for (;;) {
    // While Nodes cannot be read, there is no telling which running members the pool can spare.
    const spare = [...stillborn(staying), ...surplus(staying, budget), ...replaceable(staying, budget)];
    const next = firstToLeave(spare, staying);
    if (!next || (blind && next.member.status.phase === 'Running')) break;
    remove.push(next.member);
    staying = staying.filter((seat) => seat !== next);
  }

  const updated = staying.filter((seat) => seat.updated).map(({ member }) => member);
  const wanted = budget.replicas - (isHalted(staying) ? staying : updated).length;
  // Those that are leaving count until their VMs are gone.
  const room = budget.maxTotal - countOf(pool.members, ({ leaving }) => leaving?.step !== 'removeNode');
  return { remove, create: zonesToFill(pool.spec.zones, updated, Math.min(wanted, room)) };
}

/** A failed new member says that the template may be bad, and an unknown member that the counts may be. */
const isHalted = (seats: Seat[]): boolean =>
  seats.some(({ updated, health }) => health === 'unknown' || (updated && health === 'failed'));

/** Outdated before they ever ran, so nothing depends on them. */
const stillborn = (seats: Seat[]): Seat[] =>
  seats.filter(({ updated, health, member }) => !updated && !member.status.built && health !== 'unknown');

/** Those among which a scale-down must choose. It goes on even while a rollout is halted. */
function surplus(seats: Seat[], { replicas, maxTotal }: Budget): Seat[] {
  if (seats.length > maxTotal) return seats;
  const updated = seats.filter((seat) => seat.updated);
  return updated.length > replicas ? updated : [];
}

/** The outdated members, if the rollout can spare the weakest of them. */
function replaceable(seats: Seat[], budget: Budget): Seat[] {
  if (isHalted(seats)) return [];
  // An outdated member that is unavailable counts here, or a passing outage would let all of them go at once.
  const counted = countOf(seats, ({ updated, health }) => !updated || health === 'available');
  const floor = awaitsProof(seats, budget) ? budget.replicas : budget.minAvailable;
  return counted > floor ? seats.filter(({ updated }) => !updated) : [];
}

/** Where it can surge, a rollout spends none of `maxUnavailable` before one new member has shown that it works. */
const awaitsProof = (seats: Seat[], { replicas, maxTotal }: Budget): boolean =>
  maxTotal > replicas && !seats.some(({ updated, health }) => updated && ['available', 'noRoom'].includes(health));

/** The least healthy; then outdated before updated; then from the fullest zone and host; then the oldest. */
function firstToLeave(candidates: Seat[], all: Seat[]): Seat | undefined {
  if (candidates.length === 0) return undefined;
  const inZone = tally(all.map(({ member }) => member.zone));
  const onHost = tally(all.map(({ member }) => member.status.host));
  const compare = (a: Seat, b: Seat): number =>
    HEALTHS.indexOf(a.health) - HEALTHS.indexOf(b.health) ||
    Number(a.updated) - Number(b.updated) ||
    inZone(b.member.zone) - inZone(a.member.zone) ||
    onHost(b.member.status.host) - onHost(a.member.status.host);
  return candidates.reduce((first, seat) => (compare(first, seat) <= 0 ? first : seat));
}

function tally<Key>(keys: Key[]): (key: Key) => number {
  const counts = new Map<Key, number>();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return (key) => counts.get(key) ?? 0;
}
