// One attempt to destroy a machine's VM, so that the machine builds another.
import { beginAnew } from '../machines/operations.ts';
import { logEvent } from '../machines/status.ts';
import type { AttemptInput, AttemptStatus } from '../model/attempt.ts';
import { canonicalJson } from '../model/digest.ts';
import { runAttempt } from './attempt/attempt.ts';
import type { Attempt } from './attempt/context.ts';
import { claimUnrecordedVm } from './attempt/find-vm.ts';
import { operationKind } from './attempt/operation.ts';
import { removeVm } from './attempt/remove-vm.ts';
import { resolveImage } from './resolve-image.ts';
import { requestImage } from './stage-image.ts';

export function replaceMachine(input: AttemptInput): Promise<AttemptStatus> {
  return runAttempt(replacing, input, async (attempt) => {
    const { claim, reporter } = attempt;
    if (claim.stage === 'seen') await proveSuccessor(attempt);
    if (!claim.stage || claim.stage === 'void') await claimUnrecordedVm(attempt);
    reporter.announce('DestroyingVm', 'Destroying the old VM.');
    if (claim.stage) await removeVm(attempt);
  });
}

/** A Secret that is missing or an image that cannot be had is better found while the old VM is still there. */
async function proveSuccessor(attempt: Attempt): Promise<void> {
  const { input, claim, steps, connection } = attempt;
  const { spec = input.spec, uuid = '' } = input.operation?.replacement ?? {};
  const { site } = await steps.readLocally('Check the Secrets', (proxmox) => proxmox.prepare(input.ref, spec, uuid));
  const isSame = canonicalJson(spec.vm.image) === canonicalJson(input.spec.vm.image);
  const image = resolveImage(spec, isSame ? input.image : undefined);
  if ('template' in image)
    await steps.read('Look for the template', (proxmox) => proxmox.findTemplate(connection, image.template));
  else if ('url' in image && claim.placement.importStorage)
    await requestImage(attempt, { source: input.ref.source, site }, image);
}

export const replacing = operationKind('replace', {
  opening: () => ({ reason: 'StagingImage', message: 'Making sure that another VM can be built.' }),
  afterwards(record, { claim }, { replacement }) {
    if (claim)
      logEvent(record, 'Replaced', `VM ${claim.placement.vmid} on ${claim.placement.host} was destroyed.`, Date.now());
    beginAnew(record, replacement);
  },
});
