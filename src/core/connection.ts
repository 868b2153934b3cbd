// How to reach a Proxmox cluster, and how Secrets are named without being held.
import { z } from 'zod';
import { flag, text, texts } from './schema.ts';

/** Activities resolve it in the machine's source: `SLIPWAY_HOME` for files, else the management cluster. */
const secretRefSchema = z.strictObject({
  namespace: text,
  name: text,
  /** Set when the secret part is the inline `spec.cloudInit` of this Kubernetes object, under INLINE_CLOUD_INIT. */
  kind: z.literal('ProxmoxMachine').optional(),
});
export type SecretRef = z.infer<typeof secretRefSchema>;

export const INLINE_CLOUD_INIT = 'cloud-config';

export const secretKeyRefSchema = secretRefSchema.extend({ key: text });
export type SecretKeyRef = z.infer<typeof secretKeyRefSchema>;

export type SecretData = Record<string, Uint8Array>;

export interface SecretReader {
  /** Always reads afresh, so that rotated credentials are picked up. Undefined only if it is known not to exist. */
  read(ref: SecretRef): Promise<SecretData | undefined>;
}

/** What a stored Secret's namespace, name and keys may be, since each names a file. A leading `..` marks a draft. */
export const STORABLE_NAME = /^(?!\.\.|\.$)[\w.-]{1,253}$/;

export const connectionSchema = z.strictObject({
  /** API bases such as `https://pve1:8006/api2/json`, in order of preference. */
  endpoints: z.array(text.startsWith('https://')).min(1),
  tls: z.strictObject({
    /** PEM certificates, trusted in place of the system's. */
    ca: text.optional(),
    /** Trust the system's authorities too, beside `ca` and `fingerprints`. */
    publicAuthorities: flag.optional(),
    /** Names that a certificate may be for, besides the one in its endpoint. */
    serverNames: texts.optional(),
    /** SHA-256 of a host's certificate, as upper-case hex pairs joined by colons. */
    fingerprints: texts.optional(),
    insecure: flag.optional(),
  }),
  /** Holds `PROXMOX_TOKENID` and `PROXMOX_SECRET`, or `PROXMOX_USER` and `PROXMOX_PASSWORD`. */
  credentials: secretRefSchema,
});
export type Connection = z.infer<typeof connectionSchema>;
export type TlsTrust = Connection['tls'];

export const sharesEndpoint = (one: Connection, other: Connection): boolean =>
  one.endpoints.some((endpoint) => other.endpoints.includes(endpoint));
