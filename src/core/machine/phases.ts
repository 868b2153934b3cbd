// How the status in a machine's record changes.
import { isTakenOver, TOOK_OVER } from '../installation.ts';
import { kindOf, type Explained } from '../reasons.ts';
import { failedOperation, MACHINE_AWAITS_APPLY } from './operations.ts';
import type { MachineEvent, MachineRecord } from './record.ts';
import type { Phase } from './status.ts';

const WARNINGS_KEPT = 10;
const EVENTS_KEPT = 20;

export function enterPhase(record: MachineRecord, phase: Phase, why: Explained | undefined, now: number): void {
  const { status } = record;
  if (why && isTakenOver(why)) clearWarnings(record, TOOK_OVER);
  if (status.phase !== phase) Object.assign(status, { since: now, guestAnswered: undefined });
  Object.assign(status, { phase, reason: why?.reason ?? null, message: why?.message ?? null });
}

/** For a machine that has its VM, and no attempt under way. `otherwise` is shown if nothing is more pressing. */
export function rest(record: MachineRecord, phase: Phase, now: number, otherwise?: Explained): void {
  const { status, claim } = record;
  const stopped = phase === 'Stopped' && claim;
  const waiting = phase === 'Running' && status.restartNeeded;
  const why =
    failedOperation(record) ??
    (stopped ? (status.stoppedOnRequest ? stoppedOnRequest(record) : stoppedOutside(claim.placement)) : undefined) ??
    (status.awaitsApply ? MACHINE_AWAITS_APPLY : undefined) ??
    (waiting ? restartNeeded(record, waiting) : otherwise);
  enterPhase(record, phase, why, now);
}

export function logEvent(record: MachineRecord, event: MachineEvent['event'], message: string, at: number): void {
  record.events = [...record.events, { at, event, message }].slice(-EVENTS_KEPT);
}

export function warn({ status }: MachineRecord, warning: string): void {
  status.warnings = [...status.warnings.filter((known) => known !== warning), warning].slice(-WARNINGS_KEPT);
}

export function clearWarnings({ status }: MachineRecord, beginning: string): void {
  status.warnings = status.warnings.filter((warning) => !warning.startsWith(beginning));
}

/** The running attempt is waiting or backing off, so a change may help it. */
export const isStuck = ({ status }: MachineRecord): boolean => kindOf(status.reason ?? 'Starting') !== 'progress';

const stoppedOutside = ({ vmid, host }: { vmid: number; host: string }): Explained => ({
  reason: 'VmStopped',
  message: `VM ${vmid} on ${host} was stopped outside Slipway. Start it there, or retry the machine.`,
});

const commandFor = (verb: string, { ref: { name, namespace } }: MachineRecord): string =>
  `\`slipway ${verb} ${name}${namespace === 'default' ? '' : ` -n ${namespace}`}\``;

const stoppedOnRequest = (record: MachineRecord): Explained =>
  record.status.forMaintenance
    ? {
        reason: 'StoppedForMaintenance',
        message: "It is started again at the end of its host's turn. `slipway get hosts` says how far that is.",
      }
    : { reason: 'StoppedOnRequest', message: `It stays stopped until ${commandFor('start', record)}.` };

const restartNeeded = (record: MachineRecord, fields: string[]): Explained => ({
  reason: 'RestartNeeded',
  message: `The VM takes the new ${fields.join(', ')} when it is restarted, with ${commandFor('restart', record)}.`,
});
