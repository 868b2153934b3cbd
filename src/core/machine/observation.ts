// What becomes of a machine's record when its VM is found otherwise than it was left.
import { z } from 'zod';
import { explainedSchema, type Explained } from '../reasons.ts';
import { flag, number, text } from '../schema.ts';
import { signal } from '../signals.ts';
import { ClaimKeeper } from './claim.ts';
import { acceptChange, acceptPower } from './operations.ts';
import { enterPhase, logEvent, rest } from './phases.ts';
import type { MachineRecord } from './record.ts';

const observation = z.strictObject({
  /** The machine's attempt count when it was looked at; a later attempt makes this stale. */
  attempt: number,
  /** The VM that was looked for. A later workflow of the same name counts its attempts anew. */
  providerID: text.nullish(),
  phase: z.enum(['Running', 'Stopped', 'Unknown', 'Failed']),
  host: text,
  why: explainedSchema.optional(),
  /** Set if the VM itself was seen there. */
  clusterId: text.optional(),
  /** The machine's tag, or the installation's mark, is not on it. */
  untagged: flag.optional(),
  /** It was started anew, or its pending changes were taken back, so none may wait for a restart any more. */
  restarted: flag.optional(),
  /** An operation was at work on it, so this says only whether its host can be seen. */
  duringOperation: flag.optional(),
});
export type Observation = z.infer<typeof observation>;

export const OBSERVED_SIGNAL = signal('observed', observation);

export function acceptObservation(record: MachineRecord, observation: Observation, now: number): void {
  const { status, due } = record;
  const { phase, host, why, clusterId, untagged } = observation;
  const claim = new ClaimKeeper(record);
  const [from, before] = [claim.placement.host, status.phase];
  claim.markMigrated(host);
  claim.learnCluster(clusterId);
  if (untagged) due.retagAt ??= 0;
  if (phase === 'Running' && before !== 'Running') due.addresses = true;
  if (phase === 'Failed') status.addresses = [];
  followUp(record, observation);
  const isOtherNews = clusterId !== undefined && phase === before && host === from;
  if (isOtherNews) return;

  const moved: Explained = { reason: 'Migrated', message: `VM ${claim.placement.vmid} moved from ${from} to ${host}.` };
  if (why) enterPhase(record, phase, why, now);
  else rest(record, phase, now, host === from ? undefined : moved);
  if (host !== from) logEvent(record, 'Moved', `From ${from} to ${host}, outside Slipway.`, now);
  if (phase === before) return;
  if (why) logEvent(record, phase === 'Failed' ? 'Failed' : 'Lost', `${why.reason}: ${why.message}`, now);
  else if (before !== 'Unknown' || phase === 'Stopped')
    logEvent(record, phase === 'Running' ? 'Started' : 'Stopped', 'Outside Slipway.', now);
}

/** Finishes what an operation had begun, now that the VM has done its part late or someone else has. */
function followUp(record: MachineRecord, { phase, restarted }: Observation): void {
  const { status, due, claim } = record;
  // What Slipway holds back is not pending in Proxmox, so a start there does not put it in force.
  const wasPending = (status.restartNeeded?.length ?? 0) > (claim?.held?.length ?? 0);
  // A guest that was too slow for its restart has shut down after all, and must not stay off.
  if (phase === 'Stopped' && due.power?.failure && due.power.action !== 'start')
    acceptPower(record, due.power.action === 'stop' ? 'stop' : 'start', { forMaintenance: due.power.forMaintenance });
  // It runs, so a start only puts options.onBoot back, and ends the failure of an earlier one.
  else if (phase === 'Running' && (due.power ? due.power.action === 'start' : status.stoppedOnRequest))
    acceptPower(record, 'start');
  else if (status.restartNeeded && ((restarted && wasPending) || phase === 'Stopped') && !due.change)
    acceptChange(record, {});
}
