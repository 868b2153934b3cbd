import type { ListedKind } from '../../operations/kinds/kind.ts';
import type { Layout } from './layout.ts';
import { machineLayout } from './machine.ts';
import { osImageLayout } from './os-image.ts';
import { poolLayout } from './pool.ts';
import { workerLayout } from './worker.ts';

export const LAYOUTS: Record<ListedKind, Layout> = {
  machine: machineLayout,
  pool: poolLayout,
  worker: workerLayout,
  osimage: osImageLayout,
};
