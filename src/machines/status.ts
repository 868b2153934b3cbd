// The status in a machine's record: how it changes, and what it means.
import type { MachineRecord, MachineStatus, Phase } from '../model/machine.ts';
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

export const addressesOf = ({ addresses }: MachineStatus): string[] =>
  addresses.filter(({ type }) => type === 'InternalIP').map(({ address }) => address);

/** For whoever waits. `failed` is for what will not change until a person acts. */
export function stateOf(status: MachineStatus, goal: 'running' | 'address' | 'gone'): 'waiting' | 'done' | 'failed' {
  const { phase, reason } = status;
  const needsPerson = reason !== null && kindOf(reason) === 'needsPerson';
  if (phase === 'Deleting') return needsPerson ? 'failed' : 'waiting';
  if (goal === 'gone') return 'waiting';
  if (phase === 'Running') return goal === 'running' || addressesOf(status).length > 0 ? 'done' : 'waiting';
  return phase === 'Failed' || phase === 'Stopped' || (phase === 'Unknown' && needsPerson) ? 'failed' : 'waiting';
}
