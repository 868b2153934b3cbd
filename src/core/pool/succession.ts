// What must be proved before members go: that a host has room for each of their successors, and has its image.
import { digestOf } from '../digest.ts';
import type { Succession } from '../machine/successors.ts';
import { assessMembers, countOf, replicasOf } from './member-health.ts';
import { memberSpec, retiringIn } from './member-spec.ts';
import { isLeaving, takesRoom, type Member } from './member.ts';
import { freeNames, isBeyondReplicas } from './ordinals.ts';
import type { PoolRecord } from './record.ts';
import { isOrdinal } from './spec.ts';
import { zonesToFill } from './zones.ts';

/** Whether the proof of the last round covers a member. */
export function provenIn({ proof }: PoolRecord): (member: Pick<Member, 'name'>) => boolean {
  const names = new Set(proof?.state === 'proven' ? proof.members : []);
  return ({ name }) => names.has(name);
}

/** Members that are still to be built compete for the same room, so they are placed too. */
export function successionOf(pool: PoolRecord, next: Member[], now: number): Succession {
  const { ref, spec, images } = pool;
  const isNext = new Set(next);
  const staying = assessMembers(pool, now).filter(({ member }) => !isNext.has(member));
  const unbuilt = staying.filter(({ member }) => !member.status.built);
  const leaving = pool.members.filter((member) => isLeaving(member) && takesRoom(member));
  // One that waits for room is as good a successor as any, unless names matter.
  const rivals = countOf(unbuilt, ({ health }) => isOrdinal(spec) || health !== 'noRoom');
  const missing = replicasOf(pool) - (staying.length - unbuilt.length);
  const wanted = Math.max(0, Math.min(missing, next.length + leaving.length + rivals));

  const updated = staying.filter(({ updated }) => updated).map(({ member }) => member);
  const zones = [
    ...unbuilt.map(({ member }) => member.zone),
    ...zonesToFill(spec.zones, updated, wanted - unbuilt.length),
  ].slice(0, wanted);
  const retiring = retiringIn(pool);
  const coming = [...new Set([...next, ...leaving, ...unbuilt.map(({ member }) => member)].map(({ name }) => name))];
  return {
    ref,
    successors: [...new Set(zones)].map((zone) => ({
      spec: memberSpec(pool, { zone }, retiring),
      count: countOf(zones, (one) => one === zone),
    })),
    ...(isOrdinal(spec) && { names: [...coming.filter((name) => !isBeyondReplicas(pool, name)), ...freeNames(pool)] }),
    image: images[digestOf(spec.template.vm.image)],
    going: [...next, ...leaving, ...unbuilt.map(({ member }) => member)].flatMap(({ status: { host, vmid } }) =>
      host && vmid ? [{ host, vmid }] : [],
    ),
  };
}
