import type { PoolRecord } from '../model/pool-record.ts';
import type { PoolInput } from '../model/pool.ts';
import { planPool } from './plan.ts';
import { acceptPlan, acceptSpec, newRecord } from './record.ts';
import { updatedIn } from './seats.ts';

export interface Change {
  action: 'create' | 'remove';
  name: string;
  zone?: string;
  why: 'new member' | 'template changed' | 'zones changed' | 'scaled down';
}

/** What applying would create and remove, in order: the planner itself, run in a world where all goes well. */
export function previewPool(input: PoolInput, existing: PoolRecord | undefined, now: number): Change[] {
  const pool = { ...(existing ? structuredClone(existing) : newRecord(input)), searched: true };
  acceptSpec(pool, input, now);
  const isUpdated = updatedIn(pool);
  const changes: Change[] = [];
  for (let round = 0; ; round++) {
    const plan = planPool(pool, now);
    if (round > 0 && plan.remove.length + plan.create.length === 0) return changes;
    const known = pool.members.length;
    acceptPlan(pool, plan, now);
    for (const member of plan.remove) {
      const why = isUpdated(member) ? 'scaled down' : member.misplaced ? 'zones changed' : 'template changed';
      changes.push({ action: 'remove', name: member.name, zone: member.zone, why });
    }
    for (const { name, zone } of pool.members.slice(known)) {
      changes.push({ action: 'create', name, zone, why: 'new member' });
    }
    succeed(pool);
  }
}

function succeed(pool: PoolRecord): void {
  pool.workload = { access: 'read' };
  pool.members = pool.members
    .filter(({ leaving }) => !leaving)
    .map((member) => ({
      ...member,
      status: { ...member.status, phase: 'Running', built: true },
      node: { state: 'Ready' },
    }));
}
