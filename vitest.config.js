import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000, isolate: false } },
      {
        test: {
          name: 'system',
          include: ['test/system/**/*.test.ts'],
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
