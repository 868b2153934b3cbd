import { setCurrentDetails, upsertMemo, workflowInfo } from '@temporalio/workflow';
import { ClaimKeeper } from '../../machines/claim.ts';
import { considerSpec, type PendingSpec } from '../../machines/pending-spec.ts';
import { digestOf } from '../../model/digest.ts';
import { providerIdOf } from '../../model/ids.ts';
import {
  CONNECTION_MEMO,
  initialStatus,
  type MachineInput,
  type MachineRecord,
  type MachineReport,
  type MachineStatus,
} from '../../model/machine.ts';
import type { Explained } from '../../model/reasons.ts';
import type { AttemptKind } from '../attempt/attempt.ts';
import { signals } from '../requests.ts';
import { StatusPublisher } from '../status.ts';
import { showStatus } from '../visibility.ts';
import { detailsOf } from './details.ts';

export type Work = AttemptKind | 'forget' | 'ejectSeed' | 'readAddresses';

const PAUSED: Explained = { reason: 'Paused', message: 'Nothing is done until the pause is lifted.' };

/** A machine's record, and what follows from it. */
export class MachineState {
  readonly record: MachineRecord;
  readonly claim: ClaimKeeper;
  readonly reports: StatusPublisher<Omit<MachineReport, 'sequence'>>;
  pending: PendingSpec | undefined;
  /** The running attempt is to end, and another to take its place. */
  restart = false;
  attemptRunning = false;
  gone = false;
  /** The `sequence` of the latest status of the running attempt. */
  lastSequence = 0;
  /** So that an idle machine wakes for each signal. */
  signalCount = 0;
  readonly #kinds: AttemptKind[];

  constructor(input: MachineInput | MachineRecord, kinds: AttemptKind[]) {
    this.#kinds = kinds;
    const status = initialStatus(input, digestOf(input.spec), Date.now());
    this.record = { status, verdicts: [], attempts: [], due: { provision: true }, ...input };
    this.claim = new ClaimKeeper(this.record);
    this.reports = new StatusPublisher(async (report, sequence) => {
      if (!input.owner) return;
      await signals.signalIfRunning(input.owner.workflowId, 'machineReport', { ...report, sequence });
    });
  }

  get nextWork(): Work | undefined {
    const { deletion, paused, ejectAt = Infinity, addresses } = this.record.due;
    if (deletion?.forget) return 'forget';
    if (paused) return undefined;
    const attempt = this.#kinds.find((kind) => kind.isDue(this.record));
    if (attempt || deletion) return attempt;
    if (this.record.status.phase !== 'Running') return undefined;
    if (ejectAt <= Date.now()) return 'ejectSeed';
    return addresses ? 'readAddresses' : undefined;
  }

  get wakeAt(): number | undefined {
    const { deletion, paused, ejectAt } = this.record.due;
    if (paused) return undefined;
    return deletion?.at ?? (this.record.status.phase === 'Running' ? ejectAt : undefined);
  }

  considerPendingSpec(): void {
    if (this.pending) considerSpec(this.record, this.pending);
    this.pending = undefined;
  }

  /** Brings the memo, the search attributes, the UI and the owner up to date. */
  show(): void {
    const { ref, spec, due } = this.record;
    Object.assign(this.record.status, this.#whereabouts());
    const paused = !!due.paused && !this.attemptRunning;
    const held = paused && (due.provision || due.deletion);
    const status = held ? { ...this.record.status, ...PAUSED } : this.record.status;
    const { phase, reason, cluster, host, pool } = status;
    showStatus(status, { phase, reason, cluster, host, pool, namespace: ref.namespace });
    const connection = digestOf(spec.cluster.connection);
    if (workflowInfo().memo?.[CONNECTION_MEMO] !== connection) upsertMemo({ [CONNECTION_MEMO]: connection });
    setCurrentDetails(detailsOf(ref, status));
    this.reports.publish({ ref, status, paused, gone: this.gone });
  }

  #whereabouts(): Partial<MachineStatus> {
    const { claim, status } = this.record;
    if (!claim || (claim.stage === 'void' && status.phase === 'Deleting')) return {};
    const providerID = claim.stage === 'seen' ? providerIdOf(claim.uuid) : status.providerID;
    const { host = null, vmid = null, storage = null } = claim.stage === 'void' ? {} : claim.placement;
    return { host, vmid, storage, providerID };
  }
}
