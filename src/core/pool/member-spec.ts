import { digestOf } from '../digest.ts';
import { workflowIdOf } from '../ids.ts';
import { resolve } from '../image.ts';
import { enqueue } from '../link.ts';
import type { MachineInput } from '../machine/record.ts';
import type { MemberUpdate } from '../machine/signals.ts';
import type { MachineSpec } from '../machine/spec.ts';
import { hasHadItsDisks } from './disks.ts';
import { namedDisksOf } from '../machine/volumes.ts';
import { updatedIn } from './member-health.ts';
import { isLeaving, needsRetry, type Member } from './member.ts';
import { membershipOf } from './ordinals.ts';
import type { PoolRecord } from './record.ts';

// What a pool gives its members: their input at the start, and updates later.
export function memberInput(pool: PoolRecord, member: Member, uuid: string, retiring: number[]): MachineInput {
  const { ref, spec, images, earlierVms } = pool;
  const { revision } = member.status;
  const adopt = member.link.state === 'lost';
  // With a provider ID the VM is taken over or reported missing, and never created a second time.
  const providerID = (adopt && member.status.built && member.status.providerID) || undefined;
  return {
    ref: { ...ref, name: member.name },
    uuid,
    spec: {
      ...memberSpec(pool, member, retiring),
      providerID,
      ...(revision && { revision, vm: earlierVms[revision] ?? spec.template.vm }),
    },
    adopt,
    image: images[digestOf(spec.template.vm.image)],
    leases: spec.template.vm.addressSources && pool.leases?.[member.name],
    owner: { workflowId: workflowIdOf('pool', ref), ...membershipOf(pool, member) },
  };
}

/** Each new member would carry the whole list. In so large a pool, spreading old and new alike comes to much the same. */
const MOST_RETIRING = 100;

/** The VMs that are to go, and so do not count when new members are spread. */
export function retiringIn(pool: PoolRecord): number[] {
  const isUpdated = updatedIn(pool);
  const retiring = pool.members.filter((member) => isLeaving(member) || !isUpdated(member));
  return retiring.length > MOST_RETIRING ? [] : retiring.flatMap(({ status }) => status.vmid ?? []);
}

export function memberSpec(pool: PoolRecord, { zone }: Pick<Member, 'zone'>, retiring: number[]): MachineSpec {
  const { template, zones } = pool.spec;
  const { hosts, spread } = template.scheduling;
  const scheduling = {
    ...template.scheduling,
    hosts: zones.find(({ name }) => name === zone)?.hosts ?? hosts,
    ...(zones.length > 0 &&
      namedDisksOf(template.vm).length > 0 && { fallbackHosts: zones.flatMap((one) => one.hosts) }),
    spread: spread && { ...spread, retiring },
    ...(hasHadItsDisks(pool) && { successor: true }),
  };
  return { ...template, scheduling };
}

/** Queues an update for each member, or only for those yet to be built. It also retries those that it may cure. */
export function updateMembers(pool: PoolRecord, which: 'all' | 'unbuilt', secretsChanged = false): void {
  const isUnbuilt = unbuiltIn(pool);
  for (const member of which === 'all' ? pool.members : pool.members.filter(isUnbuilt)) {
    enqueue(member.link, 'update');
    if (secretsChanged) enqueue(member.link, 'secrets');
    if (isUnbuilt(member) && needsRetry(member)) enqueue(member.link, 'retry');
  }
}

/** What each member is to be sent now. */
export function updatesIn(pool: PoolRecord): (member: Member) => MemberUpdate {
  const [isUnbuilt, retiring] = [unbuiltIn(pool), retiringIn(pool)];
  return (member) => {
    const { cluster, ejectSeed, scheduling, ipPools, imageFileUrl } = memberSpec(pool, member, retiring);
    return { cluster, ejectSeed, unbuilt: isUnbuilt(member) ? { scheduling, ipPools, imageFileUrl } : undefined };
  };
}

/** Whether a member is yet to be built from the current template. */
function unbuiltIn(pool: PoolRecord): (member: Member) => boolean {
  const isUpdated = updatedIn(pool);
  return (member) => !member.status.built && !isLeaving(member) && isUpdated(member);
}

/** So that members can still be made once the catalogue has dropped this version. */
export function rememberImage({ spec: { template }, images }: PoolRecord): void {
  const { image } = template.vm;
  const resolved = 'name' in image && resolve(template);
  if (resolved) images[digestOf(image)] = resolved;
}
