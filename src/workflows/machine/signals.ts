// A machine's signals. Each only changes the state; the next round acts on it.
import { ATTEMPT_SIGNALS, type AttemptStatus } from '../../core/machine/attempt.ts';
import { acceptDelete, objectionToDelete } from '../../core/machine/deletion.ts';
import { acceptObservation, OBSERVED_SIGNAL, type Observation } from '../../core/machine/observation.ts';
import {
  acceptChange,
  acceptPower,
  acceptTurn,
  objectionToCancelling,
  MACHINE_AWAITS_APPLY,
  objectionToOperation,
  objectionToReplace,
  objectionToRetry,
  retryOperations,
} from '../../core/machine/operations.ts';
import { objectionToUpdate, receiveConnection, receiveSpec, specAfterUpdate } from '../../core/machine/pending-spec.ts';
import { enterPhase, isStuck, rest } from '../../core/machine/phases.ts';

import { endWaitForApply } from '../../core/machine/reset.ts';
import { MACHINE_SIGNALS } from '../../core/machine/signals.ts';
import { hasVm } from '../../core/machine/status.ts';
import type { Explained } from '../../core/reasons.ts';
import { SIGNALS, type DeleteRequest } from '../../core/signals.ts';
import { refuseOtherSignals } from '../entity/messages.ts';
import type { MachineState } from './state.ts';

export function listen(state: MachineState): void {
  const { entity, record } = state;
  const hasNoVmToWorkOn = (): Explained | undefined => objectionToOperation(record.status);

  entity.onRequest(
    SIGNALS.retry,
    () => retry(state),
    () => objectionToRetry(record),
  );
  entity.onRequest(
    SIGNALS.delete,
    (request) => receiveDelete(state, request),
    (request) => objectionToDelete(record, request),
  );
  entity.onRequest(SIGNALS.connection, (change) => receiveConnection(record, change));
  entity.onRequest(MACHINE_SIGNALS.apply, (pending) => {
    receiveSpec(record, pending);
    endWaitForApply(record, pending.spec, Date.now());
  });
  entity.onRequest(
    MACHINE_SIGNALS.update,
    (update) => receiveSpec(record, { spec: specAfterUpdate(record, update), secretsChanged: update.secretsChanged }),
    (update) => objectionToUpdate(record, update),
  );
  entity.onRequest(
    MACHINE_SIGNALS.change,
    (request) => acceptChange(record, request ?? {}),
    () => hasNoVmToWorkOn() ?? (record.status.awaitsApply ? MACHINE_AWAITS_APPLY : undefined),
  );
  entity.onRequest(MACHINE_SIGNALS.stop, (request) => acceptPower(record, 'stop', request), hasNoVmToWorkOn);
  entity.onRequest(MACHINE_SIGNALS.start, () => acceptPower(record, 'start'), hasNoVmToWorkOn);
  entity.onRequest(MACHINE_SIGNALS.restart, (request) => acceptPower(record, 'restart', request), hasNoVmToWorkOn);
  entity.onRequest(MACHINE_SIGNALS.migrate, (migration) => (record.due.migration = migration), hasNoVmToWorkOn);
  entity.onRequest(
    MACHINE_SIGNALS.replace,
    (request) => (record.due.replacement = { ...request }),
    (request) => objectionToReplace(record, request),
  );
  entity.onRequest(
    MACHINE_SIGNALS.cancelReplace,
    () => cancelReplacement(state),
    () => objectionToCancelling(record, isReplacing(state) && !isStuck(record)),
  );
  entity.onRequest(MACHINE_SIGNALS.turn, (turn) => acceptTurn(record, turn, Date.now()));
  entity.onRequest(MACHINE_SIGNALS.pause, (paused) => (record.due.paused = paused));
  entity.onRequest(MACHINE_SIGNALS.ejectSeed, () => (record.due.ejectAt = 0));

  entity.onNews(ATTEMPT_SIGNALS.progress, (progress) => receiveProgress(state, progress));
  entity.onNews(ATTEMPT_SIGNALS.wasReset, (runId) => state.onAttemptReset?.(runId));
  entity.onNews(OBSERVED_SIGNAL, (observation) => receiveObservation(state, observation));
  refuseOtherSignals(
    'It takes `retry`, `stop`, `start`, `restart`, `replace`, `pause` and `delete`. To keep the VM, send `delete` with {"forget": true}.',
  );
}

function retry(state: MachineState): void {
  const { due, status } = state.record;
  if (state.attemptRunning) state.restart ||= isStuck(state.record);
  else if (due.deletion) Object.assign(due.deletion, { at: 0, awaitsRetry: undefined });
  else if (retryOperations(state.record)) return;
  else if (status.phase === 'Failed' || (status.phase === 'Stopped' && !status.stoppedOnRequest)) due.provision = true;
}

const isReplacing = ({ attemptRunning, record }: MachineState): boolean =>
  attemptRunning && record.attempts.at(-1)?.kind === 'replace';

function cancelReplacement(state: MachineState): void {
  const { record } = state;
  record.due.replacement = undefined;
  if (!state.attemptRunning && hasVm(record.status)) rest(record, record.status.phase, Date.now());
}

const AWAITING_STEP: Explained = { reason: 'StoppingVm', message: 'Waiting for the step that is under way to end.' };

/** An import cannot be called off, and nobody must take the machine for one that stays meanwhile. */
function receiveDelete(state: MachineState, request: DeleteRequest | null | undefined): void {
  const { record } = state;
  acceptDelete(record, request);
  if (!state.attemptRunning || record.status.phase === 'Deleting') return;
  state.ending = true;
  enterPhase(record, 'Deleting', AWAITING_STEP, Date.now());
  state.show();
}

function receiveProgress(state: MachineState, progress: AttemptStatus): void {
  takeStatus(state, progress);
  state.show();
}

/** After a reset, an attempt of the earlier run may still report. Its claim is as good as any. */
export function takeStatus(state: MachineState, progress: AttemptStatus): void {
  const { record } = state;
  if (progress.machineUuid !== record.uuid || (progress.sequence ?? Infinity) < state.lastSequence) return;
  state.lastSequence = progress.sequence ?? state.lastSequence;
  const { claim, image, verdicts = record.verdicts, warnings, phase, reason, message } = progress;
  Object.assign(record, { claim: claim ?? record.claim, image: image ?? record.image, verdicts });
  if (progress.leases) record.status.leases = progress.leases;
  // A VM that is built anew is built from the spec as it is.
  if (claim?.stage === 'reserved') record.due.change = record.status.restartNeeded = undefined;
  if (!state.attemptRunning) return;
  record.status.warnings = warnings;
  if (!state.ending) enterPhase(record, phase, { reason, message }, Date.now());
}

function receiveObservation(state: MachineState, observation: Observation): void {
  const { status, claim, due } = state.record;
  if (observation.providerID && observation.providerID !== status.providerID) return;
  const settled = !state.attemptRunning && !due.deletion && ['Running', 'Stopped', 'Unknown'].includes(status.phase);
  if (observation.attempt !== status.attempt || !claim) return;
  const isNewlyLost = observation.duringOperation && state.attemptRunning && !state.outOfSight;
  if (isNewlyLost && observation.why)
    state.entity.events.record({ event: 'Lost', ...observation.why, needsPerson: true });
  if (observation.duringOperation) state.outOfSight = state.attemptRunning ? observation.why : undefined;
  else if (settled) acceptObservation(state.record, observation, Date.now());
  if (settled) state.recordEvents();
  state.show();
}
