export { demandOf } from './demand.ts';
export { place } from './place.ts';
export { Usage } from './usage.ts';
export { placeOnEmptyCluster } from './empty-cluster.ts';
