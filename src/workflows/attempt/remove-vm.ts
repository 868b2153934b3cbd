// The steps from a claim to nothing.
import { canonicalJson } from '../../core/digest.ts';
import { workflowIdOf } from '../../core/ids.ts';
import { removalOf } from '../../core/machine/attempt.ts';
import type { ObservedVm } from '../../core/machine/claim.ts';
import { isProtected, type VmSpec } from '../../core/machine/spec.ts';
import { signals } from '../shared-requests.ts';
import { vmOf, type Attempt } from './context.ts';
import { afterDoubt, giveUpClaim, outwaitDoubt } from './doubt.ts';
import { requireCurrentRecord } from './find-vm.ts';
import { keepVolumes, rescueVolumes } from './volumes.ts';

/** `next` is the spec of the VM that is to follow. */
export async function removeVm(attempt: Attempt, next?: VmSpec): Promise<void> {
  const { claim, input } = attempt;
  const vm = claim.stage === 'void' ? undefined : await stopVm(attempt);
  if (vm) {
    await keepVolumes(attempt, vm, next);
    await destroyVm(attempt);
  } else {
    await requireCurrentRecord(attempt);
    await rescueVolumes(attempt);
  }
  await removeFiles(attempt);
  // Last, or another machine could be given room that is still in use.
  const { ledger } = claim.current;
  if (ledger) await signals.signalIfRunning(ledger, 'release', workflowIdOf('machine', input.ref));
}

/** Undefined if there is no VM. Its disks are on record before it is destroyed, since Proxmox may leave them behind. */
async function stopVm(attempt: Attempt): Promise<ObservedVm | undefined> {
  const { input, claim, steps, reporter } = attempt;
  const mayUnprotect = isProtected(input.spec) || input.unprotect === true;
  const { vm, warnings } = await steps.write(
    `Stop VM ${claim.placement.vmid}`,
    (proxmox, notAfter) => proxmox.stopVm(vmOf(attempt), mayUnprotect, notAfter),
    afterDoubt(attempt),
  );
  reporter.warn(warnings);
  if (!vm) return undefined;
  const recorded = canonicalJson(claim.current);
  claim.markSeen(vm);
  if (canonicalJson(claim.current) !== recorded) await reporter.checkpoint();
  return vm;
}

async function destroyVm(attempt: Attempt): Promise<void> {
  const warnings = await attempt.steps.write(
    `Destroy VM ${attempt.claim.placement.vmid}`,
    (proxmox, notAfter) => proxmox.destroyVm(vmOf(attempt), notAfter),
    afterDoubt(attempt),
  );
  attempt.reporter.warn(warnings);
}

async function removeFiles(attempt: Attempt): Promise<void> {
  const { input, claim, steps, reporter, connection } = attempt;
  // An upload of unknown outcome could bring a seed back.
  await outwaitDoubt(attempt);
  await giveUpClaim(attempt);
  const kept = await steps.write('Remove the seed, and any disk left behind', (proxmox, notAfter) =>
    proxmox.removeFiles(connection, removalOf(input, claim.current, claim.current), notAfter),
  );
  reporter.warn(kept.warnings);
}
