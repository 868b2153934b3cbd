// The certificates that kubeadm signs on a server, and calls that use them.
import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { createPrivateKey, KeyObject, webcrypto } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Seed } from './seed.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

export interface Tls {
  ca: string;
  cert?: string;
  key?: string;
}

export const pkiFile = ({ files }: Seed, path: string) => files[`/etc/kubernetes/pki/${path}`];

/** `authority` is a path below kubeadm's `pki`, without its extension. */
export async function sign(seed: Seed, authority: string, subject: string, names: string[] = []): Promise<Tls> {
  const { subtle } = webcrypto;
  const ca = pkiFile(seed, `${authority}.crt`);
  const der = createPrivateKey(pkiFile(seed, `${authority}.key`)).export({ type: 'pkcs8', format: 'der' });
  const { publicKey, privateKey } = await subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const alternatives = names.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }) as const);
  const certificate = await x509.X509CertificateGenerator.create({
    ...{ subject, issuer: new x509.X509Certificate(ca).subjectName, publicKey, signingAlgorithm: ALGORITHM },
    signingKey: await subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']),
    notBefore: new Date(Date.now() - 60_000),
    extensions: [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(alternatives)] : []),
    ],
  });
  const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { ca, cert: certificate.toString('pem'), key };
}

/** Writes each text to a file, and returns a flag that names it. */
export function fileFlags(folder: string, texts: Record<string, string | Buffer>) {
  return Object.entries(texts).map(([flag, content]) => {
    writeFileSync(join(folder, flag), content, { mode: 0o600 });
    return `--${flag}=${join(folder, flag)}`;
  });
}

/** Every failure has a `status`, which is 0 if there was no answer. */
export async function call(tls: Tls, method: string, url: string, body?: object, headers = {}) {
  const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
  const signal = AbortSignal.timeout(10_000);
  const outgoing = request(url, { ...tls, method, signal, headers: { 'content-type': type, ...headers } });
  outgoing.on('error', () => undefined).end(body && JSON.stringify(body));
  const [status, answer] = await once(outgoing, 'response')
    .then(async ([response]) => [response.statusCode, await text(response)])
    .catch(({ message }) => [0, message]);
  if (status < 200 || status > 299) throw Object.assign(new Error(`${method} ${url}: ${answer}`), { status });
  return answer.startsWith('{') ? JSON.parse(answer) : answer;
}

/** For `catch`. With no status given, it passes over every call that failed. */
export const ignoring =
  (...statuses: number[]) =>
  (error) => {
    if (statuses.length > 0 ? !statuses.includes(error.status) : error.status === undefined) throw error;
  };
