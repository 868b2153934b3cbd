export { demandOf } from './demand.ts';
export { place } from './place.ts';
