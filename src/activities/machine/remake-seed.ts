// The seed of a VM that has booted: made again as it was, and forgotten when it goes.
import { storageOf } from '../../core/ids.ts';
import type { DesiredVm, FileRemoval } from '../../core/machine/attempt.ts';
import type { Claim, FileRef } from '../../core/machine/claim.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { SeedFate, SeedMove } from '../../core/seed/move.ts';
import { fateOfSeed, seedFromSecrets } from '../../core/seed/remake.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import { readSeedVolume, seedFileName } from '../../proxmox/marks.ts';
import { checkGuest } from '../../proxmox/vm/guest.ts';
import { locateOurs } from '../../proxmox/vm/locate.ts';
import type { ActivityDependencies } from '../dependencies.ts';
import { makeSeed, readPayloadsIfThere } from './seed.ts';

/** Throws if the VM must stay with its seed. */
export async function planSeed(
  api: ProxmoxApi,
  { seeds, secrets }: ActivityDependencies,
  move: SeedMove,
): Promise<SeedFate> {
  if (seeds?.has(move.claim)) return 'remake';
  const payloads = await readPayloadsIfThere(secrets, move.spec.vm);
  return fateOfSeed(move, payloads, async () => (await checkGuest(api, move.claim)).isUp);
}

/** For a seed that is lost. One that cannot be proved to be the same is better than a VM that cannot start. */
export const canRemakeSeed = async (
  { seeds, secrets }: ActivityDependencies,
  claim: Claim,
  vm: VmSpec,
): Promise<boolean> =>
  seeds?.has(claim) || seedFromSecrets(vm, claim, await readPayloadsIfThere(secrets, vm)) !== 'other';

/** The volume that the seed is to be, and whether its storage is shared. */
export type SeedPlace = FileRef & { shared?: boolean };

/** Safe to repeat, since an upload replaces what is there. */
export async function remakeSeed(
  api: ProxmoxApi,
  dependencies: ActivityDependencies,
  claim: Claim,
  { desired, to }: { desired: DesiredVm; to: SeedPlace },
  notAfter: number,
): Promise<string[]> {
  // A copy is given out only for the VM that has booted from it.
  await locateOurs(api, claim);
  const seed = readSeedVolume(to.volid);
  if (seed?.uuid !== claim.uuid) throw new Error(`${to.volid} is not the seed of this VM`);
  const kept = await dependencies.seeds?.read(claim);
  const { bytes, warnings } = kept
    ? { bytes: kept, warnings: [] }
    : await fromSecrets(api, dependencies, claim, desired);
  const place = { host: to.host, storage: storageOf(to.volid), shared: to.shared ?? false };
  const file = { name: seedFileName(seed.tag, seed.uuid), bytes };
  return [...warnings, ...(await api.until(notAfter).uploadIso(place, file))];
}

const UNPROVEN = 'The seed was made again from the present Secrets, since there is no record of what it held before.';

async function fromSecrets(
  api: ProxmoxApi,
  dependencies: ActivityDependencies,
  claim: Claim,
  desired: DesiredVm,
): ReturnType<typeof makeSeed> {
  const payloads = await readPayloadsIfThere(dependencies.secrets, desired.vm, api.transport.destination);
  const remade = seedFromSecrets(desired.vm, claim, payloads);
  if (!payloads || remade === 'other') {
    const message = 'Its Secrets have just changed, and no longer give the seed that it booted from. Put them back.';
    throw new ReasonError('InvalidBootstrapData', message);
  }
  const { bytes, warnings } = await makeSeed(dependencies, claim, desired, payloads);
  return { bytes, warnings: remade === 'unproven' ? [...warnings, UNPROVEN] : warnings };
}

/** A copy goes with the last file of its seed. */
export async function dropCopies(
  { seeds: kept }: ActivityDependencies,
  { seeds, otherSeeds = [] }: FileRemoval,
): Promise<void> {
  const uuidsOf = (files: FileRef[]): string[] => files.flatMap(({ volid }) => readSeedVolume(volid)?.uuid ?? []);
  for (const uuid of uuidsOf(seeds)) if (!uuidsOf(otherSeeds).includes(uuid)) await kept?.drop(uuid);
}
