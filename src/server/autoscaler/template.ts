// The Node that a pool's next member would be. The autoscaler tries pods on it while the pool has none.
import { assessMembers } from '../../core/pool/member-health.ts';
import { labelsOf, ownNodesOf } from '../../core/pool/nodes.ts';
import type { PoolRecord } from '../../core/pool/record.ts';
import { zonesToFill } from '../../core/pool/zones.ts';
import { GiB, parseSize } from '../../core/sizes.ts';

/** The kubelet's defaults. */
const KUBELET = { pods: 110, keptMiB: 100, keptShareOfDisk: 0.1 };

export function templateNodeOf(pool: PoolRecord): object {
  const { ref, spec, gpus } = pool;
  const { hardware, options } = spec.template.vm;
  const own = ownNodesOf(pool);
  const members = assessMembers(pool, Date.now()).map(({ member }) => member);
  const [zone] = zonesToFill(spec.zones, members, 1);
  const name = `${ref.name}-template`;
  const labels = {
    ...{ 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64' },
    ...(own && labelsOf(own, { host: spec.template.scheduling.node, zone })),
  };
  // The kernel and the file system keep some. Too high a guess would build Nodes that the pod does not fit on.
  const memoryMiB = hardware.memory * 0.97 - 80;
  const diskBytes = (parseSize(hardware.disk)?.bytes ?? 0) * 0.97 - GiB / 2;
  const resources = (memory: number, disk: number): object => {
    const amounts = {
      ...{ cpu: options.vcpus || hardware.cpu * hardware.sockets, pods: KUBELET.pods, ...gpus?.counts },
      ...{ memory: `${Math.floor(memory)}Mi`, 'ephemeral-storage': Math.floor(disk) },
    };
    return Object.fromEntries(Object.entries(amounts).map(([key, amount]) => [key, { amount: String(amount) }]));
  };
  return {
    metadata: { name, labels },
    spec: { taints: own?.taints },
    status: {
      capacity: resources(memoryMiB, diskBytes),
      allocatable: resources(memoryMiB - KUBELET.keptMiB, diskBytes * (1 - KUBELET.keptShareOfDisk)),
      conditions: [{ type: 'Ready', status: 'True' }],
    },
  };
}
