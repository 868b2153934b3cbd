import { storageOf } from '../../core/ids.ts';
import { desiredVmOf, type NewVm } from '../../core/machine/attempt.ts';
import type { FileRef, ObservedVm } from '../../core/machine/claim.ts';
import { formatSize, parseSize, wholeExtents } from '../../core/sizes.ts';
import { failureDetailsOf } from '../failures.ts';
import { vmOf, type Attempt } from './context.ts';
import { canRemakeSeed, findIsoStorage, remakeSeed, restoreSeed } from './remake-seed.ts';
import type { StepOptions } from './step-runner.ts';

// The steps from a VM that exists to one that runs, and the seed that it boots with.
export async function uploadSeed(attempt: Attempt, options?: StepOptions): Promise<void> {
  const { input, claim, steps, reporter } = attempt;
  const warnings = await steps.write(
    `Upload the seed to ${claim.placement.host}`,
    (proxmox, notAfter) => proxmox.writeSeed(vmOf(attempt), desiredVmOf(input), notAfter),
    options,
  );
  reporter.warn(warnings);
}

/** For a VM that was found rather than placed, whose claim may name neither a seed nor a storage for one. */
export async function uploadSeedAgain(attempt: Attempt): Promise<void> {
  const { input, claim, steps, reporter } = attempt;
  const { uuid, placement } = claim.current;
  reporter.announce('WritingSeed', `Uploading the seed to ${placement.host}.`);
  claim.useIsoStorage(placement.isoStorage || (await findIsoStorage(attempt)));
  const prepared = await steps.readLocally('Check the Secrets', (proxmox) =>
    proxmox.prepare(input.ref, input.spec, uuid),
  );
  claim.addSeed(prepared.seedFile);
  claim.noteSeed(prepared);
  await reporter.checkpoint();
  await uploadSeed(attempt);
}

/** The three steps below in one, for a VM that this attempt has made. */
export async function bootVm(attempt: Attempt, { unfinished }: NewVm): Promise<ObservedVm> {
  const { input, claim, steps, reporter } = attempt;
  const { host, vmid } = claim.placement;
  const wanted = { desired: desiredVmOf(input), diskBytes: await bootDiskBytes(attempt) };
  reporter.announceIfDelayed('StartingVm', `Starting VM ${vmid} on ${host}.`);
  const { vm, warnings } = await steps.write(
    `${unfinished ? 'Configure, resize' : 'Resize'} and start VM ${vmid}`,
    (proxmox, notAfter) => proxmox.bootVm(vmOf(attempt), wanted, notAfter),
  );
  reporter.warn(warnings);
  return vm;
}

export async function configureVm(attempt: Attempt): Promise<void> {
  const { input, claim, steps, reporter } = attempt;
  const warnings = await steps.write(`Configure VM ${claim.placement.vmid}`, (proxmox, notAfter) =>
    proxmox.configureVm(vmOf(attempt), desiredVmOf(input), notAfter),
  );
  reporter.warn(warnings);
}

export async function resizeBootDisk(attempt: Attempt): Promise<void> {
  const { input, claim, steps, reporter } = attempt;
  const { disk } = input.spec.vm.hardware;
  if (parseSize(disk)?.grow && claim.current.adopted) {
    return reporter.warn([
      `The disk of a VM that was taken over is left as it is, since ${disk} may have been added already.`,
    ]);
  }
  const bytes = await bootDiskBytes(attempt);
  const warnings = await steps.write(`Resize the boot disk to ${formatSize(bytes)}`, (proxmox, notAfter) =>
    proxmox.resizeDisk(vmOf(attempt), bytes, notAfter),
  );
  reporter.warn(warnings);
}

async function bootDiskBytes(attempt: Attempt): Promise<number> {
  const { disk } = attempt.input.spec.vm.hardware;
  const size = parseSize(disk);
  if (!size) throw new Error(`"${disk}" is not a size`);
  return wholeExtents(size.bytes + (size.grow ? await imageBytes(attempt) : 0));
}

async function imageBytes(attempt: Attempt): Promise<number> {
  const { claim, steps, reporter } = attempt;
  if (claim.current.imageBytes !== undefined) return claim.current.imageBytes;
  const vm = await steps.read('Measure the boot disk', (proxmox) => proxmox.inspectVm(vmOf(attempt)));
  claim.noteImageSize(vm?.diskBytes);
  await reporter.checkpoint();
  return vm?.diskBytes ?? 0;
}

/** A seed is lost to a late upload that fails, to someone who tidies up, or to a migration by hand. */
export async function startVm(attempt: Attempt): Promise<ObservedVm> {
  // A migration may have been cut off with the drive empty.
  await restoreSeed(attempt);
  try {
    return await sendStart(attempt);
  } catch (error) {
    const lost = failureDetailsOf<{ lostSeed?: FileRef }>(error)?.lostSeed;
    if (!lost || !(await canRemakeSeed(attempt))) throw error;
    attempt.claim.markMigrated(lost.host);
    attempt.claim.useIsoStorage(storageOf(lost.volid));
    await remakeSeed(attempt, lost.volid, attempt.claim.placement);
    return sendStart(attempt);
  }
}

async function sendStart(attempt: Attempt): Promise<ObservedVm> {
  const { claim, steps, reporter } = attempt;
  const { host, vmid } = claim.placement;
  reporter.announceIfDelayed('StartingVm', `Starting VM ${vmid} on ${host}.`);
  const { vm, warnings } = await steps.write(`Start VM ${vmid}`, (proxmox, notAfter) =>
    proxmox.startVm(vmOf(attempt), notAfter),
  );
  reporter.warn(warnings);
  return vm;
}
