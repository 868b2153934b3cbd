// A cluster's authorities, which are made before any VM, and the certificates that Slipway signs with them.
import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { createPrivateKey, generateKeyPairSync, KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import type { SecretData } from '../../core/connection.ts';
import { textIn } from '../../core/kubernetes/home.ts';
import type { ClusterNetwork } from '../../core/kubernetes/spec.ts';
import { kubeconfigOf } from '../../core/seed/kubeadm.ts';

const { subtle } = webcrypto;
const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const YEAR_MS = 365 * 24 * 3_600_000;
const LIFETIME_MS = { authority: 50 * YEAR_MS, other: 20 * YEAR_MS };
/** A new guest's clock may be behind. */
const BACKDATED_MS = 3_600_000;

export interface Credentials {
  certificate: string;
  key: string;
}

export interface Subject {
  name: string;
  group?: string;
  /** For a server's certificate. */
  servesAt?: { names: string[]; addresses: string[] };
  lifetimeMs?: number;
}

const newPair = (): Promise<webcrypto.CryptoKeyPair> => subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);

const pemOf = (key: webcrypto.CryptoKey): string =>
  KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString();

const validFor = (ms: number): { notBefore: Date; notAfter: Date } => ({
  notBefore: new Date(Date.now() - BACKDATED_MS),
  notAfter: new Date(Date.now() + ms),
});

async function selfSigned(name: string, extensions: x509.Extension[]): Promise<Credentials> {
  const keys = await newPair();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...{ name: [{ CN: [name] }], keys, signingAlgorithm: ALGORITHM, ...validFor(LIFETIME_MS.authority) },
    extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(keys.publicKey)],
  });
  return { certificate: `${certificate.toString('pem')}\n`, key: pemOf(keys.privateKey) };
}

export const newAuthority = (name: string): Promise<Credentials> =>
  selfSigned(name, [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
  ]);

/** It signs itself and is no authority, so whoever trusts it trusts this server and nothing else. */
export const newServerCertificate = (name: string, hosts: string[]): Promise<Credentials> =>
  selfSigned(name, [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }))),
  ]);

export const authorityIn = (keys: SecretData, name: 'ca' | 'etcd-ca' = 'ca'): Credentials => ({
  certificate: textIn(keys, `${name}.crt`),
  key: textIn(keys, `${name}.key`),
});

export async function issue(
  authority: Credentials,
  subject: Subject,
  pair?: webcrypto.CryptoKeyPair,
): Promise<Credentials> {
  const { name, group, servesAt, lifetimeMs = LIFETIME_MS.other } = subject;
  const { publicKey, privateKey } = pair ?? (await newPair());
  const issuer = new x509.X509Certificate(authority.certificate);
  const der = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const alternatives = servesAt && [
    ...servesAt.names.map((value) => ({ type: 'dns' as const, value })),
    ...servesAt.addresses.map((value) => ({ type: 'ip' as const, value })),
  ];
  const certificate = await x509.X509CertificateGenerator.create({
    subject: [...(group ? [{ O: [group] }] : []), { CN: [name] }],
    ...{ issuer: issuer.subjectName, publicKey, signingAlgorithm: ALGORITHM, ...validFor(lifetimeMs) },
    signingKey: await subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']),
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[servesAt ? 'serverAuth' : 'clientAuth']]),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
      ...(alternatives ? [new x509.SubjectAlternativeNameExtension(alternatives)] : []),
    ],
  });
  return { certificate: `${certificate.toString('pem')}\n`, key: pemOf(privateKey) };
}

const kubeconfigWith = (cluster: string, api: string, authority: Credentials, user: string, own: Credentials): string =>
  kubeconfigOf({ cluster, api, authority: authority.certificate }, user, {
    'client-certificate-data': btoa(own.certificate),
    'client-key-data': btoa(own.key),
  });

export async function newKeys(cluster: string, network: ClusterNetwork): Promise<SecretData> {
  const [ca, proxy, etcd, pair] = await Promise.all([
    newAuthority('kubernetes'),
    newAuthority('front-proxy-ca'),
    newAuthority('etcd-ca'),
    newPair(),
  ]);
  const client = await issue(ca, { name: 'slipway', group: 'system:masters' }, pair);
  const etcdClient = await issue(etcd, { name: 'slipway' }, pair);
  // Those who verify a service account's tokens outside the cluster often take only RSA.
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const texts = {
    ...{ 'ca.crt': ca.certificate, 'ca.key': ca.key, 'etcd-ca.crt': etcd.certificate, 'etcd-ca.key': etcd.key },
    ...{ 'front-proxy-ca.crt': proxy.certificate, 'front-proxy-ca.key': proxy.key },
    'sa.pub': publicKey.export({ type: 'spki', format: 'pem' }),
    'sa.key': privateKey.export({ type: 'pkcs8', format: 'pem' }),
    ...{ 'client.crt': client.certificate, 'etcd-client.crt': etcdClient.certificate, 'client.key': client.key },
    kubeconfig: kubeconfigWith(cluster, network.api, ca, 'slipway', client),
    network: JSON.stringify(network),
  };
  return Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, Buffer.from(text)]));
}

/** Its group has its rights through RBAC, so unlike `system:masters` it can lose them. */
export async function adminKubeconfig(
  cluster: string,
  api: string,
  keys: SecretData,
  lifetimeMs: number,
): Promise<string> {
  const [authority, name] = [authorityIn(keys), `${cluster}-admin`];
  return kubeconfigWith(
    cluster,
    api,
    authority,
    name,
    await issue(authority, { name, group: 'kubeadm:cluster-admins', lifetimeMs }),
  );
}
