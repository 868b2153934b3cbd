import { defineConfig } from 'vitest/config';

/** What `npm test` leaves to `npm run test:all`, so that CI stays within 25 minutes on 2 cores. */
const SLOW = [
  'cli/doctor',
  'cli/examples',
  'cli/init',
  'cluster-api/install',
  'events/blocked-drain',
  'pools/overcommit',
  'maintenance/kills',
  'maintenance/mishaps',
  'day-two/ties',
  'proxmox/hosts',
  'simulator/control',
].map((name) => `test/system/${name}.test.ts`);

const MATRIX = 'test/system/faults/matrix.test.ts';

const system = {
  globalSetup: 'test/support/build.ts',
  testTimeout: 420_000,
  hookTimeout: 180_000,
  maxConcurrency: 12,
  expect: { poll: { timeout: 120_000, interval: 100 } },
};

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000, isolate: false } },
      {
        test: {
          ...system,
          name: 'system',
          include: ['test/system/**/*.test.ts'],
          exclude: [MATRIX, ...(process.env.SLIPWAY_QUICK_TESTS ? SLOW : [])],
        },
      },
      // Last and alone. Its one worker serves many machines, and beside other files it misses its deadlines.
      { test: { ...system, name: 'matrix', include: [MATRIX], sequence: { groupOrder: 1 } } },
    ],
    // System tests mostly wait for timers and servers, so more files than cores can run at once.
    maxWorkers: 3,
  },
});
