import type { AddressLease } from '../../core/addresses/leases.ts';
import type { ResolvedImage } from '../../core/image.ts';
import type { AttemptStatus } from '../../core/machine/attempt.ts';
import type { Phase } from '../../core/machine/status.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import type { Explained, Reason } from '../../core/reasons.ts';
import type { HostVerdict } from '../../core/scheduler/placement.ts';
import type { StatusPublisher } from '../entity/publisher.ts';
import { showDetails } from '../entity/visibility.ts';

const MAX_WARNINGS = 10;

/** Tells the Temporal UI and the machine how an attempt is going. Only `checkpoint` waits for anything. */
export class Reporter {
  readonly #status: AttemptStatus;
  readonly #publisher: StatusPublisher<AttemptStatus> | undefined;
  #step: Explained;

  constructor(status: AttemptStatus, publisher?: StatusPublisher<AttemptStatus>) {
    this.#status = status;
    this.#publisher = publisher;
    this.#step = { reason: status.reason, message: status.message };
  }

  /** Says which step is under way. */
  announce(reason: Reason, message: string): void {
    this.announceIfDelayed(reason, message);
    this.showStep();
  }

  /** For a step that is over so soon that telling the machine would cost more than the step. */
  announceIfDelayed(reason: Reason, message: string): void {
    this.#step = { reason, message };
  }

  /** Shows what delays the step, until `showStep`. */
  showDelay(why: Explained): void {
    Object.assign(this.#status, why);
    showDetails(`**${why.reason}**: ${escapeMarkdown(why.message)}`);
    this.#publisher?.publish(this.#status);
  }

  showStep(): void {
    this.showDelay(this.#step);
  }

  /** Returns once the machine has the claim on record, where it survives even a termination of this attempt. */
  async checkpoint(): Promise<void> {
    this.#publisher?.publish(this.#status);
    await this.#publisher?.flush();
  }

  // These go out with the next of the above.

  enter(phase: Phase): void {
    this.#status.phase = phase;
  }

  warn(warnings: string[]): void {
    this.#status.warnings = [...new Set([...this.#status.warnings, ...warnings])].slice(-MAX_WARNINGS);
  }

  noteOutcome(outcome: Pick<AttemptStatus, 'restartNeeded' | 'changed' | 'nextUuid'>): void {
    Object.assign(this.#status, outcome);
  }

  noteLeases(leases: AddressLease[]): void {
    this.#status.leases = leases;
  }

  noteImage(image: ResolvedImage): void {
    this.#status.image = image;
  }

  noteVerdicts(verdicts: HostVerdict[] | undefined): void {
    this.#status.verdicts = verdicts ?? this.#status.verdicts;
  }
}
