// A spec that is applied to a machine waits for the running attempt, since that attempt decides what may still change.
import { canonicalJson, digestOf } from '../digest.ts';
import { settle } from '../entity.ts';
import type { Explained } from '../reasons.ts';
import type { ConnectionChange } from '../signals.ts';
import { acceptChange, isDue, startAfterChange } from './operations.ts';
import { clearWarnings, isStuck, warn } from './phases.ts';
import type { AttemptSummary, MachineRecord } from './record.ts';
import type { MemberUpdate, PendingSpec } from './signals.ts';
import { movesBootDisk, reviewSpec } from './spec-change.ts';
import type { MachineSpec } from './spec.ts';

const SPEC_REFUSED = 'The last manifest was refused:';

/** The signals that bring a spec, or a part of one. */
const SPEC_SIGNALS = ['apply', 'update', 'connection'];

const latestSpec = (record: MachineRecord): MachineSpec => (record.pendingSpec ?? record).spec;

export function receiveSpec(record: MachineRecord, pending: PendingSpec): void {
  const { adopt, secretsChanged, restart, fixDrift } = record.pendingSpec ?? {};
  record.pendingSpec = {
    ...pending,
    adopt: pending.adopt || adopt,
    secretsChanged: pending.secretsChanged || secretsChanged,
    restart: pending.restart || restart,
    fixDrift: pending.fixDrift || fixDrift,
  };
}

/** It is a change of spec like any other, and it ends the back-off of a deletion that it may cure. */
export function receiveConnection(record: MachineRecord, { connection, secretsChanged }: ConnectionChange): void {
  const spec = latestSpec(record);
  receiveSpec(record, { spec: { ...spec, cluster: { ...spec.cluster, connection } }, secretsChanged });
  if (record.due.deletion) record.due.deletion.at = 0;
}

export function specAfterUpdate(
  record: MachineRecord,
  { cluster, ejectSeed, unbuilt, template }: MemberUpdate,
): MachineSpec {
  const unset = unbuilt && { ipPools: undefined, imageFileUrl: undefined };
  return { ...latestSpec(record), cluster, ejectSeed, ...unset, ...unbuilt, ...template };
}

/** A template that cannot be taken in place is refused at once, so that it does not take other updates with it. */
export function objectionToUpdate(record: MachineRecord, update: MemberUpdate): Explained | undefined {
  const review =
    update.template && record.status.built ? reviewSpec(record, specAfterUpdate(record, update)) : undefined;
  return review?.verdict === 'refused' ? { reason: 'CannotChange', message: review.message } : undefined;
}

export function considerPendingSpec(record: MachineRecord): void {
  const why = record.pendingSpec && considerSpec(record, record.pendingSpec);
  record.pendingSpec = undefined;
  if (!why) return;
  warn(record, why.message);
  settle(
    record.requests.filter(({ state, signal }) => state === 'received' && SPEC_SIGNALS.includes(signal)),
    'refused',
    why,
  );
}

/** Takes the spec on record, or returns why not. */
function considerSpec(record: MachineRecord, pending: PendingSpec): Explained | undefined {
  const { spec, adopt, secretsChanged, restart, fixDrift } = pending;
  if (record.due.deletion) {
    // A stuck deletion may need new endpoints or credentials.
    record.spec.cluster.connection = spec.cluster.connection;
    return undefined;
  }
  const review = reviewSpec(record, spec);
  if (review.verdict === 'refused') return { reason: 'CannotChange', message: `${SPEC_REFUSED} ${review.message}` };
  if (review.verdict === 'rebuilds') record.status.built = false;
  if (review.verdict === 'changes')
    acceptChange(record, { restart, fixDrift, movesBootDisk: movesBootDisk(record, spec) }, record.spec.vm);
  else if (record.status.built && (restart || fixDrift)) acceptChange(record, { restart, fixDrift });
  if (review.verdict === 'changes') startAfterChange(record);
  if (record.due.replacement?.failure && review.verdict !== 'unchanged') record.due.replacement = undefined;
  if (canonicalJson(record.spec.vm.image) !== canonicalJson(spec.vm.image)) record.image = undefined;
  if (!spec.vm.addressSources) record.status.leases = undefined;
  const mayCure = review.verdict !== 'unchanged' || secretsChanged || adopt;
  if (mayCure && !record.status.built) record.due.provision = true;
  const isNoLongerKept = !!record.claim?.seedUse && record.spec.ejectSeed === false && spec.ejectSeed !== false;
  if ((spec.ejectSeed && !record.spec.ejectSeed) || isNoLongerKept) record.due.addresses = true;
  Object.assign(record, { spec, adopt: adopt || record.adopt });
  clearWarnings(record, SPEC_REFUSED);
  Object.assign(record.status, { specDigest: digestOf(spec), cluster: spec.cluster.name, revision: spec.revision });
  return undefined;
}

/** Whether what has been asked for since the running attempt began is worth ending it for. `restart`: a retry was. */
export function mustInterrupt(record: MachineRecord, running: AttemptSummary['kind'], restart: boolean): boolean {
  const { pendingSpec: pending } = record;
  const { deletion, paused } = record.due;
  if (restart || paused || deletion?.forget || (deletion && running !== 'delete')) return true;
  if (isDue(record, 'replace') !== (running === 'replace') && running !== 'delete') return true;
  if (!pending) return false;
  const { verdict } = reviewSpec(record, pending.spec);
  if (verdict === 'refused' || verdict === 'rebuilds') return verdict === 'rebuilds';
  if (isStuck(record)) return verdict !== 'unchanged' || !!pending.secretsChanged || !!pending.adopt;
  // Once the VM exists, only a change to what is built is worth losing the attempt's progress.
  const sameVm = canonicalJson(pending.spec.vm) === canonicalJson(record.spec.vm);
  return running === 'provision' && verdict === 'accepted' && !(sameVm && record.claim?.stage === 'seen');
}

export function whyInterrupted(record: MachineRecord, restart: boolean): string {
  const { deletion, paused } = record.due;
  if (deletion?.forget) return 'The machine is being forgotten.';
  if (paused) return 'The machine was paused.';
  if (restart) return 'A retry was asked for, and the next attempt takes over.';
  if (isDue(record, 'replace')) return 'The VM is being replaced.';
  if (!deletion && !record.due.replacement && record.attempts.at(-1)?.kind === 'replace')
    return 'The replacement was called off.';
  if (record.pendingSpec) return 'A new spec, connection or Secret was applied, and the next attempt takes over.';
  if (deletion && record.attempts.at(-1)?.kind !== 'delete') return 'The machine is being deleted.';
  return "The machine's history had grown long, and the next attempt goes on waiting.";
}
