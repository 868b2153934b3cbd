// The objects that run cluster-autoscaler in a cluster which has a pool with `min` and `max`.
import { digestOf } from '../digest.ts';
import { SERVER_ROLE, type Taint } from './node.ts';
import { minorOf } from './versions.ts';

/** How an autoscaler reaches `slipway server`. */
export interface Door {
  url: string;
  /** The one that the server shows, in PEM. */
  certificate: string;
  /** It signs the autoscalers' own. */
  authority: { certificate: string; key: string };
}

/** Changes with whatever an autoscaler must be given anew. */
export const checkOf = ({ url, certificate, authority }: Door): string =>
  digestOf([url, certificate, authority.certificate]);

export const AUTOSCALER = { namespace: 'kube-system', name: 'slipway-autoscaler' };

/** The ConfigMap that it writes after each of its rounds. */
export const AUTOSCALER_STATUS = { ...AUTOSCALER, name: `${AUTOSCALER.name}-status` };

export const NEEDS_SERVER =
  'An autoscaled pool needs `slipway server`, which the autoscaler in the cluster calls. Start one, and apply this through it, or give `replicas` in place of `min` and `max`.';

/** It simulates the scheduler, so each minor version of Kubernetes has its own. */
const RELEASES = ['v1.31.5', 'v1.32.7', 'v1.33.4', 'v1.34.3', 'v1.35.0', 'v1.36.0'];

export function autoscalerImageFor(version: string): string {
  const release = RELEASES.findLast((one) => minorOf(one) <= minorOf(version)) ?? RELEASES[0];
  return `registry.k8s.io/autoscaling/cluster-autoscaler:${release}`;
}

const FOLDER = '/etc/slipway';
const RBAC = 'rbac.authorization.k8s.io';
const READ = ['get', 'list', 'watch'];

const CLUSTER_RULES = [
  ...Object.entries({
    '': [
      ...['namespaces', 'nodes', 'pods', 'services', 'replicationcontrollers'],
      ...['persistentvolumes', 'persistentvolumeclaims'],
    ],
    apps: ['daemonsets', 'replicasets', 'statefulsets'],
    batch: ['jobs'],
    policy: ['poddisruptionbudgets'],
    'storage.k8s.io': ['storageclasses', 'csinodes', 'csidrivers', 'csistoragecapacities', 'volumeattachments'],
    'resource.k8s.io': ['deviceclasses', 'resourceclaims', 'resourceslices'],
  }).map(([group, resources]) => ({ apiGroups: [group], resources, verbs: READ })),
  { apiGroups: [''], resources: ['nodes'], verbs: ['update'] },
  { apiGroups: [''], resources: ['pods/eviction'], verbs: ['create'] },
  { apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] },
];

const NAMESPACE_RULES = [
  { apiGroups: [''], resources: ['configmaps'], verbs: ['create', ...READ] },
  { apiGroups: [''], resources: ['configmaps'], resourceNames: [AUTOSCALER_STATUS.name], verbs: ['update', 'delete'] },
  { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['create'] },
  {
    apiGroups: ['coordination.k8s.io'],
    resources: ['leases'],
    resourceNames: [AUTOSCALER.name],
    verbs: ['get', 'update'],
  },
];

const FLAGS = {
  'cloud-provider': 'externalgrpc',
  'cloud-config': `${FOLDER}/cloud-config`,
  'leader-elect-resource-name': AUTOSCALER.name,
  'status-config-map-name': AUTOSCALER_STATUS.name,
  expander: 'least-waste',
  // `scaleDownAfter` is the only long wait.
  'scale-down-delay-after-add': '0s',
  'unremovable-node-recheck-timeout': '30s',
  // Or an empty pool would for ever be taken to have the size and the labels of its last Node.
  'node-info-cache-expire-time': '1m',
  v: '1',
};

/** In the order in which they are applied. */
export const AUTOSCALER_OBJECTS = {
  account: { apiVersion: 'v1', kind: 'ServiceAccount', metadata: AUTOSCALER },
  clusterRole: { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata: { name: AUTOSCALER.name } },
  clusterBinding: { apiVersion: `${RBAC}/v1`, kind: 'ClusterRoleBinding', metadata: { name: AUTOSCALER.name } },
  role: { apiVersion: `${RBAC}/v1`, kind: 'Role', metadata: AUTOSCALER },
  binding: { apiVersion: `${RBAC}/v1`, kind: 'RoleBinding', metadata: AUTOSCALER },
  secret: { apiVersion: 'v1', kind: 'Secret', metadata: AUTOSCALER },
  deployment: { apiVersion: 'apps/v1', kind: 'Deployment', metadata: AUTOSCALER },
};

export interface WantedAutoscaler {
  /** The servers'. */
  version: string;
  scaleDownAfterSeconds?: number;
}

interface AutoscalerSettings extends WantedAutoscaler {
  serverTaints: Taint[];
  door: Door;
  credentials: Door['authority'];
}

export function autoscalerObjects(settings: AutoscalerSettings): object[] {
  const { account, clusterRole, clusterBinding, role, binding, secret, deployment } = AUTOSCALER_OBJECTS;
  const { door, credentials } = settings;
  const bound = (kind: string): object => ({
    roleRef: { apiGroup: RBAC, kind, name: AUTOSCALER.name },
    subjects: [{ kind: 'ServiceAccount', ...AUTOSCALER }],
  });
  const { hostname, port } = new URL(door.url);
  const config = {
    ...{ address: `${hostname}:${port || 443}`, grpc_timeout: '30s' },
    ...{ cert: `${FOLDER}/tls.crt`, key: `${FOLDER}/tls.key`, cacert: `${FOLDER}/server.crt` },
  };
  const files = {
    ...{ 'cloud-config': JSON.stringify(config), 'server.crt': door.certificate },
    ...{ 'tls.crt': credentials.certificate, 'tls.key': credentials.key },
  };
  return [
    account,
    { ...clusterRole, rules: CLUSTER_RULES },
    { ...clusterBinding, ...bound('ClusterRole') },
    { ...role, rules: NAMESPACE_RULES },
    { ...binding, ...bound('Role') },
    { ...secret, data: Object.fromEntries(Object.entries(files).map(([name, text]) => [name, btoa(text)])) },
    { ...deployment, spec: deploymentSpec(settings) },
  ];
}

function deploymentSpec({ version, scaleDownAfterSeconds = 600, serverTaints, door }: AutoscalerSettings): object {
  const flags = { ...FLAGS, 'scale-down-unneeded-time': `${scaleDownAfterSeconds}s` };
  const labels = { 'k8s-app': AUTOSCALER.name };
  const container = {
    ...{ name: 'autoscaler', image: autoscalerImageFor(version) },
    command: ['/cluster-autoscaler', ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)],
    resources: { requests: { cpu: '50m', memory: '200Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: [{ name: 'config', mountPath: FOLDER, readOnly: true }],
  };
  const pod = {
    // On a server it never stands on a Node that it would remove, and it runs while every pool is empty.
    nodeSelector: { [SERVER_ROLE]: '' },
    tolerations: [...new Set([SERVER_ROLE, ...serverTaints.map(({ key }) => key)])].map((key) => ({
      key,
      operator: 'Exists',
    })),
    ...{ priorityClassName: 'system-cluster-critical', serviceAccountName: AUTOSCALER.name, dnsPolicy: 'Default' },
    securityContext: { runAsNonRoot: true, runAsUser: 65532 },
    containers: [container],
    volumes: [{ name: 'config', secret: { secretName: AUTOSCALER.name } }],
  };
  // It reads its certificates only as it starts.
  const annotations = { 'slipway/server': checkOf(door) };
  return { selector: { matchLabels: labels }, template: { metadata: { labels, annotations }, spec: pod } };
}
