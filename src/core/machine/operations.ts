// What a request to change, power, move or replace a machine means for its record.
import { canonicalJson, digestOf } from '../digest.ts';
import { isOpen, refused, settle } from '../entity.ts';
import { FILE_SOURCE } from '../ids.ts';
import type { Explained } from '../reasons.ts';
import { diskBytesOfVm } from '../scheduler/demand.ts';
import { isOutdated } from './outdated.ts';
import type { MachineRecord } from './record.ts';
import type { ChangeRequest, DueOperations, PowerAction, ReplaceRequest, ShutdownRequest } from './signals.ts';
import { isProtected, type VmSpec } from './spec.ts';
import { hasVm, operationSchema, type ListedMachine, type MachineStatus, type Operation } from './status.ts';

/** By the attempt that carries each out, the most urgent first. */
export const REQUESTS = { replace: 'replacement', change: 'change', power: 'power', migrate: 'migration' } as const;
export type OperationKind = keyof typeof REQUESTS;

/** The applied spec, and the latest few that failed. */
const EARLIER_KEPT = 5;

const kinds = (): OperationKind[] => Object.keys(REQUESTS) as OperationKind[];

export function isDue(record: MachineRecord, kind: OperationKind): boolean {
  const { due, status } = record;
  const request = due[REQUESTS[kind]];
  if (!request || ('failure' in request && request.failure) || due.deletion) return false;
  return kind === 'replace' || (hasVm(status) && !(kind === 'power' && awaitsPool(record)));
}

/** A member goes down only once its pool has drained it, and can spare it. */
export function awaitsPool({ owner, due: { power, deletion }, status }: MachineRecord): MachineStatus['awaitsPool'] {
  if (!owner?.pool || !power || deletion || !hasVm(status) || status.phase === 'Stopped') return undefined;
  return power.action === 'start' || power.failure || power.turnEndsAt || power.disrupt ? undefined : power.action;
}

/** A turn rests on what the pool saw, so a shutdown that could not be sent by then needs another. */
const TURN_MS = 30_000;

export function acceptTurn(record: MachineRecord, { waitsBecause }: { waitsBecause?: string }, now: number): void {
  if (record.due.power && awaitsPool(record))
    Object.assign(record.due.power, { waitsBecause, turnEndsAt: waitsBecause ? undefined : now + TURN_MS });
}

export function dueOperation(record: MachineRecord): Operation | undefined {
  const kind = kinds().find((one) => isDue(record, one));
  return kind && operationOf(kind, record.due);
}

/** It is also the name of the signal that asks for it. */
export const operationOf = (kind: OperationKind, due: DueOperations): Operation | undefined =>
  kind === 'power' ? due.power?.action : kind;

export function failedOperation({ due }: MachineRecord): (Explained & { operation: Operation }) | undefined {
  const { replacement, power, migration, change, deletion } = due;
  if (deletion) return undefined;
  if (replacement?.failure) return { ...replacement.failure, operation: 'replace' };
  if (power?.failure) return { ...power.failure, operation: power.action };
  if (migration?.failure) return { ...migration.failure, operation: 'migrate' };
  return change?.failure && { ...change.failure, operation: 'change' };
}

/** False if none has failed. */
export function retryOperations(record: MachineRecord): boolean {
  const { replacement, power, migration, change } = record.due;
  const failed = [replacement, ...(hasVm(record.status) ? [power, migration, change] : [])].filter(
    (one) => one?.failure,
  );
  for (const request of failed) if (request) request.failure = undefined;
  return failed.length > 0;
}

/** Undefined if the machine can take an operation on its VM, now or once the build that is under way has ended. */
export function objectionToOperation(status: MachineStatus): Explained | undefined {
  if (status.phase === 'Deleting') return BEING_DELETED;
  return status.phase === 'Failed' ? refused(`It has failed (${status.reason}). Retry it, or replace it.`) : undefined;
}

/** It would build a VM that has been deleted since. */
export const objectionToRetry = ({ status }: MachineRecord): Explained | undefined =>
  status.phase === 'Failed' && isOutdated(status)
    ? { reason: 'RecordOutdated', message: status.message ?? '' }
    : undefined;

export const MACHINE_AWAITS_APPLY: Explained = {
  reason: 'WasReset',
  message:
    'The workflow was reset or started by hand, so its spec may be an old one. No VM is rebuilt or changed from that ' +
    'until its manifest is applied again.',
};

export const BEING_DELETED = refused('It is being deleted.');

/** What a drain can tell from the status alone. */
export function whyItCannotMove({ status, vm }: ListedMachine): Explained | undefined {
  const { phase, reason, message } = status;
  const state = phase === 'Failed' ? 'It has failed.' : `It is ${phase}.`;
  if (!hasVm(status) || phase === 'Unknown' || reason === 'Paused')
    return { reason: reason ?? 'CannotMigrate', message: `${state} ${message ?? ''}`.trim() };
  if (vm) return undefined;
  return { reason: 'WrongCluster', message: 'It has yet to learn which cluster it is on. Drain again in a minute.' };
}

/** `before` is the VM of the spec that is being given up. Without it, the spec stays as it is. */
export function acceptChange(
  { due, spec }: MachineRecord,
  { restart, fixDrift, movesBootDisk }: ChangeRequest & { movesBootDisk?: boolean },
  before?: VmSpec,
): void {
  const [applied = before ?? spec.vm, ...failed] = due.change?.earlier ?? [];
  const isNew = before && [applied, ...failed].every((one) => canonicalJson(one) !== canonicalJson(before));
  const earlier = [applied, ...[...failed, ...(isNew ? [before] : [])].slice(-EARLIER_KEPT)];
  // What a change that failed was allowed to do is not handed on.
  const waiting = due.change?.failure ? undefined : due.change;
  due.change = {
    earlier,
    restart: restart || waiting?.restart,
    fixDrift: fixDrift || waiting?.fixDrift,
    movesBootDisk: movesBootDisk || due.change?.movesBootDisk,
  };
}

/** The latest request wins. It also calls off a replacement that has failed. */
export function acceptPower(
  { due, status }: MachineRecord,
  action: PowerAction,
  request?: ShutdownRequest | null,
): void {
  const isRepeated = due.power?.action === action && !due.power.failure;
  due.power = { ...request, action, turnEndsAt: isRepeated && !request?.disrupt ? due.power?.turnEndsAt : undefined };
  status.forMaintenance = request?.forMaintenance;
  if (due.replacement?.failure) due.replacement = undefined;
}

/** A new spec may be the cure for a VM that did not start. */
export function startAfterChange(record: MachineRecord): void {
  const { status, due } = record;
  if (status.phase === 'Failed') status.phase = 'Stopped';
  else if (status.phase !== 'Stopped' || !due.power?.failure || due.power.action === 'stop') return;
  acceptPower(record, 'start');
}

export const PROTECTED_FROM_REPLACEMENT: Explained = {
  reason: 'Protected',
  message:
    'It is protected, by options.protection. To destroy its VM all the same, send {"unprotect": true}, or run ' +
    '`slipway replace --unprotect`.',
};

export function objectionToReplace(record: MachineRecord, request?: ReplaceRequest | null): Explained | undefined {
  const { ref, spec, owner, due } = record;
  const next = request?.spec ?? spec;
  if (due.deletion) return BEING_DELETED;
  if (isOutdated(record.status)) return objectionToRetry(record);
  if (owner?.pool)
    return refused(`It belongs to pool ${owner.pool}. Send this signal there, with {"members": ["${ref.name}"]}.`);
  if (ref.source !== FILE_SOURCE) return refused('Cluster API makes and removes it. Delete its Machine there.');
  if (record.status.awaitsApply && !request?.spec) return MACHINE_AWAITS_APPLY;
  if (next.providerID) return refused('spec.providerID names the VM that it has. Give a manifest without that field.');
  if (next.cluster.name !== spec.cluster.name)
    return refused('It cannot move to another cluster. Delete it, and apply it there.');
  return isProtected(spec) && !request?.unprotect ? PROTECTED_FROM_REPLACEMENT : undefined;
}

/** `isAtWork`: its attempt runs, and waits for nothing. */
export function objectionToCancelling({ due, claim, owner }: MachineRecord, isAtWork: boolean): Explained | undefined {
  if (owner?.pool) return refused(`It belongs to pool ${owner.pool}. Send this signal there.`);
  if (!due.replacement) return refused('No replacement waits.');
  return isAtWork || claim?.stage === 'void'
    ? refused('Its replacement has gone too far to be called off.')
    : undefined;
}

/** The old VM is gone. The machine starts over, under a new UUID. */
export function beginAnew(record: MachineRecord, request: ReplaceRequest = {}): void {
  const { uuid = record.uuid } = request;
  // Its connection may have been renewed since the request.
  const spec = { ...(request.spec ?? record.spec) };
  spec.cluster = { ...spec.cluster, connection: record.spec.cluster.connection };
  const image = canonicalJson(spec.vm.image) === canonicalJson(record.spec.vm.image) ? record.image : undefined;
  if (record.status.built) record.formerDiskBytes = diskBytesOfVm(spec.vm);
  Object.assign(record, { uuid, spec, image, claim: undefined, adopt: undefined });
  const { paused, deletion } = record.due;
  record.due = { provision: true, paused, deletion };
  Object.assign(record.status, {
    ...{ host: null, vmid: null, storage: null, providerID: null, addresses: [], built: false, adopted: undefined },
    ...{ phase: 'Scheduling', reason: 'Placing', message: 'Choosing a host.' },
    leases: spec.vm.addressSources && record.status.leases,
    ...{
      restartNeeded: undefined,
      stoppedOnRequest: undefined,
      forMaintenance: undefined,
      awaitsApply: undefined,
      specDigest: digestOf(spec),
    },
  } satisfies Partial<MachineStatus>);
}

/** For when no attempt runs: fails the requests for operations that are no longer due. */
export function failOvertaken(record: MachineRecord): void {
  const { requests, due, status } = record;
  const stillDue = kinds().flatMap((kind) => (due[REQUESTS[kind]] && !due.deletion ? [operationOf(kind, due)] : []));
  const isDropped = (name: Operation | undefined): boolean => name !== undefined && !stillDue.includes(name);
  const overtaken = requests.filter(
    (verdict) => isOpen(verdict) && isDropped(operationSchema.safeParse(verdict.signal).data),
  );
  const later = due.deletion ? 'delete' : (dueOperation(record) ?? 'build');
  const why: Explained =
    status.phase === 'Failed' && status.reason
      ? { reason: status.reason, message: status.message ?? '' }
      : { reason: 'Overtaken', message: `A later request, to ${later} it, has taken the place of this one.` };
  settle(overtaken, 'failed', why);
}
