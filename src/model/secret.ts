/**
 * Names something secret without holding it. Activities resolve it in the machine's source: `SLIPWAY_HOME` for files,
 * else the management cluster.
 */
export interface SecretRef {
  namespace: string;
  name: string;
  /** Set when the secret part is the inline `spec.cloudInit` of this Kubernetes object, under INLINE_CLOUD_INIT. */
  kind?: 'ProxmoxMachine';
}

export const INLINE_CLOUD_INIT = 'cloud-config';

export interface SecretKeyRef extends SecretRef {
  key: string;
}

export type SecretData = Record<string, Uint8Array>;

export interface SecretReader {
  /** Always reads afresh, so that rotated credentials are picked up. Undefined only if it is known not to exist. */
  read(ref: SecretRef): Promise<SecretData | undefined>;
}

/** What a stored Secret's namespace, name and keys may be, since each names a file. A leading `..` marks a draft. */
export const STORABLE_NAME = /^(?!\.\.|\.$)[\w.-]{1,253}$/;
