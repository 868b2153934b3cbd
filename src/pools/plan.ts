// The planner: from what a pool has, to the next members that leave and join.
import type { Member, PoolRecord } from '../model/pool-record.ts';
import type { PoolSpec } from '../model/pool.ts';
import {
  countOf,
  HEALTHS,
  isBlind,
  isOnOfflineHost,
  replicasOf,
  assessMembers,
  type AssessedMember,
} from './member-health.ts';
import { freeNames, isBeyondReplicas } from './ordinals.ts';
import { zonesToFill } from './zones.ts';

export interface Budget {
  replicas: number;
  maxTotal: number;
  minAvailable: number;
}

export interface MemberPlan {
  remove: Member[];
  /** The zone of each new member. */
  create: (string | undefined)[];
  /** The one new member is a spare. */
  isSpare?: boolean;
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

export function planPool(pool: PoolRecord, now: number): MemberPlan {
  if (pool.deleting) return { remove: pool.members.filter(({ leaving }) => !leaving), create: [] };
  if (!pool.searched) return { remove: [], create: [] };
  const budget = budgetOf(pool.spec, replicasOf(pool));
  const blind = isBlind(pool) && budget.replicas > 0;

  // A member on an offline host halts all else, so one that someone wants replaced goes at once.
  const remove = pool.members.filter((member) => member.replace && !member.leaving && isOnOfflineHost(member));
  const isSpared = ({ status }: Member): boolean =>
    blind && (status.phase === 'Running' || (status.built && !!pool.spec.requireKubeconfig));
  remove.push(
    ...pool.members.filter(
      (member) =>
        !member.leaving && !remove.includes(member) && isBeyondReplicas(pool, member.name) && !isSpared(member),
    ),
  );
  const all = assessMembers(pool, now).filter(({ member }) => !remove.includes(member));
  const spares = all.filter(({ member }) => member.spare);
  let staying = all.filter(({ member }) => !member.spare);
  const needsSpare =
    !!pool.spec.update && !pool.spec.naming && budget.minAvailable === budget.replicas && isRestarting(staying, spares);
  remove.push(...spares.filter(({ updated }) => !needsSpare || !updated).map(({ member }) => member));
  for (;;) {
    // While Nodes cannot be read, there is no telling which running members the pool can spare.
    const dispensable = [...neverBuilt(staying), ...surplus(staying, budget), ...replaceable(staying, budget)];
    const next = firstToLeave(dispensable, staying);
    if (!next || isSpared(next.member)) break;
    remove.push(next.member);
    staying = staying.filter((one) => one !== next);
  }

  const updated = staying.filter((one) => one.updated).map(({ member }) => member);
  const wanted = budget.replicas - (isHalted(staying) ? staying : updated).length;
  // Those that are leaving count until their VMs are gone.
  const present = countOf(pool.members, ({ leaving }) => leaving?.step !== 'removeNode' && !leaving?.stranded);
  const room = Math.min(budget.maxTotal - present, pool.spec.naming ? freeNames(pool).length : Infinity);
  const isSpare = needsSpare && spares.length === 0 && wanted <= 0 && !isHalted(staying);
  return { remove, create: zonesToFill(pool.spec.zones, updated, Math.min(isSpare ? 1 : wanted, room)), isSpare };
}

/** From when a member first waits for a restart, until the last one is available again. */
const isRestarting = (staying: AssessedMember[], spares: AssessedMember[]): boolean =>
  staying.some(
    ({ member: { status, asked }, health }) =>
      status.restartNeeded || (spares.length > 0 && (asked || status.operation || health === 'notReady')),
  );

/** A failed new member says that the template may be bad, and an unknown member that the counts may be. */
export const isHalted = (assessed: AssessedMember[]): boolean =>
  assessed.some(({ updated, health }) => health === 'unknown' || (updated && health === 'failed'));

/** Outdated before they ever ran, so nothing depends on them. */
const neverBuilt = (assessed: AssessedMember[]): AssessedMember[] =>
  assessed.filter(({ updated, health, member }) => !updated && !member.status.built && health !== 'unknown');

/** Those among which a scale-down must choose. It goes on even while a rollout is halted. */
function surplus(assessed: AssessedMember[], { replicas, maxTotal }: Budget): AssessedMember[] {
  if (assessed.length > maxTotal) return assessed;
  const updated = assessed.filter((one) => one.updated);
  return updated.length > replicas ? updated : [];
}

/** The outdated members, if the rollout can spare the weakest of them. */
function replaceable(assessed: AssessedMember[], budget: Budget): AssessedMember[] {
  if (isHalted(assessed)) return [];
  // An outdated member that is unavailable counts here, or a passing outage would let all of them go at once.
  const counted = countOf(assessed, ({ updated, health }) => !updated || health === 'available');
  const floor = awaitsProof(assessed, budget) ? budget.replicas : budget.minAvailable;
  return counted > floor ? assessed.filter(({ updated }) => !updated) : [];
}

/** Where it can surge, a rollout spends none of `maxUnavailable` before one new member has shown that it works. */
const awaitsProof = (assessed: AssessedMember[], { replicas, maxTotal }: Budget): boolean =>
  maxTotal > replicas && !assessed.some(({ updated, health }) => updated && ['available', 'noRoom'].includes(health));

/** The least healthy; then outdated before updated; then from the fullest zone and host; then the oldest. */
function firstToLeave(candidates: AssessedMember[], all: AssessedMember[]): AssessedMember | undefined {
  if (candidates.length === 0) return undefined;
  const inZone = tally(all.map(({ member }) => member.zone));
  const onHost = tally(all.map(({ member }) => member.status.host));
  const compare = (a: AssessedMember, b: AssessedMember): number =>
    HEALTHS.indexOf(a.health) - HEALTHS.indexOf(b.health) ||
    Number(a.updated) - Number(b.updated) ||
    inZone(b.member.zone) - inZone(a.member.zone) ||
    onHost(b.member.status.host) - onHost(a.member.status.host);
  return candidates.reduce((first, one) => (compare(first, one) <= 0 ? first : one));
}

function tally<Key>(keys: Key[]): (key: Key) => number {
  const counts = new Map<Key, number>();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return (key) => counts.get(key) ?? 0;
}
