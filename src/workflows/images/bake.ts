// Installs Kubernetes on a stock image. The VM for that is an ordinary machine, which powers itself off when it is done.
import { proxyActivities, sleep } from '@temporalio/workflow';
import type { KubernetesActivities } from '../../activities/kubernetes/index.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import type { UrlImage } from '../../core/image.ts';
import { recipeOf, type Kubeadm } from '../../core/kubernetes/node.ts';
import { startOfMachine } from '../../core/machine/record.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import type { Placement } from '../../core/scheduler/placement.ts';
import { SIGNALS } from '../../core/signals.ts';
import { startEntity } from '../entity/children.ts';
import { readProxmox } from '../proxmox-calls.ts';
import { BAKE, CHILD_ENDING_MS, PROXMOX_READ } from '../retries.ts';
import { signals } from '../shared-requests.ts';

const { prepareBake } = proxyActivities<KubernetesActivities>({ ...PROXMOX_READ, summary: 'Name the machine' });
const { awaitBake } = proxyActivities<KubernetesActivities>({ ...BAKE, summary: 'Wait until Kubernetes is installed' });

export interface BakeOrder {
  /** A node that needs the template. The bake uses its network. */
  node: { ref: ObjectRef; spec: MachineSpec };
  kubeadm: Kubeadm;
  image: UrlImage;
  placement: Placement;
  /** The template's tag. */
  tag: string;
}

/** How many times it looks whether the machine is gone. One that is not goes on deleting by itself. */
const LOOKS_AT_DELETION = 40;

/** Runs `use` on the finished disk, and deletes the machine whatever comes of it. */
export async function withBakedDisk(
  order: BakeOrder,
  say: (progress: string) => void,
  use: (volid: string) => Promise<void>,
): Promise<void> {
  const { node, kubeadm, placement } = order;
  const { connection } = node.spec.cluster;

  const image = await readProxmox("Find the image's checksum", (proxmox) => proxmox.withChecksum(order.image));
  const { name, uuid } = await prepareBake(connection, order.tag);
  const ref = { ...node.ref, name };
  // If it runs already, an earlier run of this workflow has started it.
  await startEntity(startOfMachine({ ref, uuid, spec: bakeSpecOf(order, image) }, Date.now()));
  try {
    for (let known: string | undefined; ;) {
      const news = await awaitBake({ connection, ref, known });
      if ('volid' in news) return await use(news.volid);
      known = news.progress;
      say(`Baking Kubernetes ${kubeadm.version} into a template on ${placement.host}. ${known}`);
    }
  } finally {
    await deleteMachine(ref);
  }
}

async function deleteMachine(ref: ObjectRef): Promise<void> {
  const id = workflowIdOf('machine', ref);
  await signals.signalIfRunning(id, SIGNALS.delete.name, {});
  for (let looks = 0; looks < LOOKS_AT_DELETION; looks++) {
    await sleep(2 * CHILD_ENDING_MS, { summary: 'Wait until the machine is gone' });
    if (!(await signals.signalIfRunning(id, SIGNALS.report.name, null))) return;
  }
}

/** It takes the room that was found for a node, which cannot start before the template is there. */
function bakeSpecOf({ node, kubeadm, placement }: BakeOrder, image: UrlImage): MachineSpec {
  const { cluster, vm, ipPools, scheduling } = node.spec;
  const { cpuType, bios, networkDevice } = vm.hardware;
  const { pool, kvm } = vm.options;
  const devices = { networkDevice, extraDisks: [], extraNetworkDevices: [], pciDevices: [] };
  return {
    ...{ cluster, ipPools, ejectSeed: false },
    vm: {
      image: { ...image, cache: undefined },
      ...{ network: vm.network, addressSources: vm.addressSources, kubeadm: recipeOf(kubeadm) },
      hardware: { cpu: 2, sockets: 1, memory: 2048, disk: '8G', cpuType, bios, ...devices },
      options: { pool, kvm },
    },
    scheduling: {
      ...{
        node: placement.host,
        storage: placement.storage,
        vmidRange: scheduling.vmidRange,
        vmidRegex: scheduling.vmidRegex,
      },
      settings: { nodeName: true, cpuOvercommit: false, memoryOvercommit: false, diskOvercommit: false },
    },
  };
}
