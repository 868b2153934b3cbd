import { defineConfig } from 'vitest/config';

// Each test goes on from where the last one ended.
export default defineConfig({
  test: {
    include: ['test/real-cluster-api/*.test.ts'],
    env: { SLIPWAY_TEST_PATIENCE_MS: String(10 * 60_000) },
    reporters: ['verbose'],
    bail: 1,
    testTimeout: 30 * 60_000,
    hookTimeout: 10 * 60_000,
  },
});
