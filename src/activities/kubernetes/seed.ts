// The bootstrap data of a KubernetesCluster's VMs. It is made as the seed is written, and is stored nowhere else.

import { fixedAddressesOf, withLeases } from '../../core/addresses/on-vm.ts';
import { notApplied } from '../../core/grants.ts';
import { workflowIdOf } from '../../core/ids.ts';
import { PKI, textIn, type ClusterHome } from '../../core/kubernetes/home.ts';
import type { ClusterName, Kubeadm } from '../../core/kubernetes/node.ts';
import type { DesiredVm } from '../../core/machine/attempt.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import { kubeadmPayloadOf, type KubeadmPayload, type NodeSeed } from '../../core/seed/kubeadm.ts';
import { seedKeyOf } from '../../core/seed/seal.ts';
import { isKubeError } from '../../kubernetes/errors.ts';
import { prepareJoin } from '../../kubernetes/kubeadm/join.ts';
import { withKubeconfig } from '../../kubernetes/workload-cluster.ts';
import { lookAtKubernetes } from '../../temporal/kubernetes.ts';
import type { ActivityDependencies } from '../dependencies.ts';

/** For the activities that write a new VM's settings. The key never passes through a workflow. */
export function withSeedKey(dependencies: ActivityDependencies, desired: DesiredVm, uuid: string): DesiredVm {
  const cluster = desired.vm.kubeadm?.joins;
  return { ...desired, seedKey: cluster && seedKeyFor(nodeSourcesOf(dependencies).home, cluster, desired.vm, uuid) };
}

function seedKeyFor(home: ClusterHome, cluster: ClusterName, vm: VmSpec, uuid: string): string {
  const keys = home.keysOf(cluster);
  home.requireApplied(vm);
  return seedKeyOf(textIn(keys, 'ca.key'), uuid);
}

function nodeSourcesOf({ kubernetes }: ActivityDependencies): NonNullable<ActivityDependencies['kubernetes']> {
  if (!kubernetes) throw notApplied('Only files make the VMs of a KubernetesCluster', 'Apply one.');
  return kubernetes;
}

export async function kubeadmPayload(
  dependencies: ActivityDependencies,
  kubeadm: Kubeadm,
  { ref, vm, leases, member }: DesiredVm,
  uuid: string,
): Promise<KubeadmPayload> {
  const { temporal } = dependencies;
  const { home, scripts } = nodeSourcesOf(dependencies);
  const { joins: cluster } = kubeadm;
  if (!cluster) return kubeadmPayloadOf(kubeadm, scripts);

  const [keys, settings] = [home.keysOf(cluster), home.settingsOf(cluster)];
  const seedKey = seedKeyFor(home, cluster, vm, uuid);
  const { name } = ref;
  const isServer = cluster.role === 'server';
  // Asked anew for each seed, so that a founder which is built again later joins like any other server.
  const { founder } =
    (isServer && (await lookAtKubernetes(temporal, workflowIdOf('kubernetes', { ...cluster, source: ref.source })))) ||
    {};
  const found = async (backup?: string): Promise<NodeSeed['start']> => ({
    snapshot: backup ? await home.readSnapshot(cluster, backup) : undefined,
  });
  const join = async (): Promise<NodeSeed['start']> => ({
    joinsWith: await withKubeconfig(keys.kubeconfig, (kube) => prepareJoin(kube, keys, { name, uuid }, kubeadm)).catch(
      waitForApi,
    ),
  });
  // Loaded only here, because the library for certificates is slow to import.
  const { authorityIn, issue } = await import('../../kubernetes/kubeadm/keys.ts');
  const addresses = fixedAddressesOf(withLeases(vm, leases)).map(({ address }) => address);
  const node: NodeSeed = {
    ...{ name, uuid, cluster: cluster.name, settings, taints: settings.taints[member?.pool ?? ''] ?? [] },
    authority: textIn(keys, 'ca.crt'),
    kubelet: await issue(authorityIn(keys), { name, servesAt: { names: [name], addresses } }),
    pki: isServer ? Object.fromEntries(Object.entries(PKI).map(([key, path]) => [path, textIn(keys, key)])) : undefined,
    start: founder?.name === name ? await found(founder.backup) : await join(),
    seedKey,
  };
  return kubeadmPayloadOf(kubeadm, scripts, node);
}

function waitForApi(error: unknown): never {
  if (!isKubeError(error)) throw error;
  throw new ReasonError('WaitingForApi', `It can join only once its cluster answers (${error.message}).`);
}
