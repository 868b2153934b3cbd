// Which changes of a status are news.
import type { MachineEvent } from '../machine/record.ts';
import { kindOf } from '../reasons.ts';
import type { News } from './event.ts';

/** What all statuses have. */
export interface Shown {
  phase: string;
  reason?: string | null;
  message?: string | null;
  available?: number;
  replicas?: number;
}

/** The phases that say nothing new after the request that began them. */
const UNREMARKABLE = ['Pending', 'Creating', 'Deleting', 'Maintaining', 'Cancelled'];
const STUCK = ['Halted', 'Error', 'Failed', 'Waiting'];
/** A person has asked for these. */
const INTENDED = ['Paused', 'StoppedOnRequest', 'WaitingForCommand'];

export function newsOfChange(kind: string, before: Shown | undefined, now: Shown): News | undefined {
  const { phase, available, replicas } = now;
  const reason = now.reason ?? undefined;
  const message = now.message ?? `It is ${phase}.`;
  const isNewPhase = phase !== before?.phase;
  if (kind === 'machine' && before?.phase === 'Unknown' && phase === 'Running')
    return { event: 'Recovered', message: 'Its VM is seen to run again.' };
  if (kind === 'machine' || UNREMARKABLE.includes(phase)) return undefined;
  if (STUCK.includes(phase) && (isNewPhase || now.reason !== before.reason))
    return { event: phase, reason, message, needsPerson: !INTENDED.includes(reason ?? '') };
  const counted = phase === 'Ready' && kind === 'pool' ? `${available} of ${replicas} members are available.` : '';
  return isNewPhase ? { event: phase, reason, message: counted || message } : undefined;
}

/** For how many seconds a wait is no news. Most pods that a budget holds go within that time. */
const PATIENCE: Record<string, Record<string, number>> = {
  machine: { NoHostFits: 0, NoVmidFree: 0 },
  pool: { DrainBlocked: 120, WaitingForVolumeDetach: 600, NodesUnreadable: 300, WaitingForKubeconfig: 600 },
};

/** In milliseconds. Undefined unless the status is a wait that only a person may be able to end. */
export function patienceFor(kind: string, { phase, reason }: Shown): number | undefined {
  if (!reason || STUCK.includes(phase)) return undefined;
  // A failed deletion is tried again and again, and never shows as a failure.
  if (kind === 'machine' && phase === 'Deleting' && kindOf(reason) === 'needsPerson') return 0;
  const seconds = PATIENCE[kind]?.[reason];
  return seconds === undefined ? undefined : seconds * 1000;
}

/** `reason` is that of the machine's status just after the event. */
export function newsOfMachine({ event, message }: MachineEvent, reason: string | null): News {
  const isTrouble = event === 'Failed' || event === 'Lost' || (event === 'Stopped' && reason === 'VmStopped');
  if (!isTrouble) return { event, message };
  const [, before = '', code = '', after] = /^(To \w+ it: )?(\w+): (.*)$/s.exec(message) ?? [];
  return kindOf(code)
    ? { event, reason: code, message: before + after, needsPerson: code !== 'Overtaken' }
    : { event, message, needsPerson: !!reason && kindOf(reason) === 'needsPerson' };
}
