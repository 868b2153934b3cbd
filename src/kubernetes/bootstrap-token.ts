// The token with which a node first calls its API server. It is a Secret in the workload cluster.
import { createHash, randomInt } from 'node:crypto';
import { z } from 'zod';
import type { SecretKeyRef } from '../core/connection.ts';
import type { AppliedSecrets } from '../core/grants.ts';
import { ReasonError } from '../core/reasons.ts';
import { ignoringKube } from './errors.ts';
import { isKubeError, type KubeClient, type KubeRef } from './index.ts';
import { inWorkloadCluster } from './workload-cluster.ts';

/** The seed is written before the image is downloaded and copied, so this covers those as well as the boot. */
const LIFETIME_MS = 60 * 60_000;

const base64Text = z.string().transform((value) => Buffer.from(value, 'base64').toString());
const tokenSchema = z.object({ data: z.object({ description: base64Text, 'token-secret': base64Text }) });

/** Safe to repeat: a VM keeps its token, and only the expiry moves. Undefined if there is no kubeconfig Secret. */
export async function ensureBootstrapToken(
  secrets: AppliedSecrets,
  kubeconfig: SecretKeyRef,
  uuid: string,
): Promise<string | undefined> {
  try {
    return await inWorkloadCluster(secrets, kubeconfig, (kube) => ensureToken(kube, uuid));
  } catch (error) {
    if (!isKubeError(error)) throw error;
    const cure = `Check the API server, and the Secret ${kubeconfig.namespace}/${kubeconfig.name}.`;
    throw new ReasonError('WaitingForBootstrapData', `The bootstrap token cannot be made (${error.message}). ${cure}`);
  }
}

export async function revokeBootstrapToken(kube: KubeClient, uuid: string): Promise<void> {
  if (await readSecretPart(kube, uuid)) await kube.delete(refTo(uuid));
}

export async function ensureToken(kube: KubeClient, uuid: string, group = ''): Promise<string> {
  const { apiVersion, kind, ...metadata } = refTo(uuid);
  const expiration = new Date(Date.now() + LIFETIME_MS).toISOString().replace(/\.\d+Z$/, 'Z');
  const stringData = {
    description: descriptionOf(uuid),
    'token-id': idOf(uuid),
    'token-secret': Array.from({ length: 16 }, () => randomInt(36).toString(36)).join(''),
    expiration,
    'usage-bootstrap-authentication': 'true',
    'usage-bootstrap-signing': 'true',
    'auth-extra-groups': group,
  };
  const secret = { apiVersion, kind, metadata, type: 'bootstrap.kubernetes.io/token', stringData };
  await kube.create(secret).catch(ignoringKube('AlreadyExists'));
  const secretPart = await readSecretPart(kube, uuid);
  if (!secretPart) {
    const message = `Secret kube-system/${metadata.name} is another's bootstrap token. Remove it, or let it expire.`;
    throw new ReasonError('WaitingForBootstrapData', message);
  }
  if (secretPart !== stringData['token-secret']) await kube.mergePatch(refTo(uuid), { stringData: { expiration } });
  return `${idOf(uuid)}.${secretPart}`;
}

/** Undefined unless the Secret is there, and is this VM's. */
async function readSecretPart(kube: KubeClient, uuid: string): Promise<string | undefined> {
  const data = tokenSchema.safeParse(await kube.get(refTo(uuid))).data?.data;
  return data?.description === descriptionOf(uuid) ? data['token-secret'] : undefined;
}

const descriptionOf = (uuid: string): string => `Made by Slipway for the VM ${uuid}.`;

/** Gardener takes the id from the end of the name, where a pool's members are too much alike. */
const idOf = (uuid: string): string =>
  createHash('sha256').update(uuid).digest().readUIntBE(0, 6).toString(36).padStart(6, '0').slice(-6);

const refTo = (uuid: string): KubeRef => ({
  apiVersion: 'v1',
  kind: 'Secret',
  namespace: 'kube-system',
  name: `bootstrap-token-${idOf(uuid)}`,
});
