export { checkOf, type Payloads } from './check.ts';
export { fillGardenerPlaceholders, needsBootstrapToken } from './gardener-placeholders.ts';
export { buildSeed, type SeedInput } from './seed.ts';
export { ignitionWarnings, isIgnition } from './ignition.ts';
export { seedUseOf } from './use.ts';
