// A maintenance's record, how it is shown, and how it waits.
import { CancellationScope, condition, workflowInfo } from '@temporalio/workflow';
import type { Asker } from '../../core/asker.ts';
import type { News } from '../../core/events/event.ts';
import type { HostAccess } from '../../core/hosts.ts';
import {
  GO_ON_SIGNAL,
  hostsLeft,
  KEEP_CORDONED_SIGNAL,
  TAKE_OVER_SIGNAL,
  type Maintenance,
  type MaintenanceStatus,
  type Obstacle,
  type Staying,
} from '../../core/maintenance/protocol.ts';
import { someOf } from '../../core/words.ts';
import { ignoreSignal, onSignal, refuseOtherSignals } from '../entity/messages.ts';
import { showDetails, showStatus } from '../entity/visibility.ts';
import { recordEvent, StatusEvents } from '../events/record.ts';
import { runState } from '../events/run-state.ts';
import { explain } from '../failures.ts';
import { setCordon } from '../hosts/cordons.ts';
import { Outcomes } from '../hosts/moves.ts';
import { detailsOf } from './details.ts';

type Phase = MaintenanceStatus['phase'];

export class Progress {
  readonly record: Maintenance;
  /** Counts the consents that have come, so that a wait can begin anew with the latest. */
  consents = 0;
  #isPaused = false;
  #shown: MaintenanceStatus | undefined;
  #moves: { outcomes: Outcomes; done: number } | undefined;
  readonly #statuses = new StatusEvents();

  constructor(record: Maintenance) {
    this.record = record;
    if (!workflowInfo().continuedFromExecutionRunId)
      this.#recordEvent(
        { event: 'Asked', message: `To maintain ${someOf(hostsLeft(record), 10)}.` },
        runState().starter,
      );
    onSignal(GO_ON_SIGNAL, (request) => {
      this.#passToSender(this.#isPaused ? 'To go on.' : undefined);
      if (request?.consent) [record.consent, this.consents] = [request.consent, this.consents + 1];
      if (this.#isPaused && (request?.pause ?? record.pauses) === record.pauses) this.#isPaused = false;
      else if (!request?.consent) ignoreSignal('retry', 'The maintenance was not waiting for it.');
    });
    onSignal(TAKE_OVER_SIGNAL, () => this.#passToSender());
    onSignal(KEEP_CORDONED_SIGNAL, (host) => {
      if (record.turn?.host === host) record.turn.wasCordoned = true;
      // Its cordon may have been lifted a moment ago.
      void CancellationScope.nonCancellable(() => setCordon(this.on(host), true));
    });
    refuseOtherSignals('It takes `retry`. To call it off and put the machines back, cancel it.');
  }

  on(host: string): Required<HostAccess> {
    const { site, clusterId, connection } = this.record;
    return { site, clusterId, connection, host };
  }

  warn(warning: string): void {
    this.record.warnings = [...new Set([...(this.record.warnings ?? []), warning])];
  }

  announce(reason: string, message: string): void {
    this.show('Maintaining', { reason, message });
  }

  /** It also puts the record in the memo, from which a later maintenance can finish one that was terminated. */
  show(phase: Phase, why: { reason: string | null; message: string }, staying?: Staying[]): void {
    const { record } = this;
    const { cluster, namespace, turn } = record;
    const { reason, message } = why;
    const status: MaintenanceStatus = { ...record, phase, reason, message, staying };
    const news = this.#statuses.newsOf('maintenance', status);
    if (news) this.#recordEvent(news, runState().starter);
    showStatus(status, { phase, reason, cluster, namespace, host: turn?.host });
    this.#shown = status;
    this.#showDetails();
  }

  /** The page shows these migrations until others begin, or the host is done. */
  followMoves(): Outcomes {
    this.#moves = { outcomes: new Outcomes(() => this.#showDetails()), done: this.record.done.length };
    return this.#moves.outcomes;
  }

  #showDetails(): void {
    const moves = this.#moves?.done === this.record.done.length ? this.#moves.outcomes : undefined;
    if (this.#shown) showDetails(detailsOf(this.#shown, moves), this.record.namespace);
  }

  /** What follows is done for whoever has last asked. */
  #passToSender(request?: string): void {
    const state = runState();
    const message = request ?? (state.sender && state.sender.by !== state.starter?.by && 'To take it over.');
    if (message) this.#recordEvent({ event: 'Asked', message }, state.sender);
    state.starter = state.sender ?? state.starter;
  }

  /** Tells a person if the work outlasts their patience. */
  async patiently<Result>(work: Promise<Result>, why: Obstacle, patienceMs: number): Promise<Result> {
    let hasEnded = false;
    condition(() => hasEnded, patienceMs, { summary: 'Tell a person if this lasts' }).then(
      (inTime) => inTime || this.#recordEvent({ event: 'Blocked', ...why, needsPerson: true }, runState().starter),
      () => undefined,
    );
    return work.finally(() => (hasEnded = true));
  }

  #recordEvent(news: News, asker: Asker | undefined): void {
    const { cluster, namespace, turn } = this.record;
    recordEvent({ kind: 'maintenance', namespace, name: cluster, cluster, host: turn?.host }, news, asker);
  }

  /** Until someone sends `retry`. */
  async pause(phase: 'Halted' | 'Waiting', why: Obstacle, staying?: Staying[]): Promise<void> {
    this.record.pauses++;
    this.#isPaused = true;
    this.show(phase, why, staying);
    await condition(() => !this.#isPaused).finally(() => (this.#isPaused = false));
    this.announce('Resuming', 'Going on.');
  }

  /** Halts after each failure, and does the work again on `retry`. */
  async insist<Result>(work: () => Promise<Result>): Promise<Result> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        await this.pause('Halted', explain(error));
      }
    }
  }

  /** Shows each obstacle that `watch` finds, until it finds none. */
  async outwait(watch: (shown?: Obstacle) => Promise<Obstacle | undefined>): Promise<void> {
    for (let obstacle = await watch(); obstacle; obstacle = await watch(obstacle)) this.show('Maintaining', obstacle);
  }
}
