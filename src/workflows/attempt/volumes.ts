// The steps that give a VM its volumes, and take them off again.
import type { ObservedVm } from '../../core/machine/claim.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import type { VolumeChange } from '../../core/machine/vm-plans.ts';
import { namedDisksOf, volumeNameOf } from '../../core/machine/volumes.ts';
import { vmOf, type Attempt } from './context.ts';

const VERBS = { attach: 'Attach', keep: 'Keep', name: 'Name' };

/** Returns warnings. */
export async function changeVolumes(attempt: Attempt, changes: VolumeChange[]): Promise<string[]> {
  const { input, steps } = attempt;
  const all: string[] = [];
  for (const change of changes) {
    const volume = volumeNameOf({ machine: input.ref.name, name: change.name });
    const warnings = await steps.write(`${VERBS[change.to]} the volume ${volume}`, (proxmox, notAfter) =>
      proxmox.changeVolume(vmOf(attempt), { ref: input.ref, spec: input.spec, change }, notAfter),
    );
    all.push(...warnings);
  }
  return all;
}

export const hasVolumes = ({ input }: Attempt): boolean => namedDisksOf(input.spec.vm).length > 0;

/** For a VM that has not run yet. */
export async function attachVolumes(attempt: Attempt): Promise<void> {
  const changes = namedDisksOf(attempt.input.spec.vm).map(({ name }) => ({ to: 'attach', name }) as const);
  attempt.reporter.warn(await changeVolumes(attempt, changes));
}

/** For a VM that is about to be destroyed. `next` is the spec of its successor, which may give a disk its name. */
export async function keepVolumes(attempt: Attempt, vm: ObservedVm, next?: VmSpec): Promise<void> {
  const { input, steps } = attempt;
  if (!vm.volumes && !hasVolumes(attempt) && !(next && namedDisksOf(next).length > 0)) return;
  const changes = await steps.read(`Look for volumes on VM ${vm.vmid}`, (proxmox) =>
    proxmox.planKeeping(vmOf(attempt), { ref: input.ref, spec: input.spec, next }),
  );
  await changeVolumes(attempt, changes);
  attempt.claim.noteVolumes(undefined);
}

/** For a claim whose VM is gone. */
export async function rescueVolumes(attempt: Attempt): Promise<void> {
  const { input, claim, steps, reporter } = attempt;
  if (!claim.stage || !claim.current.volumes) return;
  const warnings = await steps.write('Keep the volumes that the VM has left behind', (proxmox, notAfter) =>
    proxmox.rescueVolumes(vmOf(attempt), { ref: input.ref, spec: input.spec }, notAfter),
  );
  reporter.warn(warnings);
  claim.noteVolumes(undefined);
}
