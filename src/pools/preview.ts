import type { ObjectRef } from '../model/ids.ts';
import type { MachineSpec } from '../model/machine-spec.ts';
import type { Member, PoolRecord } from '../model/pool-record.ts';
import type { PoolInput } from '../model/pool.ts';
import { memberSpec, retiringIn } from './member-spec.ts';
import { planPool } from './plan.ts';
import { acceptPlan, acceptSearch, acceptSpec, newRecord } from './record.ts';
import { updatedIn } from './member-health.ts';

export interface Change {
  action: 'create' | 'remove';
  ref: ObjectRef;
  why: string;
  /** Only for a member that would be built at once. Where later ones go depends on what has left by then. */
  spec?: MachineSpec;
}

/** Each round walks all members. After so many, the rest of a rollout is planned in one go. */
const EXACT_ROUNDS = 200;

/** What applying would create and remove, in order: the planner itself, run in a world where all goes well. */
export function previewPool(
  { ref, spec }: PoolInput,
  existing: PoolRecord | undefined,
  now: number,
  unclaimed: { name: string; host: string }[] = [],
): Change[] {
  const pool = existing ? structuredClone(existing) : newRecord({ ref, spec });
  acceptSpec(pool, { spec, adopt: true }, now);
  if (!pool.searched) acceptSearch(pool, unclaimed, now);
  const isUpdated = updatedIn(pool);
  // Placing these finds their VMs, and so says whether they would be taken over.
  const changes = pool.members
    .filter(({ launch }) => launch === 'adopt')
    .map(({ name }): Change => ({ action: 'create', ref: { ...ref, name }, why: 'found', spec: spec.template }));
  if (changes.length > 0) succeed(pool);
  const change = (action: Change['action'], { name, zone }: Member, why: string): Change => ({
    action,
    ref: { ...ref, name },
    why: zone ? `${why}, zone ${zone}` : why,
  });
  for (let round = 0; ; round++) {
    if (round === EXACT_ROUNDS) pool.spec = { ...pool.spec, maxUnavailable: '100%' };
    const plan = planPool(pool, now);
    if (round > 0 && plan.remove.length + plan.create.length === 0) return changes;
    acceptPlan(pool, plan, now);
    for (const member of plan.remove) {
      const why = isUpdated(member)
        ? 'scaled down'
        : member.replace
          ? 'asked for'
          : member.misplaced
            ? 'zones changed'
            : 'template changed';
      changes.push(change('remove', member, why));
    }
    const retiring = retiringIn(pool);
    for (const member of pool.members.slice(pool.members.length - plan.create.length)) {
      const atOnce = round === 0 ? memberSpec(pool, member, retiring) : undefined;
      changes.push({ ...change('create', member, 'new member'), spec: atOnce });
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
      status: { ...member.status, phase: 'Running', built: true, operation: undefined, restartNeeded: undefined },
      asked: undefined,
      oldBootId: undefined,
      node: { state: 'Ready' },
    }));
}
