export { demandOf } from './demand.ts';
export { place } from './place.ts';
export { Usage } from './usage.ts';
