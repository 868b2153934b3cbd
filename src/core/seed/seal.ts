// Whoever may attach an ISO can read it, so a node's seed holds its secrets encrypted. The key reaches the guest as the
// VM's SMBIOS serial number, which only root reads there. deploy/node/unseal.sh is the other half.
import { createCipheriv, createHmac, pbkdf2Sync, randomBytes } from 'node:crypto';

/** In hex, which Proxmox passes on as it is, and in which neither cloud-init nor a CSI plugin finds a setting. */
export const seedKeyOf = (clusterSecret: string, uuid: string): string =>
  createHmac('sha256', clusterSecret).update(`slipway seed ${uuid}`).digest('hex');

/**
 * As `openssl enc` writes it, which every stock image has. The key is random already, so one round derives enough.
 * The data is in gzip, whose checksum tells a wrong key.
 */
export function seal(gzipped: Uint8Array, seedKey: string): Buffer {
  const salt = randomBytes(8);
  const derived = pbkdf2Sync(seedKey, salt, 1, 48, 'sha256');
  const cipher = createCipheriv('aes-256-ctr', derived.subarray(0, 32), derived.subarray(32));
  return Buffer.concat([Buffer.from('Salted__'), salt, cipher.update(gzipped), cipher.final()]);
}
