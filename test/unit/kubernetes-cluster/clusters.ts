import { object, withCluster } from '../manifests/files.ts';

export const RANGE = { addresses: ['192.0.2.10-192.0.2.49'], prefix: 24, gateway: '192.0.2.1' };
export const NETWORK = {
  api: '192.0.2.9',
  pods: '10.244.0.0/16',
  services: '10.96.0.0/12',
  plugin: 'flannel',
} as const;

export const kubernetesCluster = ({ network = {}, ...spec } = {}, name = 'prod') =>
  object('slipway/v1alpha1', 'KubernetesCluster', name, {
    spec: { version: 'v1.34.3', network: { api: NETWORK.api, ...RANGE, ...network }, ...spec },
  });

export const fileOf = (spec = {}) => withCluster(kubernetesCluster(spec));
