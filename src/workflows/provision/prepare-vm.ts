// The steps that make a VM match its spec before it first runs.
import type { AttemptInput, Blueprint } from '../../model/attempt.ts';
import type { FileRef } from '../../model/machine.ts';
import { formatSize, parseSize } from '../../model/sizes.ts';
import type { Steps } from '../attempt/step-runner.ts';

export const blueprintOf = ({ ref, spec: { cluster, vm, scheduling } }: AttemptInput): Blueprint => ({
  ref,
  cluster: cluster.name,
  vm,
  spread: scheduling.spread,
});

/** Puts the seed of the claimed place first among the claim's seeds. */
export function claimSeed(steps: Steps, seedFile: string): void {
  const { placement, seeds } = steps.claim;
  steps.amend({ seeds: [{ host: placement.host, volid: `${placement.isoStorage}:iso/${seedFile}` }] });
  steps.own({ seeds });
}

export async function writeSeed(steps: Steps, input: AttemptInput): Promise<void> {
  const warnings = await steps.write(`Upload the seed to ${steps.claim.placement.host}`, (proxmox, notAfter) =>
    proxmox.writeSeed(steps.target, blueprintOf(input), notAfter),
  );
  steps.warn(warnings);
}

export async function rewriteSeed(steps: Steps, input: AttemptInput): Promise<void> {
  const { uuid, placement } = steps.claim;
  steps.announce('WritingSeed', `Uploading the seed to ${placement.host}.`);
  const isoStorage =
    placement.isoStorage ||
    input.spec.cluster.storage.iso ||
    (await steps.read('Find a storage for the seed', (proxmox) =>
      proxmox.findIsoStorage(steps.connection, placement.host),
    ));
  steps.amend({ placement: { ...placement, isoStorage } });
  const { seedFile } = await steps.glance('Check the Secrets', (proxmox) =>
    proxmox.prepare(input.ref, input.spec, uuid),
  );
  claimSeed(steps, seedFile);
  await steps.record();
  await writeSeed(steps, input);
}

/** What the disks were goes on record, since Proxmox does not fail a move when it cannot free them. */
export async function moveDisks(steps: Steps): Promise<void> {
  const { placement } = steps.claim;
  if (!placement.movesDisks) return;
  const move = (): Promise<FileRef | undefined> =>
    steps.write(`Move a disk to ${placement.storage}`, (proxmox, notAfter) => proxmox.moveDisk(steps.target, notAfter));
  for (let moved = await move(); moved; moved = await move()) steps.own({ disks: [moved] });
  steps.amend({ placement: { ...placement, movesDisks: false } });
}

export async function configureVm(steps: Steps, input: AttemptInput): Promise<void> {
  const warnings = await steps.write(`Configure VM ${steps.claim.placement.vmid}`, (proxmox, notAfter) =>
    proxmox.configureVm(steps.target, blueprintOf(input), notAfter),
  );
  steps.warn(warnings);
}

export async function resizeDisk(steps: Steps, { spec }: AttemptInput): Promise<void> {
  const { disk } = spec.vm.hardware;
  const size = parseSize(disk);
  if (!size) throw new Error(`"${disk}" is not a size`);
  if (size.grow && steps.claim.adopted) {
    return steps.warn([
      `The disk of a VM that was taken over is left as it is, since ${disk} may have been added already.`,
    ]);
  }
  const bytes = size.bytes + (size.grow ? await imageBytes(steps) : 0);
  const warnings = await steps.write(`Resize the boot disk to ${formatSize(bytes)}`, (proxmox, notAfter) =>
    proxmox.resizeDisk(steps.target, bytes, notAfter),
  );
  steps.warn(warnings);
}

async function imageBytes(steps: Steps): Promise<number> {
  if (steps.claim.imageBytes !== undefined) return steps.claim.imageBytes;
  const vm = await steps.read('Measure the boot disk', (proxmox) => proxmox.inspectVm(steps.target));
  steps.amend({ imageBytes: vm?.diskBytes });
  await steps.record();
  return vm?.diskBytes ?? 0;
}
