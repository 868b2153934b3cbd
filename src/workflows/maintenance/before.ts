// A maintenance's steps up to the moment when none of Slipway's machines runs on the host.
import { CancellationScope, condition, isCancellation, uuid4 } from '@temporalio/workflow';
import type { Occupants } from '../../core/hosts.ts';
import type { ObjectRef } from '../../core/ids.ts';
import type { HostTurn, Staying } from '../../core/maintenance/protocol.ts';
import type { Explained } from '../../core/reasons.ts';
import { someOf } from '../../core/words.ts';
import { explain, failure } from '../failures.ts';
import { setCordon } from '../hosts/cordons.ts';
import { emptyHost, idOf, isInTheWay, step } from '../hosts/moves.ts';
import { HOST_READ } from '../retries.ts';
import type { Progress } from './progress.ts';

/** Proxmox keeps its quorum, Ceph is healthy, and the pools can spare the members that are to be shut down. */
export async function awaitSafeToTake(progress: Progress, host: string): Promise<void> {
  progress.announce('Checking', `Checking that the cluster can do without ${host}.`);
  for (let isSafe = false; !isSafe;) {
    const { consents, record } = progress;
    const scope = new CancellationScope();
    const watching = scope.run(() =>
      progress.outwait((shown) =>
        step(`Wait until ${host} can be spared`).awaitSafeToTake(progress.on(host), record.consent, shown),
      ),
    );
    // A new consent may be what ends the wait.
    isSafe = await Promise.race([
      watching.then(() => true),
      condition(() => progress.consents > consents).then(() => false),
    ]);
    scope.cancel();
    await watching.catch((error: unknown) => (isCancellation(error) ? undefined : Promise.reject(error as Error)));
  }
}

export async function beginTurn(progress: Progress, host: string): Promise<HostTurn> {
  const begin = (): Promise<HostTurn> => step(`See how ${host} is`, HOST_READ).beginTurn(progress.on(host));
  progress.record.turn ??= await progress.insist(begin);
  progress.announce('Emptying', `Moving the machines off ${host}.`);
  return progress.record.turn;
}

/** For a machine that something keeps starting. */
const MOST_SHUTDOWNS = 3;

/** Moves what can move, and shuts down what a person has agreed to. It halts for anything else that runs there. */
export async function vacate(progress: Progress, turn: HostTurn): Promise<Occupants> {
  for (let shutdowns = 0; ;) {
    const { occupants, staying } = await progress.insist(() => moveOff(progress, turn));
    if (!staying[0]) return occupants;
    const unagreed = staying.find(({ ref }) => !progress.record.consent.shutDown.includes(idOf(ref)));
    if (!unagreed && shutdowns++ < MOST_SHUTDOWNS) {
      await shutDown(
        progress,
        turn,
        staying.map(({ ref }) => ref),
      );
      continue;
    }
    const { ref, reason, message } = unagreed ?? staying[0];
    const mayStop = occupants.machines.some(
      ({ machine, takesRequests }) => idOf(machine) === idOf(ref) && takesRequests,
    );
    const cure = unagreed && mayStop ? ' To have it shut down instead, run `slipway maintain` again, which asks.' : '';
    await progress.pause(
      'Halted',
      { reason, message: `${ref.name} still runs on ${turn.host}. ${message}${cure}` },
      staying,
    );
    shutdowns = 0;
  }
}

async function moveOff(progress: Progress, turn: HostTurn): Promise<{ occupants: Occupants; staying: Staying[] }> {
  const on = progress.on(turn.host);
  const outcomes = progress.followMoves();
  // Those that were shut down here would only be copied away and back.
  for (const { ref } of turn.stopped) outcomes.note({ ref, action: 'stays', ...RUNS_AGAIN });
  await setCordon(on, true);
  const occupants = await emptyHost(on, outcomes, (due) => {
    const known = new Set(turn.machines.map(idOf));
    turn.machines.push(...due.filter((ref) => !known.has(idOf(ref))));
    progress.announce('Emptying', `Moving the machines off ${turn.host}.`);
  });
  const staying = outcomes.all.filter(isInTheWay).map(({ ref, reason, message }) => ({ ref, reason, message }));
  return { occupants, staying };
}

const RUNS_AGAIN: Explained = {
  reason: 'CannotMigrate',
  message: 'It does not stay shut down. `slipway describe` shows its events.',
};

async function shutDown(progress: Progress, turn: HostTurn, refs: ObjectRef[]): Promise<void> {
  const available = await progress.insist(() => step('See which are available', HOST_READ).findAvailable(refs));
  const fresh = refs.filter((ref) => !turn.stopped.some((one) => idOf(one.ref) === idOf(ref)));
  turn.stopped.push(...fresh.map((ref) => ({ ref, wasAvailable: available.includes(idOf(ref)) })));
  const names = refs.map(({ name }) => name);
  progress.announce('ShuttingDown', `Shutting down what cannot leave ${turn.host}: ${someOf(names, 5)}.`);
  await power(progress, refs, 'stop').catch((error: unknown) => progress.pause('Halted', explain(error)));
}

/** Fails as the first of them did, once all have ended. A member's pool drains its Node before it stops. */
export async function power(progress: Progress, refs: ObjectRef[], action: 'stop' | 'start'): Promise<void> {
  const disrupt = action === 'stop' && progress.record.consent.disrupt;
  const ends = refs.map(async (ref) => {
    const request = { action, disrupt, requestId: uuid4() };
    for (let shown: string | undefined; ;) {
      const summary = `${action === 'stop' ? 'Shut down' : 'Start'} ${ref.name}`;
      const { waits, failed, skipped } = await step(summary).askForPower(ref, request, shown);
      if (skipped) progress.warn(`${ref.name} was not started again. ${skipped.message}`);
      if (!waits) return failed && { ...failed, message: `${ref.name} did not ${action}. ${failed.message}` };
      shown = waits.message;
      progress.announce(waits.reason, `${ref.name}: ${waits.message}`);
    }
  });
  const failed = (await Promise.all(ends)).find(Boolean);
  if (failed) throw failure(failed);
}
