import { expect, vi } from 'vitest';

/** Like `expect.poll`, which loses track of its test when several run at once. */
export function eventually(read: () => unknown) {
  const until =
    (matcher: string) =>
    (...args: unknown[]) =>
      vi.waitFor(async () => expect(await read())[matcher](...args), {
        timeout: Number(process.env.SLIPWAY_TEST_PATIENCE_MS ?? 180_000),
        interval: 250,
      });
  return new Proxy({}, { get: (_, matcher: string) => until(matcher) });
}
