// A pool that has had all its disks promises a storage nothing new when it replaces a member.
import { diskBytesOfVm } from '../scheduler/demand.ts';
import { replicasOf, revisionOfMember } from './member-health.ts';
import type { PoolRecord } from './record.ts';

const wantedBytes = (pool: PoolRecord): number => replicasOf(pool) * diskBytesOfVm(pool.spec.template.vm);

/** Called before members go. What a scale-down gives up is not held for later. */
export function noteDiskBytes(pool: PoolRecord): void {
  const most = hasHadItsDisks(pool) ? Infinity : Math.max(builtBytes(pool), pool.diskBytes ?? 0);
  pool.diskBytes = Math.min(wantedBytes(pool), most) || undefined;
}

function builtBytes(pool: PoolRecord): number {
  const built = pool.members.filter(({ status }) => status.built);
  const vms = built.map((member) => pool.earlierVms[revisionOfMember(pool, member)] ?? pool.spec.template.vm);
  return vms.reduce((sum, vm) => sum + diskBytesOfVm(vm), 0);
}

export const hasHadItsDisks = (pool: PoolRecord): boolean => !!pool.diskBytes && pool.diskBytes >= wantedBytes(pool);
