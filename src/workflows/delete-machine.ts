// One attempt to delete a machine's VM. It finds things by identity, so it also removes what a failed step half made.
import type { AttemptInput, Progress, Sighting } from '../model/attempt.ts';
import { canonicalJson } from '../model/digest.ts';
import { uuidOfProviderId, workflowIdOf } from '../model/ids.ts';
import { explain } from './failures.ts';
import { runAttempt } from './attempt/attempt.ts';
import { claimVm, giveUpClaim, noteSighting } from './attempt/find-vm.ts';
import { readProxmox, type Steps } from './attempt/step-runner.ts';
import { signals } from './requests.ts';

export function deleteMachine(input: AttemptInput): Promise<Progress> {
  return runAttempt('delete', input, async (steps) => {
    if (!input.claim || input.claim.stage === 'void') await claimUnrecordedVm(steps, input);
    if (!steps.progress.claim) return;
    if (steps.claim.stage !== 'void' && (await stopVm(steps, input))) await destroyVm(steps);
    await removeFiles(steps);
    // Last, or another machine could be given room that is still in use.
    const { ledger } = steps.claim;
    if (ledger) await signals.signalIfRunning(ledger, 'release', workflowIdOf('machine', input.ref));
  });
}

/** The manifest may name a VM that was never taken over, and a reset may have forgotten one. */
async function claimUnrecordedVm(steps: Steps, { ref, spec, claim, machineUuid }: AttemptInput): Promise<void> {
  const named = !claim && spec.providerID;
  const search = named
    ? { uuid: uuidOfProviderId(named), vmid: spec.scheduling.vmID }
    : { uuid: claim?.uuid ?? machineUuid, cluster: spec.cluster.name };
  const find = (): Promise<Sighting | undefined> =>
    readProxmox('Look for a VM that is not on record', (proxmox) =>
      proxmox.findVm(steps.connection, { ...search, ref, pool: spec.vm.options.pool }),
    );
  // A machine that never reached Proxmox, for a wrong URL or token, must not be stuck for the same cause.
  const vm = named ? await steps.persist(find) : await find().catch((error: unknown) => void explain(error));
  if (vm) claimVm(steps, vm, { adopted: true });
}

/** False if there is no VM. Its disks are on record before it is destroyed, since Proxmox may leave them behind. */
async function stopVm(steps: Steps, { spec }: AttemptInput): Promise<boolean> {
  const mayUnprotect = spec.vm.options.protection === true;
  const { vm, warnings } = await steps.writeAfterDoubt(`Stop VM ${steps.claim.placement.vmid}`, (proxmox, notAfter) =>
    proxmox.stopVm(steps.target, mayUnprotect, notAfter),
  );
  steps.warn(warnings);
  if (!vm) return false;
  const recorded = canonicalJson(steps.claim);
  noteSighting(steps, vm);
  if (canonicalJson(steps.claim) !== recorded) await steps.record();
  return true;
}

async function destroyVm(steps: Steps): Promise<void> {
  const warnings = await steps.writeAfterDoubt(`Destroy VM ${steps.claim.placement.vmid}`, (proxmox, notAfter) =>
    proxmox.destroyVm(steps.target, notAfter),
  );
  steps.warn(warnings);
}

async function removeFiles(steps: Steps): Promise<void> {
  const { seeds, disks } = steps.claim;
  // An upload of unknown outcome could bring a seed back.
  await steps.outwaitDoubt();
  await giveUpClaim(steps);
  await steps.write('Remove the seed, and any disk left behind', (proxmox, notAfter) =>
    proxmox.removeFiles(steps.connection, { seeds, disks }, notAfter),
  );
}
