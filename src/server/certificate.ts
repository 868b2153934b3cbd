// The door's certificate: the one that was given, or one that the home makes once and that clients pin.
import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { hostname, networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { newServerCertificate } from '../kubernetes/kubeadm/keys.ts';
import { createFileOnce, makePrivateFolder, serverFolderOf } from '../worker/home/folder.ts';
import { SettingsError } from '../worker/process/settings.ts';
import { readFlagFile, urlOf, type ServerFlags } from './settings.ts';

export interface Certificate {
  /** With its chain, and without the key. */
  cert: string;
  key: string;
  fingerprint: string;
}

/** It is always for this name too, so `TEMPORAL_TLS_SERVER_NAME` can verify it at any address. */
const CONSTANT_NAME = 'slipway';

export async function loadCertificate(home: string, flags: ServerFlags): Promise<Certificate> {
  const { tlsCert, tlsKey } = flags;
  if (tlsCert && tlsKey)
    return checked(readFlagFile('--tls-cert', tlsCert), readFlagFile('--tls-key', tlsKey), `${tlsCert} and ${tlsKey}`);
  const file = join(serverFolderOf(home), 'own-certificate-and-key.pem');
  makePrivateFolder(serverFolderOf(home));
  if (!existsSync(file)) createFileOnce(file, await newCertificate(new URL(urlOf(flags, 1)).hostname));
  const both = readFileSync(file, 'utf8');
  return checked(both, both, file);
}

function checked(pem: string, key: string, files: string): Certificate {
  try {
    const cert = (pem.match(/-+BEGIN CERTIFICATE[^]*?END CERTIFICATE-+/g) ?? []).map((one) => `${one}\n`).join('');
    createSecureContext({ cert, key });
    return { cert, key, fingerprint: new X509Certificate(cert).fingerprint256 };
  } catch (error) {
    const why = (error as Error).message;
    throw new SettingsError(
      `${files} cannot be used (${why}). Give a PEM certificate, and its own key with no passphrase.`,
    );
  }
}

async function newCertificate(host: string): Promise<string> {
  const addresses = Object.values(networkInterfaces()).flatMap((list = []) => list.map(({ address }) => address));
  const names = new Set([host.replace(/^\[|\]$/g, ''), hostname(), 'localhost', CONSTANT_NAME, ...addresses]);
  const { certificate, key } = await newServerCertificate(CONSTANT_NAME, [...names]);
  return certificate + key;
}
