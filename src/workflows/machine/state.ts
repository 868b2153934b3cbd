import { reservedBy } from '../../core/addresses/on-vm.ts';
import type { Asker } from '../../core/asker.ts';
import { digestOf } from '../../core/digest.ts';
import { newsOfMachine } from '../../core/events/statuses.ts';
import { providerIdOf } from '../../core/ids.ts';
import { isTakenOver } from '../../core/installation.ts';
import { ClaimKeeper } from '../../core/machine/claim.ts';
import { awaitsPool, dueOperation, failedOperation } from '../../core/machine/operations.ts';
import type { Due, MachineEvent, MachineRecord } from '../../core/machine/record.ts';
import { isProtected } from '../../core/machine/spec.ts';
import {
  CONNECTION_MEMO,
  diskLayoutOf,
  RESERVED_MEMO,
  VM_MEMO,
  type MachineStatus,
  type VmFacts,
} from '../../core/machine/status.ts';
import type { Explained } from '../../core/reasons.ts';
import type { AttemptKind } from '../attempt/run.ts';
import type { Entity } from '../entity/entity.ts';
import { wasReset } from '../entity/run.ts';
import { keepInMemo } from '../entity/visibility.ts';
import { detailsOf, farewellOf, ifMachineEnded } from './details.ts';
import { FailureNotice } from './failed.ts';

export type Work = AttemptKind | 'forget' | 'retag' | 'ejectSeed' | 'readAddresses';

const PAUSED: Explained = { reason: 'Paused', message: 'Nothing is done until the pause is lifted.' };

/** A machine's record, and what follows from it. */
export class MachineState {
  readonly entity: Entity<MachineRecord>;
  readonly record: MachineRecord;
  readonly claim: ClaimKeeper;

  /** The running attempt is to end, and another to take its place. */
  restart = false;
  attemptRunning = false;
  /** A deletion waits for the running attempt to end, and that attempt's steps are no longer shown. */
  ending = false;
  gone = false;
  /** Why the VM cannot be seen while an operation is at work on it. */
  outOfSight: Explained | undefined;
  /** The `sequence` of the latest status of the running attempt. */
  lastSequence = 0;

  onAttemptReset: ((runId: string) => void) | undefined;
  readonly #kinds: AttemptKind[];
  readonly #failureNotice = new FailureNotice();
  #lastRecorded: MachineEvent | undefined;

  constructor(entity: Entity<MachineRecord>, kinds: AttemptKind[]) {
    this.entity = entity;
    this.record = entity.record;
    this.claim = new ClaimKeeper(this.record);
    this.#kinds = kinds;
    this.#lastRecorded = this.record.events.at(-1);
  }

  get nextWork(): Work | undefined {
    const { deletion, paused, retagAt = Infinity, ejectAt = Infinity, addresses } = this.record.due;
    if (deletion && (deletion.forget || isTakenOver(this.record.status))) return 'forget';
    if (paused) return undefined;
    const attempt = this.#kinds.find((kind) => kind.isDue(this.record));
    if (attempt || deletion) return attempt;
    if (this.#hasVm && retagAt <= Date.now()) return 'retag';
    if (this.record.status.phase !== 'Running') return undefined;
    if (ejectAt <= Date.now()) return 'ejectSeed';
    return addresses ? 'readAddresses' : undefined;
  }

  get wakeAt(): number | undefined {
    const { deletion, paused, retagAt, ejectAt } = this.record.due;
    if (paused || deletion?.awaitsRetry) return undefined;
    const times = [this.#hasVm ? retagAt : undefined, this.record.status.phase === 'Running' ? ejectAt : undefined];
    return deletion?.at ?? times.filter((time) => time !== undefined).sort((a, b) => a - b)[0];
  }

  show(): void {
    const { ref, spec, due, owner, claim } = this.record;
    const waiting = awaitsPool(this.record);
    Object.assign(this.record.status, this.#whereabouts(), {
      operation: dueOperation(this.record) ?? waiting,
      failedOperation: failedOperation(this.record)?.operation,
      awaitsPool: waiting,
      seedCheck: owner?.pool ? claim?.seedCheck : undefined,
    });
    const status = { ...this.record.status, ...this.#passingState(due) };
    const { phase, reason, cluster, host, pool } = status;
    this.entity.show({
      status,
      search: { phase, reason, cluster, host, pool },
      details: this.gone ? farewellOf(this.record) : detailsOf(ref, status),
      ifEnded: ifMachineEnded(this.record),
      gone: this.gone,
    });
    keepInMemo(CONNECTION_MEMO, digestOf(spec.cluster.connection));
    keepInMemo(RESERVED_MEMO, reservedBy(spec));
    const facts = factsOf(this.record);
    if (facts) keepInMemo(VM_MEMO, facts);
    if (!this.gone && !wasReset()) this.#failureNotice.update({ ref, status });
  }

  /** Adds to the lasting events what the record has gained since the last call. */
  recordEvents(asker?: Asker): void {
    const { events, status } = this.record;
    for (const event of events.slice(events.findIndex((one) => one === this.#lastRecorded) + 1))
      this.entity.events.record(newsOfMachine(event, status.reason), asker);
    this.#lastRecorded = events.at(-1);
  }

  /** What is shown in place of the status on record, for as long as it lasts. */
  #passingState({ paused, provision, deletion, power }: Due): Partial<MachineStatus> | undefined {
    const { status, owner } = this.record;
    if (this.attemptRunning) return this.outOfSight && { phase: 'Unknown', ...this.outOfSight };
    if (paused && (provision || deletion || status.operation)) return PAUSED;
    if (!status.awaitsPool || status.phase === 'Unknown') return undefined;
    const message =
      power?.waitsBecause ?? `Asking pool ${owner?.pool} whether it can spare it. To go ahead without, add --disrupt.`;
    return { reason: 'WaitingForPool', message };
  }

  get #hasVm(): boolean {
    return ['Running', 'Stopped'].includes(this.record.status.phase);
  }

  #whereabouts(): Partial<MachineStatus> {
    const { claim, status } = this.record;
    if (!claim || (claim.stage === 'void' && status.phase === 'Deleting')) return {};
    const providerID = claim.stage === 'seen' ? providerIdOf(claim.uuid) : status.providerID;
    // A place where no VM was made is free for others once the attempt has ended.
    const isGivenUp =
      claim.stage === 'void' || (claim.stage === 'reserved' && ['Failed', 'Deleting'].includes(status.phase));
    const { host = null, vmid = null, storage = null } = isGivenUp ? {} : claim.placement;
    return { host, vmid, storage, providerID };
  }
}

/** The machine's tag is not put on a VM that others built and that a `providerID` names. */
export const keepsItsTag = ({ claim, spec, adopt }: MachineRecord): boolean =>
  !claim?.adopted || (!!adopt && !spec.providerID) || claim.seeds.some(({ volid }) => volid.includes(':iso/'));

function factsOf(record: MachineRecord): VmFacts | undefined {
  const { claim, spec, due } = record;
  if (!claim?.clusterId) return undefined;
  const tag = { keepsTag: keepsItsTag(record), isRetagging: due.retagAt ? true : undefined };
  const { uuid, clusterId } = claim;
  return { uuid, clusterId, protected: isProtected(spec), ...tag, disks: diskLayoutOf(claim) };
}
