// A machine's signals. Each only changes the state; the main loop acts on it.
import { defineQuery, defineSignal, log, setHandler } from '@temporalio/workflow';
import type { PendingSpec } from '../../machines/pending-spec.ts';
import { enterPhase, isStuck, stoppedOutside } from '../../machines/status.ts';
import type { Observation, AttemptStatus } from '../../model/attempt.ts';
import type { MachineRecord, MachineSignals } from '../../model/machine.ts';
import type { Explained } from '../../model/reasons.ts';
import type { MachineState } from './state.ts';

type Signals = MachineSignals & { progress: [AttemptStatus]; observed: [Observation] };

export function listen(state: MachineState): void {
  const { record } = state;
  const { due } = record;

  function on<Name extends keyof Signals>(
    name: Name,
    description: string,
    handle: (...args: Signals[Name]) => void,
  ): void {
    const handler = (...args: unknown[]): void => {
      handle(...(args as Signals[Name]));
      state.signalCount++;
    };
    setHandler(defineSignal<unknown[]>(name), handler, { description });
  }

  setHandler(defineQuery<MachineRecord>('record'), () => record, { description: 'All that the machine knows' });
  on('retry', 'Try again now. Takes no data.', () => retry(state));
  on('delete', 'Destroy the VM; with {"forget": true}, leave it.', (options) => {
    due.deletion ??= { forget: false, at: 0, failures: 0 };
    due.deletion.forget ||= options?.forget === true;
  });
  on('apply', 'PendingSpec a spec.', (pending) => receiveSpec(state, pending));
  on('pause', 'true holds all work; false lets it go on.', (paused) => (due.paused = paused === true));
  on('ejectSeed', 'The guest has taken its seed: eject and delete it.', () => (due.ejectAt = 0));
  on('report', "Send the status to the machine's owner again.", () => state.reports.republish());
  on('progress', 'Sent by attempts.', (progress) => {
    takeStatus(state, progress);
    state.show();
  });
  on('observed', 'Sent by the observe workflow.', (observation) => receiveObservation(state, observation));
}

function retry(state: MachineState): void {
  const { due, status } = state.record;
  if (state.attemptRunning) state.restart ||= isStuck(state.record);
  else if (due.deletion) due.deletion.at = 0;
  else if (status.phase === 'Failed' || status.phase === 'Stopped') due.provision = true;
}

function receiveSpec(state: MachineState, pending: PendingSpec | undefined): void {
  const { cluster, vm, scheduling } = pending?.spec ?? {};
  // The UI lets anyone send anything.
  if (!pending || !cluster?.connection || !vm?.image || !vm.hardware || !scheduling) {
    return log.warn('An apply signal with no valid spec was dropped');
  }
  const { adopt, secretsChanged } = state.pending ?? {};
  state.pending = {
    ...pending,
    adopt: pending.adopt || adopt,
    secretsChanged: pending.secretsChanged || secretsChanged,
  };
}

/** After a reset, an attempt of the earlier run may still report. Its claim is as good as any. */
export function takeStatus(state: MachineState, progress: AttemptStatus | undefined): void {
  const { record } = state;
  if (progress?.machineUuid !== record.uuid || (progress.sequence ?? Infinity) < state.lastSequence) return;
  state.lastSequence = progress.sequence ?? state.lastSequence;
  const { claim, image, verdicts = record.verdicts, warnings, phase, reason, message } = progress;
  Object.assign(record, { claim: claim ?? record.claim, image: image ?? record.image, verdicts });
  if (!state.attemptRunning) return;
  record.status.warnings = warnings;
  enterPhase(record, phase, { reason, message }, Date.now());
}

function receiveObservation(state: MachineState, observation: Observation | undefined): void {
  const { status, claim, due } = state.record;
  const settled = !state.attemptRunning && !due.deletion && ['Running', 'Stopped', 'Unknown'].includes(status.phase);
  if (observation?.attempt !== status.attempt || !settled || !claim) return;
  const { phase, host, why } = observation;
  const from = claim.placement.host;
  state.claim.markMigrated(host);
  if (phase === 'Running' && status.phase !== 'Running') due.addresses = true;
  if (phase === 'Failed') status.addresses = [];
  const moved: Explained = { reason: 'Migrated', message: `VM ${claim.placement.vmid} moved from ${from} to ${host}.` };
  const unexplained = phase === 'Stopped' ? stoppedOutside(state.claim.placement) : host === from ? undefined : moved;
  enterPhase(state.record, phase, why ?? unexplained, Date.now());
  state.show();
}
