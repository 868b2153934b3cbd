import { setTimeout as sleep } from 'node:timers/promises';

/** Returns a function that waits until `look` gives something truthy, and throws at the time limit or on `signal`. */
export function createUntil(minutes, signal) {
  return async (what, look, intervalMs = 250) => {
    const deadline = Date.now() + minutes * 60_000;
    for (;;) {
      signal?.throwIfAborted();
      const found = await look();
      if (found) return found;
      if (Date.now() > deadline) throw new Error(`Waited ${minutes} min in vain for ${what}.`);
      await sleep(intervalMs);
    }
  };
}
