import { defineConfig } from 'vitest/config';

/** What `npm test` leaves to `npm run test:all`, so that CI stays within 25 minutes on 2 cores. */
const SLOW = [
  ...['cli/doctor', 'cli/examples', 'cli/init', 'cli/recovery', 'cluster-api/install', 'faults/continue-as-new'],
  ...['faults/soak', 'proxmox/hosts', 'proxmox/templates', 'simulator/control', 'worker/embedded'],
].map((name) => `test/system/${name}.test.ts`);

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000, isolate: false } },
      {
        test: {
          name: 'system',
          include: ['test/system/**/*.test.ts'],
          exclude: process.env.SLIPWAY_QUICK_TESTS ? SLOW : [],
          globalSetup: 'test/support/build.ts',
          testTimeout: 420_000,
          hookTimeout: 180_000,
          maxConcurrency: 12,
          expect: { poll: { timeout: 120_000, interval: 100 } },
        },
      },
    ],
    // System tests mostly wait for timers and servers, so more files than cores can run at once.
    maxWorkers: 3,
  },
});
