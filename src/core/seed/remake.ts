// Proxmox gives no ISO back. So where a VM needs its seed on another host, or has lost it, the seed is made again.
import type { Claim } from '../machine/claim.ts';
import type { VmSpec } from '../machine/spec.ts';
import { ReasonError } from '../reasons.ts';
import type { SeedFate, SeedMove } from './move.ts';
import { checkOf, seedUseOf, type Payloads } from './use.ts';

export type SeedOwner = Pick<Claim, 'uuid' | 'clusterId'>;

/** A copy of each seed that a VM has. It is given only for the VM, and the Proxmox cluster, that it was written for. */
export interface KeptSeeds {
  keep(owner: SeedOwner, iso: Uint8Array): Promise<void>;
  has(owner: SeedOwner): boolean;
  read(owner: SeedOwner): Promise<Uint8Array | undefined>;
  drop(uuid: string): Promise<void>;
}

/**
 * What the Secrets would give now: the `same` seed, an `other` one or none, or one that is `unproven`, since there is
 * no record of what the VM booted with. A seed with a join token of Slipway's making would get a new token.
 */
export function seedFromSecrets(vm: VmSpec, claim: Claim, data: Payloads | undefined): 'same' | 'unproven' | 'other' {
  if (!data || vm.bootstrap?.placeholders || vm.kubeadm) return 'other';
  if (claim.seedCheck) return claim.seedCheck === checkOf(data) ? 'same' : 'other';
  return vm.bootstrap || vm.cloudInit || claim.adopted ? 'unproven' : 'same';
}

/** For a seed of which there is no copy. Throws if the VM must stay with it. */
export async function fateOfSeed(
  move: SeedMove,
  data: Payloads | undefined,
  isGuestUp: () => Promise<boolean>,
): Promise<SeedFate> {
  const { spec, claim } = move;
  const remade = seedFromSecrets(spec.vm, claim, data);
  if (remade === 'same') return 'remake';
  // Where the use is not on record, the kind of the present data tells it.
  const use = claim.seedUse ?? (data && seedUseOf(spec.vm, data));
  if (use !== 'firstBoot') throw mustStay(move, remade, 'Its guest may need its seed at every boot');
  if (remade === 'unproven') return 'remake';
  if (spec.ejectSeed === false) throw mustStay(move, remade, 'The annotation slipway/eject-seed keeps its seed');
  if (claim.seedUse && !(await isGuestUp())) throw mustStay(move, remade, 'Its guest may not have read its seed yet');
  return 'drop';
}

function mustStay({ claim, drive }: SeedMove, remade: 'unproven' | 'other', need: string): ReasonError {
  const { host, vmid } = claim.placement;
  const secrets = remade === 'other' ? 'no longer give the same' : 'are not known to give the same';
  return new ReasonError(
    'CannotMigrate',
    `${need}, and that cannot be made on another host: Slipway has no copy of it, and the machine's Secrets ${secrets}. ` +
      `\`slipway maintain ${host}\` shuts it down in place. If the guest can do without the seed, empty the drive ` +
      `with \`qm set ${vmid} --${drive} none,media=cdrom\`.`,
  );
}
