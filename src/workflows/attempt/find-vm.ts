// Finding out whether a machine has a VM, and taking what is found on record.
import type { Sighting } from '../../model/attempt.ts';
import type { Granted } from '../../model/ledger.ts';
import type { Claim } from '../../model/machine.ts';
import { LATE_WRITES } from '../retries.ts';
import { startSweep } from '../sweep-vmid.ts';
import type { Steps } from './step-runner.ts';

/** The claim's VM. Without one the claim becomes void, but only once no create can still land. */
export async function findClaimedVm(steps: Steps): Promise<Sighting | undefined> {
  const { claim } = steps.progress;
  if (!claim || claim.stage === 'void') return undefined;
  const inspect = (): Promise<Sighting | undefined> =>
    steps.read(`Look for VM ${claim.placement.vmid}`, (proxmox) => proxmox.inspectVm(steps.target));
  let vm = await inspect();
  if (!vm && claim.notAfter !== undefined) vm = await steps.outwaitDoubt().then(inspect);
  if (vm) noteSighting(steps, vm);
  else await giveUpClaim(steps);
  return vm;
}

/** Call it only once the doubt is outwaited. */
export async function giveUpClaim(steps: Steps): Promise<void> {
  const { ref, target } = steps;
  if (ref && steps.mayLandLate) await startSweep({ ...target, ref, until: Date.now() + LATE_WRITES.quarantine });
  steps.amend({ stage: 'void' });
}

export function noteSighting(steps: Steps, vm: Sighting): void {
  const { placement } = steps.claim;
  const storage = (!placement.movesDisks && vm.storage) || placement.storage;
  steps.amend({ stage: 'seen', placement: { ...placement, host: vm.host, storage } });
  steps.own(vm);
}

/** Files of an earlier claim stay on record until they are removed. */
const inherited = (steps: Steps): Pick<Claim, 'seeds' | 'disks'> => ({
  seeds: steps.progress.claim?.seeds ?? [],
  disks: steps.progress.claim?.disks ?? [],
});

export function claimPlace(steps: Steps, uuid: string, ledger: string, { reservation }: Granted): void {
  steps.progress.claim = { uuid, ledger, placement: reservation.placement, stage: 'reserved', ...inherited(steps) };
}

/** For a VM that no placement of ours accounts for. */
export function claimVm(steps: Steps, vm: Sighting, { adopted }: { adopted: boolean }): void {
  const { uuid, host, vmid, storage } = vm;
  const isoStorage = vm.seeds.find(({ volid }) => volid.includes(':iso/'))?.volid.split(':')[0] ?? '';
  const placement = { host, vmid, storage, isoStorage, shared: false, storageType: '' };
  steps.progress.claim = { uuid, placement, stage: 'seen', adopted, ...inherited(steps) };
  steps.own(vm);
}
