// The steps from a VM that exists to one that runs.
import { desiredVmOf, type ObservedVm } from '../../model/attempt.ts';
import { formatSize, parseSize } from '../../model/sizes.ts';
import { vmOf, type Attempt } from '../attempt/context.ts';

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
  const size = parseSize(disk);
  if (!size) throw new Error(`"${disk}" is not a size`);
  if (size.grow && claim.current.adopted) {
    return reporter.warn([
      `The disk of a VM that was taken over is left as it is, since ${disk} may have been added already.`,
    ]);
  }
  const bytes = size.bytes + (size.grow ? await imageBytes(attempt) : 0);
  const warnings = await steps.write(`Resize the boot disk to ${formatSize(bytes)}`, (proxmox, notAfter) =>
    proxmox.resizeDisk(vmOf(attempt), bytes, notAfter),
  );
  reporter.warn(warnings);
}

async function imageBytes(attempt: Attempt): Promise<number> {
  const { claim, steps, reporter } = attempt;
  if (claim.current.imageBytes !== undefined) return claim.current.imageBytes;
  const vm = await steps.read('Measure the boot disk', (proxmox) => proxmox.inspectVm(vmOf(attempt)));
  claim.noteImageSize(vm?.diskBytes);
  await reporter.checkpoint();
  return vm?.diskBytes ?? 0;
}

export async function startVm(attempt: Attempt): Promise<ObservedVm> {
  const { claim, steps, reporter } = attempt;
  const { host, vmid } = claim.placement;
  reporter.announceIfDelayed('StartingVm', `Starting VM ${vmid} on ${host}.`);
  const { vm, warnings } = await steps.write(`Start VM ${vmid}`, (proxmox, notAfter) =>
    proxmox.startVm(vmOf(attempt), notAfter),
  );
  reporter.warn(warnings);
  return vm;
}
