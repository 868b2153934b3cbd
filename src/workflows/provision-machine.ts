// Provisioning: one attempt to bring a machine's VM to run. It looks at what exists and goes on from there.
import type { AttemptInput, Progress, Sighting } from '../model/attempt.ts';
import { uuidOfProviderId } from '../model/ids.ts';
import { failure } from './failures.ts';
import { runAttempt } from './attempt/attempt.ts';
import { placeAndCreate } from './provision/create-vm.ts';
import { claimVm, findClaimedVm, noteSighting } from './attempt/find-vm.ts';
import { configureVm, moveDisks, resizeDisk, rewriteSeed } from './provision/prepare-vm.ts';
import type { Steps } from './attempt/step-runner.ts';

export function provisionMachine(input: AttemptInput): Promise<Progress> {
  return runAttempt('provision', input, async (steps) => {
    const { providerID } = input.spec;
    if (providerID && !input.claim) return takeOver(steps, input, uuidOfProviderId(providerID));

    const vm = (await findClaimedVm(steps)) ?? (await placeAndCreate(steps, input));
    if ('running' in vm && vm.running && !vm.unfinished) return conclude(steps, vm);

    const { macs: hasRun, adopted } = steps.claim;
    // The spec or its Secrets may have been corrected since an earlier attempt made this VM.
    const leftOver = 'running' in vm && !hasRun && !adopted;
    if (leftOver) await moveDisks(steps);
    if (leftOver) await rewriteSeed(steps, input);
    if (leftOver || vm.unfinished) await configureVm(steps, input);
    if (!hasRun) await resizeDisk(steps, input);
    conclude(steps, await startVm(steps));
  });
}

/** A manifest that names its VM is never given another, and nothing is written to that VM. */
async function takeOver(steps: Steps, { ref, spec }: AttemptInput, uuid: string): Promise<void> {
  const search = { uuid, ref, vmid: spec.scheduling.vmID, pool: spec.vm.options.pool };
  const vm = await steps.read(`Find the VM with UUID ${uuid}`, (proxmox) => proxmox.findVm(steps.connection, search));
  if (!vm) {
    const message = `No VM has the UUID ${uuid} of spec.providerID. Delete the machine, or remove that field to build one.`;
    throw failure({ reason: 'VmMissing', message });
  }
  claimVm(steps, vm, { adopted: true });
  conclude(steps, vm);
}

async function startVm(steps: Steps): Promise<Sighting> {
  const { host, vmid } = steps.claim.placement;
  steps.announceIfHeldUp('StartingVm', `Starting VM ${vmid} on ${host}.`);
  const { vm, warnings } = await steps.write(`Start VM ${vmid}`, (proxmox, notAfter) =>
    proxmox.startVm(steps.target, notAfter),
  );
  steps.warn(warnings);
  return vm;
}

function conclude(steps: Steps, vm: Sighting): void {
  noteSighting(steps, vm);
  steps.amend({ macs: vm.macs });
  steps.progress.phase = vm.running ? 'Running' : 'Stopped';
}
