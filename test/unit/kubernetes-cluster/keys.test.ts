import { createPrivateKey, X509Certificate } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { adminKubeconfig, authorityIn, issue, newKeys } from '../../../src/kubernetes/kubeadm/keys.ts';
import { NETWORK } from './clusters.ts';

const HOUR = 3_600_000;
const TEN_YEARS = 3653 * 24 * HOUR;

let keys;
const certificate = (name: string) => new X509Certificate(keys[name]);
const timeLeft = ({ validTo }: X509Certificate) => Date.parse(validTo) - Date.now();

beforeAll(async () => {
  keys = await newKeys('prod', NETWORK);
});

test.each([
  { name: 'ca.crt', key: 'ca.key', signer: 'ca.crt' },
  { name: 'etcd-ca.crt', key: 'etcd-ca.key', signer: 'etcd-ca.crt' },
  { name: 'front-proxy-ca.crt', key: 'front-proxy-ca.key', signer: 'front-proxy-ca.crt' },
  { name: 'client.crt', key: 'client.key', signer: 'ca.crt' },
  { name: 'etcd-client.crt', key: 'client.key', signer: 'etcd-ca.crt' },
])('$name is signed by $signer, and is valid from before now for over ten years', ({ name, key, signer }) => {
  const own = certificate(name);
  expect(own.verify(certificate(signer).publicKey)).toBe(true);
  expect(own.checkPrivateKey(createPrivateKey(keys[key]))).toBe(true);
  expect(own.ca).toBe(name === signer);
  expect(Date.parse(own.validFrom)).toBeLessThan(Date.now() - 60_000);
  expect(timeLeft(own)).toBeGreaterThan(TEN_YEARS);
});

test("a client of the API is none of etcd's, or of the front proxy's", () => {
  for (const signer of ['etcd-ca.crt', 'front-proxy-ca.crt'])
    expect(certificate('client.crt').verify(certificate(signer).publicKey)).toBe(false);
});

test("a kubelet's certificate only serves, at its name and address, for over ten years", async () => {
  const servesAt = { names: ['prod-cp-1'], addresses: ['192.0.2.10'] };
  const own = new X509Certificate((await issue(authorityIn(keys), { name: 'prod-cp-1', servesAt })).certificate);
  expect(own.subjectAltName).toBe('DNS:prod-cp-1, IP Address:192.0.2.10');
  expect(own.keyUsage).toEqual(['1.3.6.1.5.5.7.3.1']);
  expect(timeLeft(own)).toBeGreaterThan(TEN_YEARS);
});

test("an administrator's kubeconfig is in kubeadm's group, and lasts as long as was asked", async () => {
  const { clusters, users } = parse(await adminKubeconfig('prod', NETWORK.api, keys, 2 * HOUR));
  const own = new X509Certificate(atob(users[0].user['client-certificate-data']));
  expect(clusters[0].cluster.server).toBe('https://192.0.2.9:6443');
  expect(own.verify(new X509Certificate(atob(clusters[0].cluster['certificate-authority-data'])).publicKey)).toBe(true);
  expect(own.subject).toContain('O=kubeadm:cluster-admins');
  expect(timeLeft(own) / HOUR).toBeCloseTo(2, 1);
});
