// Follows a maintenance until it ends or halts, and does the caller's part on the way.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  cancelCommandOf,
  GO_ON_SIGNAL,
  maintenanceIdOf,
  WAITING_FOR_PERSON,
  type MaintenanceStatus,
} from '../../core/maintenance/protocol.ts';
import { readMaintenance, type KnownMaintenance } from '../../temporal/maintenance.ts';
import { signalIfRunning } from '../../temporal/workflows.ts';
import { toleratingOutage } from '../follow.ts';
import type { Session } from '../session.ts';
import { HostCommand } from './command.ts';

export interface MaintenanceProgress {
  /** `waiting` at the end means that the wait was cut short, and the work goes on. */
  state: 'done' | 'failed' | 'waiting';
  phase: MaintenanceStatus['phase'];
  reason: string | null;
  message: string;
  namespace: string;
  cluster: string;
  hosts: string[];
  done: string[];
  /** Those of them that someone else had cordoned too. They stay so, without their machines. */
  keptCordoned: string[];
  /** The one that is cordoned for it now. */
  host?: string;
  /** The machines that run on another host than before, and why they could not go back. */
  displaced: { namespace: string; name: string; host: string; message: string }[];
  warnings: string[];
  /** Its page in the Temporal UI, where that is known. */
  link?: string;
}

export interface FollowOptions {
  wait?: 'running' | 'address' | 'none';
  /** Default: none. A command that runs is always waited for. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Called after each look. */
  onProgress?: (progress: MaintenanceProgress) => void;
  /** Does a person's part on each empty host, where there is no command and no reboot. On false, the wait ends. */
  onEmpty?: (host: string) => Promise<boolean>;
}

export interface Following extends FollowOptions {
  /** The halt or the wait that has just been answered, and that the status may still show. */
  answered?: number;
  isCancelling?: boolean;
  /** Where the command's standard output goes. */
  output?: 'stdout' | 'stderr';
}

const PAUSE_MS = 200;

export async function followMaintenance(
  session: Session,
  first: KnownMaintenance,
  options: Following,
): Promise<MaintenanceProgress> {
  const { wait, timeoutMs = Infinity, signal, onProgress, onEmpty, isCancelling, output = 'stdout' } = options;
  const { site, commandQueue } = first.status;
  const command = commandQueue ? new HostCommand(session, site, commandQueue) : undefined;
  const deadline = Date.now() + (wait === 'none' ? 0 : timeoutMs);
  let [known, answered] = [first, options.answered];

  for (;;) {
    const { status, isRunning, offersCommand } = known;
    const isStale = isRunning && (isCancelling || status.pauses === answered) && isPaused(status);
    const progress = progressOf(session, known, isStale);
    if (!isStale) onProgress?.(progress);
    if (!isRunning) await command?.stored.forget();
    if (progress.state !== 'waiting' || Date.now() >= deadline || signal?.aborted) return progress;

    if (offersCommand && !isCancelling && (await command?.stored.isHere())) {
      const problem = await command?.serve(output);
      // Ctrl-C has ended the command too, and the workflow is about to say so.
      if (problem && signal?.aborted)
        return { ...progress, state: 'failed', phase: 'Halted', reason: 'CommandFailed', message: problem };
    } else if (onEmpty && !isStale && status.reason === WAITING_FOR_PERSON && status.turn) {
      if (!(await onEmpty(status.turn.host))) return progress;
      answered = status.pauses;
      await signalIfRunning(await session.temporal(), maintenanceIdOf(site), GO_ON_SIGNAL.name, { pause: answered });
    }
    await sleep(PAUSE_MS, undefined, { signal }).catch(() => undefined);
    await toleratingOutage(session, async () => {
      known = (await readMaintenance(await session.temporal(), site)) ?? known;
    });
  }
}

export const isPaused = ({ phase, reason }: MaintenanceStatus): boolean =>
  phase === 'Halted' || reason === WAITING_FOR_PERSON;

export function progressOf(
  session: Session,
  { status, isRunning }: KnownMaintenance,
  isStale = false,
): MaintenanceProgress {
  const { phase, reason, message, namespace, cluster, hosts, done, turn } = status;
  const known = {
    ...{ phase, reason, message, namespace, cluster, hosts, done, host: turn?.host },
    keptCordoned: status.keptCordoned ?? [],
    displaced: status.displaced.map(({ ref, ...rest }) => ({ namespace: ref.namespace, name: ref.name, ...rest })),
    warnings: status.warnings ?? [],
    link: session.linkTo(maintenanceIdOf(status.site)),
  };
  if (isRunning) return { ...known, state: phase === 'Halted' && !isStale ? 'failed' : 'waiting' };
  if (phase === 'Done' || phase === 'Cancelled')
    return { ...known, state: turn || known.displaced.length > 0 ? 'failed' : 'done' };
  const cure = turn ? ` \`${cancelCommandOf(status)}\` gives ${turn.host} its machines back.` : '';
  const ended = `Its workflow was terminated or reset.${cure}`;
  return { ...known, state: 'failed', phase: 'Cancelled', reason: 'AttemptInterrupted', message: ended };
}
