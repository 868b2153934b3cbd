import { CancellationScope, condition, uuid4, workflowInfo } from '@temporalio/workflow';
import type { SharedWorkflow } from '../../activities/signals.ts';
import type { Answer, Hold, Want } from '../../model/ledger.ts';
import { ledgerOf, slotIdOf } from '../placement.ts';
import { signals, type Inbox } from '../requests.ts';
import { REMINDER } from '../retries.ts';

/** A wait for a slot that is shorter than this is not worth showing. */
const NOTICEABLE_MS = 2_000;

/** One machine's dealings with the `placement` workflow. Always `end` it. */
export class Booking {
  readonly ledger: SharedWorkflow;
  readonly #inbox: Inbox;
  readonly #machine: string;
  #hold: Hold | undefined;
  #mayHoldPlace = false;
  #sending = Promise.resolve();

  constructor(inbox: Inbox, { source, site, machine }: { source: string; site: string; machine: string }) {
    this.ledger = ledgerOf({ source, site });
    this.#inbox = inbox;
    this.#machine = machine;
  }

  async ask(want: Want): Promise<Answer> {
    const id = uuid4();
    this.#mayHoldPlace = true;
    const answer = await this.#inbox.ask<Answer>(this.ledger, want, id);
    if (answer.kind === 'granted') {
      const { reservation, buildsPerStorage } = answer;
      this.#hold = { id, replyTo: workflowInfo().workflowId, reservation, buildsPerStorage, state: 'reserved' };
      void CancellationScope.nonCancellable(() => this.#keepRenewing());
    }
    return answer;
  }

  /** Waits for the right to copy to the storage. */
  async takeSlot(onWait: (buildsPerStorage: number) => void): Promise<void> {
    const hold = this.#hold;
    if (!hold) throw new Error('A slot was wanted without a place');
    const granted = (): boolean => this.#inbox.has(slotIdOf(hold.id));
    hold.state = 'wantsSlot';
    await this.#send(hold);
    if (!(await condition(granted, NOTICEABLE_MS, { summary: 'Wait for a build slot' }))) onWait(hold.buildsPerStorage);
    await condition(granted);
    hold.state = 'hasSlot';
  }

  /** Frees the slot. The place is kept a little longer if a VM may be there that the inventory does not show yet. */
  end({ vmMayExist }: { vmMayExist: boolean }): Promise<void> {
    const hold = this.#hold;
    this.#hold = undefined;
    return CancellationScope.nonCancellable(async () => {
      await this.#sending;
      if (hold && vmMayExist) await this.#send(built(hold));
      else if (this.#mayHoldPlace) await signals.signalIfRunning(this.ledger.id, 'release', this.#machine);
    });
  }

  async #keepRenewing(): Promise<void> {
    for (let pause = REMINDER.first; this.#hold; pause = Math.min(2 * pause, REMINDER.longest)) {
      await condition(() => !this.#hold, pause, { summary: 'Hold the place' });
      if (this.#hold) await this.#send(this.#hold);
    }
  }

  /** One at a time, so that a renewal cannot overtake the end. */
  #send(hold: Hold): Promise<void> {
    const send = (): Promise<void> => signals.signalWithStart(this.ledger, 'hold', hold);
    return (this.#sending = this.#sending.then(() => CancellationScope.nonCancellable(send)));
  }
}

/** The storage's own figures now count the disks. */
function built(hold: Hold): Hold {
  const demand = { ...hold.reservation.demand, diskBytes: 0, otherDisks: [] };
  return { ...hold, state: 'built', reservation: { ...hold.reservation, demand } };
}
