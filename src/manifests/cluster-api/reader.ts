import type { ClusterSpec, MachineSpec } from '../../model/machine-spec.ts';
import type { PoolSpec } from '../../model/pool.ts';
import type { Entry, Reader } from '../reader.ts';

interface ClusterApiManifests {
  clusters: Entry<ClusterSpec>[];
  machines: Entry<MachineSpec>[];
  pools: Entry<PoolSpec>[];
}

export const clusterApi: Reader<ClusterApiManifests> = {
  kinds: [],
  read: () => ({ clusters: [], machines: [], pools: [] }),
};
