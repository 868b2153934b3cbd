// Changes to the status in a machine's record.
import type { MachineRecord, Phase } from '../model/machine.ts';
import { kindOf, type Explained } from '../model/reasons.ts';

const WARNINGS_KEPT = 10;

export function enterPhase({ status }: MachineRecord, phase: Phase, why: Explained | undefined, now: number): void {
  if (status.phase !== phase) status.since = now;
  Object.assign(status, { phase, reason: why?.reason ?? null, message: why?.message ?? null });
}

export function warn({ status }: MachineRecord, warning: string): void {
  status.warnings = [...status.warnings.filter((known) => known !== warning), warning].slice(-WARNINGS_KEPT);
}

export function clearWarnings({ status }: MachineRecord, beginning: string): void {
  status.warnings = status.warnings.filter((warning) => !warning.startsWith(beginning));
}

/** The running attempt is waiting or backing off, so a change may help it. */
export const isStuck = ({ status }: MachineRecord): boolean => kindOf(status.reason ?? 'Starting') !== 'progress';

export const stoppedOutside = ({ vmid, host }: { vmid: number; host: string }): Explained => ({
  reason: 'VmStopped',
  message: `VM ${vmid} on ${host} was stopped outside Slipway. Start it there, or retry the machine.`,
});
