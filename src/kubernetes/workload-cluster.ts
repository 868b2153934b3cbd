import type { SecretData, SecretKeyRef } from '../core/connection.ts';
import type { AppliedSecrets } from '../core/grants.ts';
import { KubeClient } from './index.ts';

/** Runs `work` against the cluster that a Secret's kubeconfig names. Undefined if there is no such Secret. */
export async function inWorkloadCluster<T>(
  secrets: AppliedSecrets,
  kubeconfig: SecretKeyRef,
  work: (kube: KubeClient, secret: SecretData) => Promise<T>,
): Promise<T | undefined> {
  const secret = await secrets.asKubeconfig(kubeconfig);
  // A Secret without the key is a kubeconfig that cannot be used, and not the lack of one.
  return secret && withKubeconfig(secret[kubeconfig.key], (kube) => work(kube, secret));
}

export async function withKubeconfig<T>(
  bytes: Uint8Array | undefined,
  work: (kube: KubeClient) => Promise<T>,
): Promise<T> {
  const kube = new KubeClient({ text: Buffer.from(bytes ?? []).toString() });
  try {
    return await work(kube);
  } finally {
    kube.close();
  }
}
