// Provisioning: one attempt to bring a machine's VM to run. It takes over the VM that the manifest names, goes on
// with one that is there already, or builds one.
import { knownAddresses } from '../../core/addresses/on-vm.ts';
import { FILE_SOURCE } from '../../core/ids.ts';
import type { AttemptInput, AttemptStatus, NewVm } from '../../core/machine/attempt.ts';
import type { ObservedVm } from '../../core/machine/claim.ts';
import { acceptChange, MACHINE_AWAITS_APPLY } from '../../core/machine/operations.ts';
import { enterPhase, logEvent, rest } from '../../core/machine/phases.ts';
import { namedDisksOf, withoutNames } from '../../core/machine/volumes.ts';
import { followAddressTags, outwaitAddressRival, secureAddresses, takeOverAddresses } from '../attempt/addresses.ts';
import { vmOf, type Attempt } from '../attempt/context.ts';
import { createVm, moveDisksIfCloned, removeLeftovers } from '../attempt/create-vm.ts';
import { findClaimedVm, requireCurrentRecord, takeOverVm } from '../attempt/find-vm.ts';
import { withPlace } from '../attempt/place.ts';
import { bootVm, configureVm, resizeBootDisk, startVm, uploadSeed, uploadSeedAgain } from '../attempt/prepare-vm.ts';
import { removeVm } from '../attempt/remove-vm.ts';
import { runAttempt, type AttemptKind } from '../attempt/run.ts';
import { attachVolumes, hasVolumes, rescueVolumes } from '../attempt/volumes.ts';
import { failedFor, failure, together } from '../failures.ts';
import { announceStaging, resolveImage, stageDiskSource } from '../images/resolve.ts';

export function provisionMachine(input: AttemptInput): Promise<AttemptStatus> {
  return runAttempt(provisioning, input, async (attempt) => {
    const { providerID } = input.spec;
    if (providerID && !input.claim) return finish(attempt, await takeOverVm(attempt, providerID));
    const found = await findClaimedVm(attempt);

    if (!found) await requireCurrentRecord(attempt);
    if (!found && input.awaitsApply && input.claim?.macs) throw failure(MACHINE_AWAITS_APPLY);
    await finish(attempt, await (found ? resumeVm(attempt, found) : buildVm(attempt)));
  });
}

/** The machine has no VM that it knows of. */
async function buildVm(attempt: Attempt): Promise<ObservedVm> {
  const { input, reporter } = attempt;
  await rescueVolumes(attempt);
  await secureAddresses(attempt);
  const image = resolveImage(input.spec, input.image);
  reporter.noteImage(image);
  const outcome = await withPlace(attempt, image, async (place) => {
    announceStaging(attempt, place, image);
    await reporter.checkpoint(); // The UUID and the VMID are durable before any write.
    const [source] = await together(
      () => stageDiskSource(attempt, place, image),
      () => uploadSeed(attempt, place.options),
    );
    await place.waitForBuildSlot();
    const vm = await createVm(attempt, source, place.options);
    await moveDisksIfCloned(attempt, place.options);
    await removeLeftovers(attempt);
    return vm;
  });
  return 'found' in outcome
    ? resumeVm(attempt, outcome.found)
    : unlessRivalled(attempt, (hasVolumes(attempt) ? bootWithVolumes : bootVm)(attempt, outcome.built));
}

/** Volumes come last, so a build that fails leaves them where they were. */
async function bootWithVolumes(attempt: Attempt, { unfinished }: NewVm): Promise<ObservedVm> {
  if (unfinished) await configureVm(attempt);
  await resizeBootDisk(attempt);
  return startWithVolumes(attempt);
}

const startWithVolumes = (attempt: Attempt): Promise<ObservedVm> => attachVolumes(attempt).then(() => startVm(attempt));

/** The VM is there already: an earlier attempt left it half built, or it has stopped, or it was found by its tag. */
async function resumeVm(attempt: Attempt, vm: ObservedVm): Promise<ObservedVm> {
  followAddressTags(attempt, vm);
  if (vm.running && !vm.unfinished) return vm;
  const { macs: hasRun, adopted } = attempt.claim.current;
  if (adopted && !hasRun && (await staysStopped(attempt, vm))) return vm;
  // The spec or its Secrets may have been corrected since an earlier attempt made this VM.
  const isHalfBuilt = !hasRun && !adopted;
  if (isHalfBuilt) await moveDisksIfCloned(attempt);
  if (isHalfBuilt) await uploadSeedAgain(attempt);
  if (isHalfBuilt || vm.unfinished) await configureVm(attempt);
  if (!hasRun) await resizeBootDisk(attempt);
  // One that was taken over after its first start may have a disk that is yet to be given the name.
  const lacksVolumes = !hasRun && hasVolumes(attempt) && (isHalfBuilt || (await wasNeverStarted(attempt)));
  const starting = lacksVolumes ? startWithVolumes : startVm;
  // A record may be an old one, so only the VM's own mark proves that it has never run, and may go.
  return (isHalfBuilt && vm.unfinished ? unlessRivalled : outwaitAddressRival)(attempt, starting(attempt));
}

/** A takeover leaves a VM as it is. Only a build that was cut off is finished. */
async function staysStopped(attempt: Attempt, vm: ObservedVm): Promise<boolean> {
  const { adopt, ref, machineUuid } = attempt.input;
  if (!adopt || ref.source !== FILE_SOURCE || vm.unfinished || vm.uuid === machineUuid) return false;
  return !(await wasNeverStarted(attempt));
}

const wasNeverStarted = (attempt: Attempt): Promise<boolean> =>
  attempt.steps.read('See whether it has ever run', (proxmox) => proxmox.wasNeverStarted(vmOf(attempt)));

/** For a VM that has never run. If another home has built the machine or used its address meanwhile, ours goes. */
async function unlessRivalled(attempt: Attempt, starting: Promise<ObservedVm>): Promise<ObservedVm> {
  try {
    return await outwaitAddressRival(attempt, starting);
  } catch (error) {
    if (failedFor(error, 'AlreadyExists', 'AddressInUse')) await removeVm(attempt);
    if (!failedFor(error, 'AddressInUse')) throw error;
  }
  attempt.reporter.enter('Scheduling');
  attempt.reporter.announce('Placing', 'Another VM has its address, so it begins again.');
  return buildVm(attempt);
}

async function finish(attempt: Attempt, vm: ObservedVm): Promise<void> {
  const { claim, reporter } = attempt;
  if (claim.current.adopted && !claim.current.macs) await takeOverAddresses(attempt, vm);
  claim.markStarted(vm);
  reporter.enter(vm.running ? 'Running' : 'Stopped');
}

export const provisioning: AttemptKind = {
  name: 'provision',
  isDue: ({ due }) => !!due.provision && !due.deletion,
  opening: ({ claim }) =>
    claim && claim.stage !== 'void'
      ? { phase: 'Provisioning', reason: 'Starting', message: 'Looking at what exists.' }
      : { phase: 'Scheduling', reason: 'Placing', message: 'Choosing a host.' },
  onSuccess(record, _last, input) {
    const hadRun =
      !!input.claim?.macs && input.claim.placement.vmid === record.claim?.placement.vmid && record.status.built;
    const { status, due, claim, spec } = record;
    const event = claim?.adopted && !status.built ? 'Adopted' : hadRun ? 'Started' : 'Built';
    logEvent(record, event, `VM ${claim?.placement.vmid} on ${claim?.placement.host}.`, Date.now());
    if (status.phase === 'Running') status.stoppedOnRequest = undefined;
    // Whoever stopped it is not on record. A pool names a member's VM only if it has known that member.
    else if (record.ref.source === FILE_SOURCE && !(record.owner && spec.providerID)) status.stoppedOnRequest = true;
    // It joins HA once it runs. And a start has put in force what waited for one.
    const { ha, ...options } = spec.vm.options;
    const joinsHa = ha && !hadRun && status.phase === 'Running';
    const applied = joinsHa ? { ...spec.vm, options } : spec.vm;
    // The disks of a VM that was taken over may not have their names yet.
    const namesDisks = event === 'Adopted' && namedDisksOf(spec.vm).length > 0;
    if (joinsHa || namesDisks) acceptChange(record, {}, namesDisks ? withoutNames(applied) : applied);
    else if (status.restartNeeded) acceptChange(record, {});
    rest(record, status.phase, Date.now());
    Object.assign(status, { built: true, addresses: knownAddresses(record) });
    if (record.owner?.founder) record.owner.founder = false;
    status.adopted = claim?.adopted || undefined;
    Object.assign(due, { provision: false, addresses: true });
  },
  onFailure(record, why) {
    enterPhase(record, 'Failed', why, Date.now());
    logEvent(record, 'Failed', `${why.reason}: ${why.message}`, Date.now());
    record.due.provision = false;
  },
};
