// The planner: from what a pool has, to the next members that leave and join.
import { isAsked } from '../link.ts';
import { overridesFor, vetoesIn } from './consent.ts';
import { budgetOf, countAsGoing, standingOf, whyMustStay, type Budget, type Standing } from './disruption.ts';
import { hasOwnServers, isSuperseded, mayAddServer } from './joining.ts';
import {
  assessMembers,
  countOf,
  finishedIn,
  hasServers,
  isHeld,
  isOnOfflineHost,
  replicasOf,
  takenMemberOf,
  updatedIn,
  type AssessedMember,
} from './member-health.ts';
import { askedInPlace, isLeaving, leavingOf, takesRoom, type Member } from './member.ts';
import { freeNames, isBeyondReplicas } from './ordinals.ts';
import type { PoolRecord } from './record.ts';
import { Roster, wasNeverBuilt } from './roster.ts';
import { isOrdinal } from './spec.ts';
import { provenIn } from './succession.ts';
import { zonesToFill } from './zones.ts';

export interface MemberPlan {
  remove: Member[];
  /** The zone of each new member. */
  create: (string | undefined)[];
  /** Those that would go, once it is proved that their successors can be built. */
  unproven: Member[];
  /** The one new member is a spare. */
  isSpare?: boolean;
  hold?: PoolRecord['hold'];
}

export function planPool(pool: PoolRecord, now: number): MemberPlan {
  if (pool.deleting) return { remove: pool.members.filter((member) => !isLeaving(member)), create: [], unproven: [] };
  if (!pool.searched || takenMemberOf(pool)) return { remove: [], create: [], unproven: [] };
  const budget = budgetOf(pool.spec, replicasOf(pool));
  const [vetoOf, isProven] = [vetoesIn(pool), provenIn(pool)];
  const going = new Going(pool, now);
  const { remove } = going;
  const unproven: Member[] = [];

  const free = pool.members.filter((member) => !isLeaving(member) && !vetoOf(member));
  const superseded = free.filter((member) => isSuperseded(pool, member));
  if (superseded.length > 0)
    return { remove: superseded.filter((member) => going.allows(member)), create: [], unproven, hold: going.hold };
  // A member on an offline host halts all else, and so does a server that is down. One that someone wants replaced goes first.
  const isInTheWay = (member: Member): boolean =>
    isOnOfflineHost(member) || (hasOwnServers(pool) && !going.isAvailable(member));
  const stranded = isHeld(pool) ? [] : free.filter((member) => member.state.is === 'toReplace' && isInTheWay(member));
  const surplus = free.filter(({ name }) => isBeyondReplicas(pool, name));
  for (const member of stranded.filter((one) => !surplus.includes(one)))
    if (going.allows(member)) going.take(member, isProven(member) ? undefined : unproven);
  // Those that are down already go first, since they cost nothing. Of the others, the highest number does.
  const highestFirst = surplus.sort((a, b) => b.name.localeCompare(a.name, 'en', { numeric: true }));
  for (const member of highestFirst.sort((a, b) => Number(going.isAvailable(a)) - Number(going.isAvailable(b))))
    if (going.allows(member)) going.take(member);

  const all = assessMembers(pool, now).filter(
    ({ member }) => !remove.has(member) && !isBeyondReplicas(pool, member.name),
  );
  const spares = all.filter(({ member }) => member.state.is === 'spare');
  const regulars = all.filter(({ member }) => member.state.is !== 'spare');
  const needsSpare =
    !!pool.spec.update &&
    !isOrdinal(pool.spec) &&
    budget.minAvailable === budget.replicas &&
    isRestarting(regulars, spares);
  for (const { member, updated } of spares) if ((!needsSpare || !updated) && going.allows(member)) going.take(member);

  const roster = new Roster(regulars, (member) => !!vetoOf(member) || unproven.includes(member));
  let built = countOf(regulars, ({ member }) => member.status.built);
  for (;;) {
    const next = roster.takeFirstToLeave(dispensableIn(roster, budget, isHeld(pool)));
    if (!next || !going.allows(next.member)) break;
    const needsSuccessor = next.member.status.built && --built < budget.replicas && !next.updated;
    going.take(next.member, needsSuccessor && !isProven(next.member) ? unproven : undefined);
  }

  const staying = regulars.filter(({ member }) => !remove.has(member));
  const updated = staying.filter((one) => one.updated).map(({ member }) => member);
  const lasting = countOf(staying, (one) => one.updated || !!vetoOf(one.member));
  const stands = isHalted(staying) || isHeld(pool);
  const wanted = budget.replicas - (stands ? staying.length : lasting);
  const present = countOf(pool.members, takesRoom);
  const names = isOrdinal(pool.spec) ? freeNames(pool).length : Infinity;
  const seats = hasOwnServers(pool) ? Number(remove.size === 0 && mayAddServer(pool, staying)) : Infinity;
  const room = Math.min(budget.maxTotal - present, names, seats);
  const isSpare = needsSpare && spares.length === 0 && wanted <= 0 && !stands;
  const create = zonesToFill(pool.spec.zones, updated, Math.min(isSpare ? 1 : wanted, room));
  return { remove: [...remove], create, unproven, isSpare, hold: going.hold };
}

/** Whether a round with this plan may begin a drain, or end one in a way that the other members must make up for. */
export function takesMemberDown(pool: PoolRecord, { remove }: MemberPlan): boolean {
  const isDraining = (member: Member): boolean =>
    leavingOf(member)?.step === 'drain' && member.status.built && hasServers(pool);
  const isNext = (member: Member): boolean =>
    (!!member.status.awaitsPool && !isAsked(member.link, 'turn')) || isDraining(member);
  return !pool.deleting && (remove.some(({ status }) => status.built) || pool.members.some(isNext));
}

/** Whether a rollout has members left to take down. */
export function needsNewVmsOrRestarts(pool: PoolRecord): boolean {
  const [isUpdated, isFinished] = [updatedIn(pool), finishedIn(pool)];
  return pool.members.some(
    (member) => member.status.built && !isLeaving(member) && !(pool.spec.update ? isFinished : isUpdated)(member),
  );
}

/** The members that one round takes. Each counts as gone when the rule is asked about the next. */
class Going {
  readonly remove = new Set<Member>();
  hold: PoolRecord['hold'];
  readonly #pool: PoolRecord;
  readonly #standing: Standing;

  constructor(pool: PoolRecord, now: number) {
    this.#pool = pool;
    this.#standing = standingOf(pool, now);
  }

  isAvailable(member: Member): boolean {
    return this.#standing.available.has(member);
  }

  allows(member: Member): boolean {
    const hold = whyMustStay(
      member,
      { ends: 'destroyed', ...overridesFor(this.#pool, member) },
      this.#pool,
      this.#standing,
    );
    this.hold ??= hold && { ...hold, member: member.name };
    return !hold;
  }

  /** Give `unproven` for one that goes only once its successor is proved. */
  take(member: Member, unproven?: Member[]): void {
    if (unproven) unproven.push(member);
    else this.remove.add(member);
    countAsGoing(this.#standing, member);
  }
}

/** From when a member first waits for a restart, until the last one is available again. */
const isRestarting = (staying: AssessedMember[], spares: AssessedMember[]): boolean =>
  staying.some(
    ({ member, health }) =>
      member.status.restartNeeded ||
      (spares.length > 0 &&
        (askedInPlace(member) || member.status.operation || member.status.awaitsPool || health === 'notReady')),
  );

/** A failed new member says that the template may be bad, and an unknown member that the counts may be. */
const halts = ({ updated, health }: AssessedMember): boolean =>
  health === 'unknown' || (updated && health === 'failed');

export const isHalted = (assessed: AssessedMember[]): boolean => assessed.some(halts);

/** Those among which a scale-down must choose, even while a rollout is halted; and those that a rollout can spare. */
function dispensableIn(roster: Roster, budget: Budget, isOnHold: boolean): (one: AssessedMember) => boolean {
  if (roster.count(() => true) > budget.maxTotal) return () => true;
  const tooManyUpdated = roster.count(({ updated }) => updated) > budget.replicas;
  const sparesOutdated = !isOnHold && canSpareOutdated(roster, budget);
  return (one) => (one.updated ? tooManyUpdated : sparesOutdated || wasNeverBuilt(one));
}

function canSpareOutdated(roster: Roster, budget: Budget): boolean {
  if (roster.count(halts) > 0) return false;
  // An outdated member that is unavailable counts here, or a passing outage would let all of them go at once.
  const counted = roster.count(({ updated, health }) => !updated || health === 'available');
  return counted > (awaitsFirstSuccess(roster, budget) ? budget.replicas : budget.minAvailable);
}

/** Where it can surge, a rollout spends none of `maxUnavailable` before one new member has shown that it works. */
const awaitsFirstSuccess = (roster: Roster, { replicas, maxTotal }: Budget): boolean =>
  maxTotal > replicas &&
  roster.count(({ updated, health }) => updated && ['available', 'noRoom'].includes(health)) === 0;
