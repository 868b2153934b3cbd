// What is done to a host once it is empty: a command, a person's work, a reboot.
import { proxyActivities, sleep } from '@temporalio/workflow';
import { describeGuest } from '../../core/hosts.ts';
import {
  retryCommandOf,
  WAITING_FOR_PERSON,
  type CommandActivities,
  type HostTurn,
  type RebootMark,
} from '../../core/maintenance/protocol.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import { someOf } from '../../core/words.ts';
import { explain } from '../failures.ts';
import { endIfReset, step } from '../hosts/moves.ts';
import {
  AFTER_COMMAND_MS,
  COMMAND_PATIENCE_MS,
  HOST_COMMAND,
  HOST_READ,
  PROXMOX_WRITE,
  REBOOT_PATIENCE_MS,
  WRITE_WINDOW,
} from '../retries.ts';
import { awaitSafeToTake, vacate } from './before.ts';
import type { Progress } from './progress.ts';

/** It runs in whichever `slipway maintain` or `slipway retry` follows this workflow, and waits while none does. */
export async function runCommand(progress: Progress, turn: HostTurn, taskQueue: string): Promise<void> {
  const { host } = turn;
  const summary = escapeMarkdown(`Run the command for ${host}`);
  const client = proxyActivities<CommandActivities>({ ...HOST_COMMAND, taskQueue, summary });
  const address = await progress.insist(() => step('Read its address', HOST_READ).readHostAddress(progress.on(host)));
  const message = `${host} is empty, and waits for the command to end. That runs where \`slipway maintain\` does; if that has ended, \`${retryCommandOf(progress.record)}\` goes on.`;
  for (;;) {
    endIfReset();
    const why = { reason: 'WaitingForCommand', message } as const;
    progress.show('Waiting', why);
    const running = client.runCommand({ name: host, address });
    const { problem } = await progress.patiently(running, why, COMMAND_PATIENCE_MS).catch((error: unknown) => ({
      problem: explain(error).message,
    }));
    if (!problem)
      return progress.record.reboot ? undefined : sleep(AFTER_COMMAND_MS, { summary: 'See that it stays up' });
    await progress.pause('Halted', { reason: 'CommandFailed', message: `${problem} ${host} stays cordoned.` });
    await awaitSafeToTake(progress, host);
    await vacate(progress, turn);
  }
}

export const awaitPerson = (progress: Progress, { host }: HostTurn): Promise<void> =>
  progress.pause('Waiting', {
    reason: WAITING_FOR_PERSON,
    message: `None of Slipway's machines runs on ${host}. When your work there is done, run \`${retryCommandOf(progress.record)}\`.`,
  });

/**
 * A reboot has no task, so only the host's uptime tells of it. A request that may have arrived is never repeated unasked.
 * Returns the VMIDs of the other people's guests that it has stopped.
 */
export async function reboot(progress: Progress, turn: HostTurn): Promise<number[]> {
  const { host } = turn;
  const on = progress.on(host);
  for (;;) {
    const running = await awaitFitToReboot(progress, turn);
    const mark = await progress.insist(() => step('Read its uptime', HOST_READ).markBeforeReboot(on));
    turn.reboot = mark;
    progress.announce('Rebooting', `Rebooting ${host}.`);
    const sending = step(`Reboot ${host}`, PROXMOX_WRITE).rebootHost(on, mark, Date.now() + WRITE_WINDOW.send);
    const refusal = await sending.then(() => undefined, explain);
    if (refusal && refusal.reason !== 'OutcomeUnknown') {
      turn.reboot = undefined;
      await progress.pause('Halted', refusal);
      if ((await awaitReboot(progress, turn, mark, 0)) === 'rebooted') return running;
    } else if (await confirmReboot(progress, turn, mark)) return running;
  }
}

/** The command may have taken an hour, so all is looked at again. */
async function awaitFitToReboot(progress: Progress, turn: HostTurn): Promise<number[]> {
  for (;;) {
    await awaitSafeToTake(progress, turn.host);
    const { otherGuests } = await vacate(progress, turn);
    const running = otherGuests.filter(({ isDown }) => !isDown);
    const unlisted = running.filter(({ vmid }) => !progress.record.consent.otherGuests.includes(vmid));
    if (unlisted.length === 0) return running.map(({ vmid }) => vmid);
    const names = unlisted.map(describeGuest);
    await progress.pause('Halted', {
      reason: 'OtherGuests',
      message: `A reboot of ${turn.host} would stop other people's guests that nobody has accepted: ${someOf(names, 5)}. Have them moved or stopped, or run \`slipway maintain\` again, which lists them and asks.`,
    });
  }
}

/** False if the host has stayed up, and a person wants another request to be sent. */
async function confirmReboot(progress: Progress, turn: HostTurn, mark: RebootMark): Promise<boolean> {
  const { host } = turn;
  for (let state = await awaitReboot(progress, turn, mark); state !== 'rebooted';) {
    if (state === 'up') {
      const message = `${host} has not gone down ${REBOOT_PATIENCE_MS / 60_000} minutes after it was asked to reboot. Look at it. If it has still not rebooted, a retry asks it again.`;
      await progress.pause('Halted', { reason: 'RebootUnconfirmed', message });
      state = await awaitReboot(progress, turn, mark, 0);
      if (state === 'up') return false;
    } else {
      progress.announce('HostOffline', `${host} has not come back from its reboot. Look at its console.`);
      state = await awaitReboot(progress, turn, mark, REBOOT_PATIENCE_MS);
    }
  }
  return true;
}

export function awaitReboot(
  progress: Progress,
  { host }: HostTurn,
  mark: RebootMark,
  withinMs = mark.at + REBOOT_PATIENCE_MS - Date.now(),
): Promise<'rebooted' | 'up' | 'away'> {
  return step(`Wait until ${host} has rebooted`).awaitReboot(progress.on(host), mark, withinMs);
}
