// One attempt to delete a machine's VM. It finds things by identity, so it also removes what a failed step half made.
import { enterPhase } from '../machines/status.ts';
import type { AttemptInput, AttemptStatus } from '../model/attempt.ts';
import { canonicalJson } from '../model/digest.ts';
import { workflowIdOf } from '../model/ids.ts';
import { runAttempt, type AttemptKind } from './attempt/attempt.ts';
import { vmOf, type Attempt } from './attempt/context.ts';
import { giveUpClaim, outwaitDoubt } from './attempt/doubt.ts';
import { claimUnrecordedVm } from './attempt/find-vm.ts';
import type { StepOptions } from './attempt/step-runner.ts';
import { signals } from './requests.ts';
import { DELETE_AGAIN } from './retries.ts';

export function deleteMachine(input: AttemptInput): Promise<AttemptStatus> {
  return runAttempt(deletion, input, async (attempt) => {
    const { claim } = attempt;
    if (!claim.stage || claim.stage === 'void') await claimUnrecordedVm(attempt);
    if (!claim.stage) return;
    if (claim.stage !== 'void' && (await stopVm(attempt))) await destroyVm(attempt);
    await removeFiles(attempt);
    // Last, or another machine could be given room that is still in use.
    const { ledger } = claim.current;
    if (ledger) await signals.signalIfRunning(ledger, 'release', workflowIdOf('machine', input.ref));
  });
}

/** A stop or a destroy carries no identity, so a late one must land before the VMID can pass to someone else. */
const afterDoubt = (attempt: Attempt): StepOptions => ({ beforeEachTry: () => outwaitDoubt(attempt) });

/** False if there is no VM. Its disks are on record before it is destroyed, since Proxmox may leave them behind. */
async function stopVm(attempt: Attempt): Promise<boolean> {
  const { input, claim, steps, reporter } = attempt;
  const mayUnprotect = input.spec.vm.options.protection === true;
  const { vm, warnings } = await steps.write(
    `Stop VM ${claim.placement.vmid}`,
    (proxmox, notAfter) => proxmox.stopVm(vmOf(attempt), mayUnprotect, notAfter),
    afterDoubt(attempt),
  );
  reporter.warn(warnings);
  if (!vm) return false;
  const recorded = canonicalJson(claim.current);
  claim.markSeen(vm);
  if (canonicalJson(claim.current) !== recorded) await reporter.checkpoint();
  return true;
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
  const { seeds, disks } = attempt.claim.current;
  // An upload of unknown outcome could bring a seed back.
  await outwaitDoubt(attempt);
  await giveUpClaim(attempt);
  await attempt.steps.write('Remove the seed, and any disk left behind', (proxmox, notAfter) =>
    proxmox.removeFiles(attempt.connection, { seeds, disks }, notAfter),
  );
}

export const deletion: AttemptKind = {
  name: 'delete',
  isDue: ({ due }) => due.deletion !== undefined && due.deletion.at <= Date.now(),
  opening: () => ({ phase: 'Deleting', reason: 'StoppingVm', message: 'Stopping the VM, if there is one.' }),
  onSuccess: () => 'gone',
  onFailure(record, why) {
    const { due } = record;
    enterPhase(record, 'Deleting', why, Date.now());
    due.provision = false;
    if (!due.deletion) return;
    due.deletion.at = Date.now() + Math.min(DELETE_AGAIN.first * 2 ** due.deletion.failures++, DELETE_AGAIN.longest);
  },
};
