import type { SecretRef } from './secret.ts';

export interface TlsTrust {
  /** PEM certificates, trusted in place of the system's. */
  ca?: string;
  /** Trust the system's authorities too, beside `ca` and `fingerprints`. */
  publicAuthorities?: boolean;
  /** Names that a certificate may be for, besides the one in its endpoint. */
  serverNames?: string[];
  /** SHA-256 of a host's certificate, as upper-case hex pairs joined by colons. */
  fingerprints?: string[];
  insecure?: boolean;
}

/** How to reach one Proxmox cluster. */
export interface Connection {
  /** API bases such as `https://pve1:8006/api2/json`, in order of preference. */
  endpoints: string[];
  tls: TlsTrust;
  /** Holds `PROXMOX_TOKENID` and `PROXMOX_SECRET`, or `PROXMOX_USER` and `PROXMOX_PASSWORD`. */
  credentials: SecretRef;
}

export const sharesEndpoint = (one: Connection, other: Connection): boolean =>
  one.endpoints.some((endpoint) => other.endpoints.includes(endpoint));
