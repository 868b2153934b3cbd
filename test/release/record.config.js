import { defineConfig } from 'vitest/config';

export default defineConfig({ test: { include: ['test/release/recording.ts'], testTimeout: 900_000 } });
