// One attempt to destroy a machine's VM, so that the machine builds another.
import { canonicalJson } from '../../core/digest.ts';
import type { AttemptInput, AttemptStatus } from '../../core/machine/attempt.ts';
import { beginAnew } from '../../core/machine/operations.ts';
import { logEvent } from '../../core/machine/phases.ts';
import { diskBytesOfVm } from '../../core/scheduler/demand.ts';
import { inPlaceOf } from '../../core/scheduler/overcommit.ts';
import { SIGNALS } from '../../core/signals.ts';
import type { Attempt } from '../attempt/context.ts';
import { claimUnrecordedVm } from '../attempt/find-vm.ts';
import { operationKind } from '../attempt/operation.ts';
import { removeVm } from '../attempt/remove-vm.ts';
import { runAttempt } from '../attempt/run.ts';
import { onSignal } from '../entity/messages.ts';
import { proveSuccessors } from '../hosts/prove-successors.ts';
import { drawUuid } from '../identities.ts';

export function replaceMachine(input: AttemptInput): Promise<AttemptStatus> {
  return runAttempt(replacing, input, async (attempt) => {
    const { claim, reporter } = attempt;
    if (claim.stage === 'seen') await proveSuccessor(attempt);
    if (!claim.stage || claim.stage === 'void') await claimUnrecordedVm(attempt);
    reporter.announce('DestroyingVm', 'Destroying the old VM.');
    if (claim.stage) await removeVm(attempt, successorOf(input).spec.vm);
    reporter.noteOutcome({ nextUuid: await drawUuid() });
  });
}

/** A missing Secret, a bad image or a lack of room is better found while the old VM is still there. */
async function proveSuccessor({ input, claim, steps, inbox, reporter }: Attempt): Promise<void> {
  const { spec, image } = successorOf(input);
  const { host, vmid } = claim.placement;
  const successors = [{ spec: inPlaceOf(diskBytesOfVm(input.spec.vm), spec), count: 1 }];
  const succession = { ref: input.ref, successors, image, going: [{ host, vmid }] };
  onSignal(SIGNALS.transfer, (progress) => reporter.announce('StagingImage', progress));
  await steps.retrying(() => proveSuccessors(succession, inbox), { giveUpOn: ['NoHostFits', 'NoVmidFree'] });
}

/** What the old image resolved to holds only while the image is the same. */
function successorOf(input: AttemptInput): Pick<AttemptInput, 'spec' | 'image'> {
  const { spec = input.spec } = input.operation?.replacement ?? {};
  const isSame = canonicalJson(spec.vm.image) === canonicalJson(input.spec.vm.image);
  return { spec, image: isSame ? input.image : undefined };
}

export const replacing = operationKind('replace', {
  opening: () => ({ reason: 'StagingImage', message: 'Making sure that another VM can be built.' }),
  afterwards(record, { claim, nextUuid }, { replacement }) {
    if (claim)
      logEvent(record, 'Replaced', `VM ${claim.placement.vmid} on ${claim.placement.host} was destroyed.`, Date.now());
    beginAnew(record, { ...replacement, uuid: replacement?.uuid ?? nextUuid });
  },
});
