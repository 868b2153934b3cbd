import type { ResourceKind } from '../objects.ts';

export const INFRASTRUCTURE_GROUP = 'infrastructure.cluster.x-k8s.io';
export const INFRASTRUCTURE_VERSION = 'v1beta1';

const CAPMOX =
  "is the API of CAPMOX (IONOS's provider), whose kinds have the same names and other fields. " +
  `Slipway reads CAPPX's API: rewrite the object for ${INFRASTRUCTURE_GROUP}/v1beta1, as docs/manifests.md describes.`;

const infrastructure = (kind: string): ResourceKind => ({
  group: INFRASTRUCTURE_GROUP,
  kind,
  versions: [INFRASTRUCTURE_VERSION],
  explainVersion: (version) => (version.startsWith('v1alpha') ? CAPMOX : undefined),
});
const core = (kind: string): ResourceKind => ({ group: 'cluster.x-k8s.io', kind, versions: ['v1beta2', 'v1beta1'] });

export const PROXMOX_CLUSTER = infrastructure('ProxmoxCluster');
export const PROXMOX_MACHINE = infrastructure('ProxmoxMachine');
export const PROXMOX_MACHINE_TEMPLATE = infrastructure('ProxmoxMachineTemplate');
export const CLUSTER = core('Cluster');
export const MACHINE = core('Machine');
export const MACHINE_DEPLOYMENT = core('MachineDeployment');
export const CONFIG_MAP: ResourceKind = { group: '', kind: 'ConfigMap', versions: ['v1'] };

export const IPAM_GROUP = 'ipam.cluster.x-k8s.io';
const ipPool = (kind: string): ResourceKind => ({ group: IPAM_GROUP, kind, versions: ['v1alpha2', 'v1alpha1'] });
export const IP_POOL_KINDS = [ipPool('InClusterIPPool'), { ...ipPool('GlobalInClusterIPPool'), clusterScoped: true }];

export const CLUSTER_NAME_LABEL = 'cluster.x-k8s.io/cluster-name';
export const CONTROL_PLANE_LABEL = 'cluster.x-k8s.io/control-plane';
export const DEPLOYMENT_NAME_LABEL = 'cluster.x-k8s.io/deployment-name';
