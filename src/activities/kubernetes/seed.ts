// The bootstrap data of a KubernetesCluster's VMs. It is made as the seed is written, and is stored nowhere else.

import { fixedAddressesOf, withLeases } from '../../core/addresses/on-vm.ts';
import { notApplied } from '../../core/grants.ts';
import { workflowIdOf } from '../../core/ids.ts';
import { PKI, textIn } from '../../core/kubernetes/home.ts';
import type { Kubeadm } from '../../core/kubernetes/node.ts';

import type { DesiredVm } from '../../core/machine/attempt.ts';

import { ReasonError } from '../../core/reasons.ts';

import { kubeadmCloudConfig, SNAPSHOT_FILE, type NodeSeed } from '../../core/seed/kubeadm.ts';
import { isKubeError } from '../../kubernetes/errors.ts';
import { prepareJoin } from '../../kubernetes/kubeadm/join.ts';
import { withKubeconfig } from '../../kubernetes/workload-cluster.ts';
import { lookAtKubernetes } from '../../temporal/kubernetes.ts';
import type { ActivityDependencies } from '../dependencies.ts';

export async function kubeadmPayload(
  { kubernetes, temporal }: ActivityDependencies,
  kubeadm: Kubeadm,
  { ref, vm, leases, member }: DesiredVm,
  uuid: string,
): Promise<{ data: Uint8Array; files?: Record<string, Uint8Array> }> {
  if (!kubernetes) throw notApplied('Only files make the VMs of a KubernetesCluster', 'Apply one.');
  const { home, scripts } = kubernetes;
  const { joins: cluster } = kubeadm;
  if (!cluster) return { data: kubeadmCloudConfig(kubeadm, scripts) };

  const [keys, settings] = [home.keysOf(cluster), home.settingsOf(cluster)];
  home.requireApplied(vm);
  const { name } = ref;
  const isServer = cluster.role === 'server';
  // Asked anew for each seed, so that a founder which is built again later joins like any other server.
  const { founder } =
    (isServer && (await lookAtKubernetes(temporal, workflowIdOf('kubernetes', { ...cluster, source: ref.source })))) ||
    {};
  const backup = founder?.name === name ? founder.backup : undefined;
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
    start: founder?.name === name ? { restores: !!backup } : await join(),
  };
  const files = backup ? { [SNAPSHOT_FILE]: await home.readSnapshot(cluster, backup) } : undefined;
  return { data: kubeadmCloudConfig(kubeadm, scripts, node), files };
}

function waitForApi(error: unknown): never {
  if (!isKubeError(error)) throw error;
  throw new ReasonError('WaitingForApi', `It can join only once its cluster answers (${error.message}).`);
}
