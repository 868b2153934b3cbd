// The objects that the benchmark applies.
const apiVersion = 'infrastructure.cluster.x-k8s.io/v1beta1';

export const IMAGE = { url: 'https://images.example/noble.img', checksum: 'ab'.repeat(32), checksumType: 'sha256' };

/** Every host is an endpoint, as `slipway init` writes it. */
export function connectionTo({ endpoints, tokenId, secret }) {
  const [endpoint, ...fallbackEndpoints] = endpoints.map(({ url }) => url);
  const tls = { fingerprints: endpoints.map(({ fingerprint }) => fingerprint) };
  const serverRef = { endpoint, fallbackEndpoints, secretRef: { name: 'pve' }, tls };
  const stringData = { PROXMOX_TOKENID: tokenId, PROXMOX_SECRET: secret };
  return [
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'pve' }, stringData },
    { apiVersion, kind: 'ProxmoxCluster', metadata: { name: 'bench' }, spec: { serverRef } },
  ];
}

const specOf = ({ image, hardware, ...spec }) => ({
  image: { ...IMAGE, ...image },
  hardware: { cpu: 2, memory: 4096, disk: '20G', ...hardware },
  ...spec,
});

export const machines = (count, { from = 0, ...spec } = {}) =>
  Array.from({ length: count }, (_, index) => ({
    ...{ apiVersion, kind: 'ProxmoxMachine', metadata: { name: `m-${from + index}` } },
    spec: specOf(spec),
  }));

export function pool(replicas, spec = {}) {
  const infrastructureRef = { apiVersion, kind: 'ProxmoxMachineTemplate', name: 'm' };
  const strategy = { rollingUpdate: { maxSurge: '25%', maxUnavailable: '25%' } };
  return [
    { apiVersion, kind: 'ProxmoxMachineTemplate', metadata: { name: 'm' }, spec: { template: { spec: specOf(spec) } } },
    {
      ...{ apiVersion: 'cluster.x-k8s.io/v1beta1', kind: 'MachineDeployment', metadata: { name: 'm' } },
      spec: { clusterName: 'bench', replicas, strategy, template: { spec: { infrastructureRef } } },
    },
  ];
}
