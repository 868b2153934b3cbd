// On a server's home, commands that change Secrets and specs take turns. Two at once then leave what one after the other would.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { serverFolderOf } from '../worker/home/folder.ts';
import { ServiceLock } from '../worker/service/lock.ts';

const POLL_MS = 20;
const TELL_AFTER_MS = 3_000;

export class Turn {
  /** Unset in a home that only one person uses. */
  readonly #lock: ServiceLock | undefined;
  readonly #abandoned: AbortSignal | undefined;
  readonly #onWait: () => void;
  #isHeld = false;
  /** Until it is set, a turn that was passed on is kept. */
  #passing: AbortController | undefined;
  #heard: Promise<unknown> | undefined;

  constructor(home: string, onWait: () => void, abandoned?: AbortSignal) {
    const folder = serverFolderOf(home);
    this.#lock = existsSync(folder) ? new ServiceLock(join(folder, 'turn')) : undefined;
    this.#onWait = onWait;
    this.#abandoned = abandoned;
  }

  /** Whether another command may have come between. */
  async take(): Promise<boolean> {
    this.#passing?.abort();
    if (!this.#lock || this.#isHeld) return false;
    const telling = setTimeout(this.#onWait, TELL_AFTER_MS);
    try {
      while (!this.#lock.acquire()) await sleep(POLL_MS, undefined, { signal: this.#abandoned });
    } finally {
      clearTimeout(telling);
    }
    return (this.#isHeld = true);
  }

  /** Nobody has to wait for a person's answer. */
  async without<T>(ask: () => Promise<T>): Promise<T> {
    this.#leave();
    const answer = await ask();
    await this.take();
    return answer;
  }

  /** Lets the next command begin once it can see what this one asked for, but not before `holdMs`. */
  passOn(untilHeard: () => Promise<void>, holdMs: number): void {
    if (!this.#isHeld) return;
    const { signal } = (this.#passing = new AbortController());
    this.#heard = untilHeard().catch(() => undefined);
    if (holdMs === Infinity) return;
    Promise.all([this.#heard, sleep(holdMs, undefined, { signal })]).then(
      () => signal.aborted || this.#leave(),
      () => undefined,
    );
  }

  async end(): Promise<void> {
    this.#passing?.abort();
    await this.#heard;
    this.#leave();
  }

  #leave(): void {
    if (this.#isHeld) this.#lock?.release();
    this.#isHeld = false;
  }
}
