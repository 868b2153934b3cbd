import type { Sighting } from '../../model/attempt.ts';
import type { Want } from '../../model/ledger.ts';
import { failure } from '../failures.ts';
import type { Booking } from '../placement/client.ts';
import { claimPlace } from '../attempt/find-vm.ts';
import type { Steps } from '../attempt/step-runner.ts';

/** Waits until a place is granted, and claims it. If VMs carry the wanted identity's tag already, returns those. */
export function schedule(steps: Steps, booking: Booking, want: Want): Promise<Sighting[]> {
  let suspects: number[] | undefined;
  return steps.persist(async () => {
    const answer = await booking.ask({ ...want, suspects });
    if (answer.kind === 'found') return answer.vms;
    steps.progress.verdicts = answer.verdicts ?? steps.progress.verdicts;
    if (answer.kind === 'refused') {
      suspects = answer.suspects ?? suspects;
      throw failure(answer);
    }
    claimPlace(steps, want.identity.uuid, booking.ledger.id, answer);
    steps.warn(answer.warnings);
    return [];
  });
}

/** Sends a create for the claim. From here on the VM may exist, unless every try was plainly refused. */
export async function sendCreate<T>(steps: Steps, booking: Booking, send: () => Promise<T>): Promise<T> {
  const { host, storage } = steps.claim.placement;
  await booking.takeSlot((builds) =>
    steps.announce('WaitingForBuildSlot', `${storage} on ${host} takes ${builds} builds at a time, and is busy.`),
  );
  steps.amend({ stage: 'sent' });
  try {
    const result = await send();
    steps.amend({ stage: 'seen' });
    return result;
  } catch (error) {
    if (steps.claim.notAfter === undefined) steps.amend({ stage: 'reserved' });
    throw error;
  }
}
