// What `kubeadm init` and a kubelet put into a cluster, as far as anything here reads it.
import { stringify } from 'yaml';
import type { Seed } from './seed.ts';

export const NODES = '/api/v1/nodes';
export const KUBEADM_CONFIG = '/api/v1/namespaces/kube-system/configmaps/kubeadm-config';
export const KUBE_PROXY = '/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy';
export const COREDNS = '/apis/apps/v1/namespaces/kube-system/deployments/coredns';
const ADMINS = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:cluster-admins';

const COREDNS_TAGS = { 'v1.33': 'v1.12.0', 'v1.34': 'v1.12.1' };

export const corednsOf = (version: string) => `registry.k8s.io/coredns/coredns:${COREDNS_TAGS[version.slice(0, 5)]}`;

function workloadOf(name: string, image: string) {
  const labels = { 'k8s-app': name };
  const template = { metadata: { labels }, spec: { containers: [{ name, image }] } };
  return { spec: { selector: { matchLabels: labels }, template } };
}

/** By path. */
export function initObjects({ cluster, snapshot }: Seed): Record<string, object> {
  const version = cluster.kubernetesVersion;
  return {
    [KUBEADM_CONFIG]: { data: { ClusterConfiguration: stringify(cluster) } },
    [ADMINS]: {
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'Group', name: 'kubeadm:cluster-admins' }],
    },
    ...(!snapshot && {
      [KUBE_PROXY]: workloadOf('kube-proxy', `registry.k8s.io/kube-proxy:${version}`),
      [COREDNS]: workloadOf('coredns', corednsOf(version)),
    }),
  };
}

export function nodeOf({ registration: { name, taints, kubeletExtraArgs }, settings }: Seed) {
  const role = settings.ROLE === 'server' && { 'node-role.kubernetes.io/control-plane': '' };
  return {
    metadata: { name, labels: { 'kubernetes.io/hostname': name, ...role } },
    spec: { taints, providerID: kubeletExtraArgs.find((flag) => flag.name === 'provider-id').value },
  };
}
