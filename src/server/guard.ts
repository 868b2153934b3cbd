// Decides who may pass the door, and how often. It reads a token's file each time, so a revocation needs no message.
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { getOrAdd } from '../core/maps.ts';
import { hashOfToken, Tokens } from '../worker/home/tokens.ts';

/** Stands for a token, which is not kept even in memory. */
export interface Pass {
  name: string;
  hash: string;
}

export type Refusal = 'unknown' | 'tooMany';

export const REFUSALS: Record<Refusal, string> = {
  unknown: 'This needs a token of `slipway token create`. The one given may have been revoked.',
  tooMany: 'There were too many requests. Wait ten seconds.',
};

/** Requests in ten seconds. Strangers are counted by address, and never use up the share of a token at that address. */
export const LIMITS = { token: 3_000, stranger: 300 };
const WATCH_MS = 50;

export const hashOfBearer = (authorization = ''): string | undefined => {
  const token = /^Bearer +(\S+) *$/i.exec(authorization)?.[1];
  return token && hashOfToken(token);
};

export class Guard {
  readonly #tokens: Tokens;
  readonly #known = new RateLimiterMemory({ points: LIMITS.token, duration: 10 });
  readonly #strangers = new RateLimiterMemory({ points: LIMITS.stranger, duration: 10 });
  /** What ends each open request, by its token's hash. */
  readonly #open = new Map<string, Set<() => void>>();
  readonly #watching = setInterval(() => this.#endRevoked(), WATCH_MS).unref();

  constructor(home: string) {
    this.#tokens = new Tokens(home);
  }

  admit(hash: string | undefined, address = ''): Promise<Pass | Refusal> {
    const name = hash && this.#tokens.find(hash)?.name;
    const counted = name ? this.#known.consume(hash) : this.#strangers.consume(address);
    return counted.then(
      () => (name ? { name, hash } : 'unknown'),
      () => 'tooMany',
    );
  }

  isValid({ hash }: Pass): boolean {
    return this.#tokens.has(hash);
  }

  /** Calls `end` if the token is revoked before the returned function is called. */
  hold({ hash }: Pass, end: () => void): () => void {
    const ends = getOrAdd(this.#open, hash, () => new Set()).add(end);
    return () => void ends.delete(end);
  }

  close(): void {
    clearInterval(this.#watching);
  }

  #endRevoked(): void {
    for (const [hash, ends] of this.#open) {
      if (ends.size > 0 && this.#tokens.has(hash)) continue;
      this.#open.delete(hash);
      for (const end of ends) end();
    }
  }
}
