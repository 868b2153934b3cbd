// A maintenance's steps from the end of the work on a host, until all is as it was.
import { describeGuest } from '../../core/hosts.ts';
import type { ObjectRef } from '../../core/ids.ts';
import type { HostTurn } from '../../core/maintenance/protocol.ts';
import { someOf } from '../../core/words.ts';
import { explain } from '../failures.ts';
import { setCordon } from '../hosts/cordons.ts';
import { lookAtHost, moveTo, step } from '../hosts/moves.ts';
import { power } from './before.ts';
import type { Progress } from './progress.ts';

/** It is online with its storages, Proxmox has its quorum, and Ceph has recovered. */
export async function awaitHostBack(progress: Progress, { host, activeStorages }: HostTurn): Promise<void> {
  progress.announce('Checking', `Checking that ${host} is healthy.`);
  await progress.outwait((shown) =>
    step(`Wait until ${host} is healthy`).awaitHostBack(progress.on(host), activeStorages, shown),
  );
}

/** They are not Slipway's to start. */
export async function noteGuestsLeftOff(progress: Progress, { host }: HostTurn, ran: number[]): Promise<void> {
  if (ran.length === 0) return;
  const { otherGuests } = await progress.insist(() => lookAtHost(progress.on(host), false));
  const off = otherGuests.filter(({ vmid, isDown }) => isDown && ran.includes(vmid)).map(describeGuest);
  if (off.length > 0)
    progress.warn(`Other people's guests had not started again after the reboot of ${host}: ${someOf(off, 10)}.`);
}

export async function isDown(progress: Progress, { host }: HostTurn): Promise<boolean> {
  const obstacle = await step(`See whether ${host} is up`).awaitHostBack(progress.on(host), []);
  return ['HostOffline', 'ProxmoxUnreachable'].includes(obstacle?.reason ?? '');
}

/** One that is called off waits for nothing. A machine that then fails to start says so itself. */
export async function putBack(progress: Progress, turn: HostTurn, { isCalledOff = false } = {}): Promise<void> {
  const { host, machines, stopped } = turn;
  const refs = stopped.map(({ ref }) => ref);
  const start = (): Promise<void> => {
    progress.announce('Returning', `Putting the machines of ${host} back.`);
    return power(progress, refs, 'start');
  };
  await (isCalledOff
    ? start().catch((error: unknown) => progress.warn(explain(error).message))
    : progress.insist(start));
  if (turn.wasCordoned) (progress.record.keptCordoned ??= []).push(host);
  else {
    await setCordon(progress.on(host), false);
    await step(`Uncordon ${host}`).awaitUncordoned(progress.on(host));
    await moveBack(
      progress,
      machines.map((ref) => ({ ref, host })),
    );
  }
  const awaited = stopped.filter(({ wasAvailable }) => wasAvailable && !isCalledOff).map(({ ref }) => ref);
  if (awaited.length > 0)
    await progress.outwait((shown) => step('Wait until the members work').awaitAvailable(awaited, shown));
  progress.record.turn = undefined;
}

/** A machine that runs elsewhere is no reason to leave the other hosts unpatched. */
async function moveBack(progress: Progress, machines: { ref: ObjectRef; host: string }[]): Promise<void> {
  const moves = machines.map(({ ref, host }) => ({ ref, to: host }));
  await progress.followMoves().moveAll(moves, async (move) => {
    const outcome = await moveTo(move);
    if (outcome.action === 'stays')
      progress.record.displaced.push({ ref: move.ref, host: move.to, message: outcome.message });
    return outcome;
  });
}

/** Each gets one more try, since its obstacle may have passed. */
export async function returnDisplaced(progress: Progress): Promise<void> {
  await moveBack(progress, progress.record.displaced.splice(0));
}
