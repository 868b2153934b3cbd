import { setCurrentDetails, upsertMemo, workflowInfo } from '@temporalio/workflow';
import { canonicalJson, digestOf } from '../../model/digest.ts';
import { providerIdOf } from '../../model/ids.ts';
import {
  CONNECTION_MEMO,
  initialStatus,
  type MachineInput,
  type MachineRecord,
  type MachineReport,
  type MachineSignals,
  type MachineStatus,
  type Phase,
} from '../../model/machine.ts';
import { kindOf, type Explained } from '../../model/reasons.ts';
import { reviewSpec, SPEC_REFUSED } from '../../machines/spec-change.ts';
import { signals } from '../requests.ts';
import { StatusPublisher } from '../status.ts';
import { showStatus } from '../visibility.ts';
import { detailsOf } from './details.ts';

export type Offer = MachineSignals['apply'][0];
export type Work = 'forget' | 'delete' | 'provision' | 'ejectSeed' | 'readAddresses';

const PAUSED: Explained = { reason: 'Paused', message: 'Nothing is done until the pause is lifted.' };

/** A machine's record, and what follows from it. */
export class MachineState {
  readonly record: MachineRecord;
  readonly reports: StatusPublisher<Omit<MachineReport, 'sequence'>>;
  /** A spec that waits for the running attempt to end, since that attempt decides what may still change. */
  offer: Offer | undefined;
  /** The running attempt is to end, and another to take its place. */
  restart = false;
  attemptRunning = false;
  gone = false;
  /** The `sequence` of the latest progress. */
  heard = 0;
  /** Counts signals, so that an idle machine wakes for each. */
  revision = 0;

  constructor(input: MachineInput | MachineRecord) {
    const status = initialStatus(input, digestOf(input.spec), Date.now());
    this.record = { status, verdicts: [], attempts: [], due: { provision: true }, ...input };
    this.reports = new StatusPublisher(async (report, sequence) => {
      if (!input.owner) return;
      await signals.signalIfRunning(input.owner.workflowId, 'machineReport', { ...report, sequence });
    });
  }

  get nextWork(): Work | undefined {
    const { deletion, paused, provision, ejectAt = Infinity, addresses } = this.record.due;
    if (deletion?.forget) return 'forget';
    if (paused) return undefined;
    if (deletion) return deletion.at <= Date.now() ? 'delete' : undefined;
    if (provision) return 'provision';
    if (this.record.status.phase !== 'Running') return undefined;
    if (ejectAt <= Date.now()) return 'ejectSeed';
    return addresses ? 'readAddresses' : undefined;
  }

  get wakeAt(): number | undefined {
    const { deletion, paused, ejectAt } = this.record.due;
    if (paused) return undefined;
    return deletion?.at ?? (this.record.status.phase === 'Running' ? ejectAt : undefined);
  }

  /** The running attempt is waiting or backing off, so a change may help it. */
  get stuck(): boolean {
    return kindOf(this.record.status.reason ?? 'Starting') !== 'progress';
  }

  enter(phase: Phase, why?: Explained): void {
    const { status } = this.record;
    if (status.phase !== phase) status.since = Date.now();
    Object.assign(status, { phase, reason: why?.reason ?? null, message: why?.message ?? null });
  }

  warn(warning: string): void {
    const { status } = this.record;
    status.warnings = [...status.warnings.filter((known) => known !== warning).slice(-9), warning];
  }

  considerOffer(): void {
    const { offer, record } = this;
    this.offer = undefined;
    if (!offer) return;
    if (record.due.deletion) {
      // A stuck deletion may need new endpoints or credentials.
      record.spec.cluster.connection = offer.spec.cluster.connection;
      return;
    }
    const review = reviewSpec(record, offer.spec);
    if (review.verdict === 'refused') return this.warn(`${SPEC_REFUSED} ${review.message}`);
    if (canonicalJson(record.spec.vm.image) !== canonicalJson(offer.spec.vm.image)) record.image = undefined;
    const mayCure = review.verdict === 'accepted' || offer.secretsChanged || offer.adopt;
    if (mayCure && !record.status.built) record.due.provision = true;
    if (offer.spec.ejectSeed && !record.spec.ejectSeed) record.due.addresses = true;
    Object.assign(record, { spec: offer.spec, adopt: offer.adopt || record.adopt });
    record.status.warnings = record.status.warnings.filter((warning) => !warning.startsWith(SPEC_REFUSED));
    Object.assign(record.status, { specDigest: digestOf(offer.spec), cluster: offer.spec.cluster.name });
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
