import type { Values } from '../schema/params.ts';
import { accessRoutes } from './access.ts';
import { agentRoutes } from './agent.ts';
import { cloneRoute } from './clone.ts';
import { clusterRoutes } from './cluster.ts';
import { createRoute } from './create.ts';
import { datacenterRoutes } from './datacenter.ts';
import { destroyRoute } from './destroy.ts';
import { haRoutes } from './ha.ts';
import { maintenanceRoutes } from './maintenance.ts';
import { membershipRoutes } from './membership.ts';
import { migrateRoutes } from './migrate.ts';
import { moveDiskRoute } from './move-disk.ts';
import { networkRoute, vnetRoute } from './network.ts';
import { nodeRoutes } from './nodes.ts';
import { poolRoutes } from './pools.ts';
import { powerRoutes } from './power.ts';
import { replicationRoutes } from './replication.ts';
import { resizeRoute } from './resize.ts';
import type { Route } from './route.ts';
import { snapshotRoutes } from './snapshots.ts';
import { storageRoutes } from './storage.ts';
import { taskRoutes } from './tasks.ts';
import { templateRoutes } from './template.ts';
import { transferRoutes } from './transfers.ts';
import { vmConfigRoutes } from './vm-config.ts';
import { volumeRoutes } from './volumes.ts';

export const routes: Route[] = [
  ...taskRoutes,
  ...accessRoutes,
  ...clusterRoutes,
  ...datacenterRoutes,
  ...membershipRoutes,
  ...maintenanceRoutes,
  ...nodeRoutes,
  networkRoute,
  vnetRoute,
  ...storageRoutes,
  ...volumeRoutes,
  ...transferRoutes,
  createRoute,
  cloneRoute,
  ...templateRoutes,
  ...vmConfigRoutes,
  resizeRoute,
  moveDiskRoute,
  ...powerRoutes,
  ...agentRoutes,
  destroyRoute,
  ...migrateRoutes,
  ...snapshotRoutes,
  ...replicationRoutes,
  ...haRoutes,
  ...poolRoutes,
];

// A volume ID is the one path parameter that may hold slashes.
const matchers = routes.map((route) => {
  const source = route.path.replace(/\{(\w+)\}/g, (_match, name) => `(?<${name}>${name === 'volume' ? '.' : '[^/]'}+)`);
  return { route, pattern: new RegExp(`^${source}$`) };
});

export function findRoute(method: string, path: string): { route: Route; pathParams: Values } | undefined {
  for (const { route, pattern } of matchers) {
    const match = route.method === method && pattern.exec(path);
    if (match) return { route, pathParams: { ...match.groups } };
  }
  return undefined;
}
