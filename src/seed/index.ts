export { fillGardenerPlaceholders, needsBootstrapToken } from './gardener-placeholders.ts';
export { buildSeed, type SeedInput } from './seed.ts';
