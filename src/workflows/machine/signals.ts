// A machine's signals. Each only changes the state; the main loop acts on it.
import { defineQuery, defineSignal, log, setHandler } from '@temporalio/workflow';
import type { Observation, Progress } from '../../model/attempt.ts';
import type { MachineRecord, MachineSignals } from '../../model/machine.ts';
import type { Explained } from '../../model/reasons.ts';
import type { MachineState, Offer } from './state.ts';

type Signals = MachineSignals & { progress: [Progress]; observed: [Observation] };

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
      state.revision++;
    };
    setHandler(defineSignal<unknown[]>(name), handler, { description });
  }

  setHandler(defineQuery<MachineRecord>('record'), () => record, { description: 'All that the machine knows' });
  on('retry', 'Try again now. Takes no data.', () => retry(state));
  on('delete', 'Destroy the VM; with {"forget": true}, leave it.', (options) => {
    due.deletion ??= { forget: false, at: 0, failures: 0 };
    due.deletion.forget ||= options?.forget === true;
  });
  on('apply', 'Offer a spec.', (offer) => receiveOffer(state, offer));
  on('pause', 'true holds all work; false lets it go on.', (paused) => (due.paused = paused === true));
  on('ejectSeed', 'The guest has taken its seed: eject and delete it.', () => (due.ejectAt = 0));
  on('report', "Send the status to the machine's owner again.", () => state.reports.republish());
  on('progress', 'Sent by attempts.', (progress) => {
    takeProgress(state, progress);
    state.show();
  });
  on('observed', 'Sent by the observe workflow.', (observation) => receiveObservation(state, observation));
}

function retry(state: MachineState): void {
  const { due, status } = state.record;
  if (state.attemptRunning) state.restart ||= state.stuck;
  else if (due.deletion) due.deletion.at = 0;
  else if (status.phase === 'Failed' || status.phase === 'Stopped') due.provision = true;
}

function receiveOffer(state: MachineState, offer: Offer | undefined): void {
  const { cluster, vm, scheduling } = offer?.spec ?? {};
  // The UI lets anyone send anything.
  if (!offer || !cluster?.connection || !vm?.image || !vm.hardware || !scheduling) {
    return log.warn('An apply signal with no valid spec was dropped');
  }
  const { adopt, secretsChanged } = state.offer ?? {};
  state.offer = { ...offer, adopt: offer.adopt || adopt, secretsChanged: offer.secretsChanged || secretsChanged };
}

/** After a reset, an attempt of the earlier run may still report. Its claim is as good as any. */
export function takeProgress(state: MachineState, progress: Progress | undefined): void {
  const { record } = state;
  if (progress?.machineUuid !== record.uuid || (progress.sequence ?? Infinity) < state.heard) return;
  state.heard = progress.sequence ?? state.heard;
  const { claim, image, verdicts = record.verdicts, warnings, phase, reason, message } = progress;
  Object.assign(record, { claim: claim ?? record.claim, image: image ?? record.image, verdicts });
  if (!state.attemptRunning) return;
  record.status.warnings = warnings;
  state.enter(phase, { reason, message });
}

function receiveObservation(state: MachineState, observation: Observation | undefined): void {
  const { status, claim, due } = state.record;
  const settled = !state.attemptRunning && !due.deletion && ['Running', 'Stopped', 'Unknown'].includes(status.phase);
  if (observation?.attempt !== status.attempt || !settled || !claim) return;
  const { phase, host, why } = observation;
  const from = claim.placement.host;
  claim.placement.host = host;
  if (phase === 'Running' && status.phase !== 'Running') due.addresses = true;
  if (phase === 'Failed') status.addresses = [];
  const moved: Explained = { reason: 'Migrated', message: `VM ${claim.placement.vmid} moved from ${from} to ${host}.` };
  state.enter(phase, why ?? (phase === 'Stopped' ? stopped(claim.placement) : host === from ? undefined : moved));
  state.show();
}

export const stopped = ({ vmid, host }: { vmid: number; host: string }): Explained => ({
  reason: 'VmStopped',
  message: `VM ${vmid} on ${host} was stopped outside Slipway. Start it there, or retry the machine.`,
});
