// A pool's record, reduced to what the planner needs.
import type { Member, PoolRecord } from '../model/pool-record.ts';
import { parseMemberName, revisionOf } from './names.ts';

/** In the order in which a scale-down takes them. */
export const HEALTHS = ['failed', 'noRoom', 'building', 'notReady', 'unknown', 'available'] as const;
export type Health = (typeof HEALTHS)[number];

export interface AssessedMember {
  member: Member;
  updated: boolean;
  health: Health;
}

export const replicasOf = ({ deleting, scaledTo, spec }: PoolRecord): number =>
  deleting ? 0 : (scaledTo ?? spec.replicas);

/** The members that are not leaving, oldest first. */
export function assessMembers(pool: PoolRecord, now: number): AssessedMember[] {
  const isUpdated = updatedIn(pool);
  return pool.members
    .filter(({ leaving }) => !leaving)
    .map((member) => ({ member, updated: isUpdated(member), health: healthOf(member, pool, now) }));
}

export function updatedIn({ ref, spec }: PoolRecord): (member: Member) => boolean {
  const revision = revisionOf(spec);
  return ({ name, misplaced }) => !misplaced && parseMemberName(ref.name, name)?.revision === revision;
}

export const isRetrying = ({ retried, status }: Member): boolean => retried === status.attempt;

/** When a running member with no Node to ask starts to count. */
export const availableAt = ({ status }: Member, { spec }: PoolRecord): number =>
  status.since + spec.minReadySeconds * 1000;

function healthOf(member: Member, pool: PoolRecord, now: number): Health {
  const { phase, reason, built } = member.status;
  if (phase === 'Running') return runningHealth(member, pool, now);
  if ((phase === 'Failed' || phase === 'Stopped') && !isRetrying(member)) return 'failed';
  // A built member that is being taken over or retried may be serving all the while.
  if (built || phase === 'Unknown') return 'unknown';
  return reason === 'NoHostFits' || reason === 'NoVmidFree' ? 'noRoom' : 'building';
}

function runningHealth(member: Member, pool: PoolRecord, now: number): Health {
  switch (pool.workload.access) {
    case 'none':
      return now >= availableAt(member, pool) ? 'available' : 'notReady';
    case 'read':
      if (!member.node) return 'unknown';
      return member.node.state === 'Ready' ? 'available' : 'notReady';
    case 'failed':
      return 'unknown';
  }
}

export const countOf = <T>(items: T[], test: (item: T) => boolean): number => items.filter(test).length;

/** A deletion skips the search for earlier members, unless the pool was told that there may be some. */
export const mustSearch = ({ searched, deleting, adopt }: PoolRecord): boolean =>
  !searched && (!deleting || (adopt === true && !deleting.forget));
