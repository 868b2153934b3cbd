import { defineConfig } from 'vitest/config';

// Guests are emulated, so that no access to KVM is needed. A boot then takes a minute or more.
export default defineConfig({
  test: {
    include: ['test/boot/*.test.ts'],
    fileParallelism: false,
    testTimeout: 20 * 60_000,
    hookTimeout: 30 * 60_000,
    expect: { poll: { timeout: 10 * 60_000, interval: 1000 } },
  },
});
