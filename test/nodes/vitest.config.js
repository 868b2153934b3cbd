import { defineConfig } from 'vitest/config';

// The files share one LAN, and each test goes on from where the last one ended.
export default defineConfig({
  test: {
    include: ['test/nodes/*.test.ts'],
    env: { SLIPWAY_TEST_PATIENCE_MS: process.env.SLIPWAY_TEST_PATIENCE_MS ?? String(15 * 60_000) },
    reporters: ['verbose'],
    fileParallelism: false,
    bail: 1,
    testTimeout: 45 * 60_000,
    hookTimeout: 15 * 60_000,
    expect: { poll: { timeout: 15 * 60_000, interval: 1000 } },
  },
});
