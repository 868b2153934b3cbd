// The objects that Slipway adds to what kubeadm installs.
import type { ClusterNetwork } from './spec.ts';

export const FLANNEL_IMAGE = 'ghcr.io/flannel-io/flannel:v0.27.4';

const metadata = { namespace: 'kube-system', name: 'flannel' };
const RBAC = 'rbac.authorization.k8s.io';

/** Both of CoreDNS's pods start on the first server, and its drain would otherwise take them together. */
const DNS_BUDGET = {
  ...{ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { ...metadata, name: 'slipway-coredns' } },
  spec: {
    maxUnavailable: 1,
    unhealthyPodEvictionPolicy: 'AlwaysAllow',
    selector: { matchLabels: { 'k8s-app': 'kube-dns' } },
  },
};

export const ownAddons = (network: ClusterNetwork): object[] =>
  network.plugin === 'flannel' ? [...flannel(network), DNS_BUDGET] : [];

/** The standard plugins, given the range that flanneld has leased. So a Node is Ready only once its pods can be reached. */
function cniConfig(pods: string): string {
  const ipam = {
    ...{ type: 'host-local', dataDir: '/run/cni/flannel' },
    ...{ ranges: [[{ subnet: '${FLANNEL_SUBNET%.*}.0/${FLANNEL_SUBNET#*/}' }]], routes: [{ dst: pods }] },
  };
  const plugins = [
    { type: 'bridge', bridge: 'cni0', isDefaultGateway: true, hairpinMode: true, mtu: 'MTU', ipam },
    { type: 'portmap', capabilities: { portMappings: true } },
  ];
  return [
    'until [ -s /run/flannel/subnet.env ]; do sleep 1; done',
    '. /run/flannel/subnet.env',
    'cat >/etc/cni/net.d/10-flannel.conflist <<END',
    JSON.stringify({ name: 'flannel', cniVersion: '0.3.1', plugins }).replace('"MTU"', '$FLANNEL_MTU'),
    'END',
  ].join('\n');
}

function flannel({ pods, api }: ClusterNetwork): object[] {
  const fromPod = (name: string, fieldPath: string): object => ({ name, valueFrom: { fieldRef: { fieldPath } } });
  const labels = { 'k8s-app': 'flannel' };
  const container = {
    ...{ name: 'flannel', image: FLANNEL_IMAGE },
    // A server that holds the API's address has two on its NIC.
    command: ['/opt/bin/flanneld', '--kube-subnet-mgr', '--ip-masq', '--iface=$(NODE_ADDRESS)'],
    env: [
      fromPod('POD_NAME', 'metadata.name'),
      fromPod('POD_NAMESPACE', 'metadata.namespace'),
      fromPod('NODE_ADDRESS', 'status.hostIP'),
      // The Service's address works only once kube-proxy has written its rules.
      { name: 'KUBERNETES_SERVICE_HOST', value: api },
      { name: 'KUBERNETES_SERVICE_PORT', value: '6443' },
    ],
    lifecycle: { postStart: { exec: { command: ['sh', '-ec', cniConfig(pods)] } } },
    resources: { requests: { cpu: '100m', memory: '50Mi' } },
    securityContext: { capabilities: { add: ['NET_ADMIN', 'NET_RAW'] } },
    volumeMounts: [
      { name: 'config', mountPath: '/etc/kube-flannel' },
      { name: 'cni', mountPath: '/etc/cni/net.d' },
      { name: 'run', mountPath: '/run/flannel' },
      { name: 'lock', mountPath: '/run/xtables.lock' },
    ],
  };
  const pod = {
    ...{ hostNetwork: true, priorityClassName: 'system-node-critical', serviceAccountName: metadata.name },
    tolerations: [{ operator: 'Exists' }],
    containers: [container],
    volumes: [
      { name: 'config', configMap: { name: metadata.name } },
      { name: 'cni', hostPath: { path: '/etc/cni/net.d' } },
      { name: 'run', emptyDir: { medium: 'Memory' } },
      { name: 'lock', hostPath: { path: '/run/xtables.lock', type: 'FileOrCreate' } },
    ],
  };
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    {
      ...{ apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata: { name: metadata.name } },
      rules: [
        { apiGroups: [''], resources: ['pods'], verbs: ['get'] },
        { apiGroups: [''], resources: ['nodes'], verbs: ['get', 'list', 'watch'] },
        { apiGroups: [''], resources: ['nodes/status'], verbs: ['patch'] },
      ],
    },
    {
      ...{ apiVersion: `${RBAC}/v1`, kind: 'ClusterRoleBinding', metadata: { name: metadata.name } },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: metadata.name },
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    },
    {
      ...{ apiVersion: 'v1', kind: 'ConfigMap', metadata },
      data: { 'net-conf.json': JSON.stringify({ Network: pods, Backend: { Type: 'vxlan' } }) },
    },
    {
      ...{ apiVersion: 'apps/v1', kind: 'DaemonSet', metadata },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
    },
  ];
}
