import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { kubeadmPayloadOf } from '../../../src/core/seed/kubeadm.ts';
import { seedKeyOf } from '../../../src/core/seed/seal.ts';
import { buildSeed } from '../../../src/core/seed/seed.ts';
import { readSeed } from '../../support/kubeadm/seed.ts';
import { NETWORK } from './clusters.ts';

const TOKEN = 'abcdef.0123456789abcdef';
const UUID = '1b4e28ba-2fa1-41d2-883f-0016d3cca427';
const KEY = seedKeyOf("the cluster's key", UUID);
const SNAPSHOT = 'every Secret of the cluster';
const worker = {
  ...{ name: 'prod-general-1', uuid: UUID, cluster: 'prod', taints: [], seedKey: KEY },
  ...{ settings: { network: { ...NETWORK, api: '127.0.0.9' }, sshKeys: [], taints: {} }, authority: 'the authority' },
  ...{ kubelet: { certificate: 'its certificate', key: "the kubelet's key" }, start: { joinsWith: TOKEN } },
};
const server = { ...worker, name: 'prod-cp-2', pki: { 'ca.key': "the cluster's key" } };
const founder = { ...server, name: 'prod-cp-1', start: { snapshot: undefined } };
const restorer = { ...founder, start: { snapshot: gzipSync(SNAPSHOT) } };

const scripts = { 'unseal.sh': readFileSync(new URL('../../../deploy/node/unseal.sh', import.meta.url), 'utf8') };

function seedOf(node?, { mirror = undefined, serial = KEY } = {}) {
  const { data, files } = kubeadmPayloadOf({ version: 'v1.34.3', mirror }, scripts, node);
  const nics = [{ mac: '02:00:00:00:00:01', ipConfig: { ip: '127.0.0.10/24' } }];
  const seed = readSeed(buildSeed({ uuid: UUID, name: 'node', nics, bootstrap: { data }, files }), serial);
  const kubeadm = parseAllDocuments(seed.files['/etc/slipway/kubeadm.yaml'] ?? '').map((one) => one.toJS());
  return { ...seed, kubeadm };
}

test.each([
  { name: 'a bake', node: undefined, action: 'bake', hasKeys: false, hasToken: false },
  { name: 'the founder', node: founder, action: 'found', hasKeys: true, hasToken: false },
  { name: 'a later server', node: server, action: 'join', hasKeys: true, hasToken: true },
  { name: 'a worker', node: worker, action: 'join', hasKeys: false, hasToken: true },
])('the seed of $name runs `$action`, and holds only what that needs', ({ node, action, hasKeys, hasToken }) => {
  const seed = seedOf(node);
  expect(seed.action).toBe(action);
  expect(seed.files['/etc/kubernetes/pki/ca.key']).toBe(hasKeys ? "the cluster's key" : undefined);
  expect(seed.discovery?.users[0].user.token).toBe(hasToken ? TOKEN : undefined);
  expect(seed.kubeadm.some(({ controlPlane }) => controlPlane)).toBe(hasKeys && hasToken);
});

test.each([
  { name: 'a founder that restores', node: restorer },
  { name: 'a later server', node: server },
  { name: 'a worker', node: worker },
])('the seed of $name gives no secret away by itself', ({ node }) => {
  const { text } = seedOf(node);
  const secrets = [TOKEN, SNAPSHOT, KEY, "the cluster's key", "the kubelet's key"];
  expect(secrets.filter((secret) => text.includes(secret))).toEqual([]);
});

test('a founder that restores gets the snapshot out of its seed', () => {
  expect(String(seedOf(restorer).snapshot)).toBe(SNAPSHOT);
});

test.each([
  { name: 'no serial number', serial: '' },
  { name: "another VM's", serial: seedKeyOf("the cluster's key", UUID.replace('1b', '2b')) },
  { name: 'that of the same UUID in another cluster', serial: seedKeyOf("another cluster's key", UUID) },
])('the script fails with $name', ({ serial }) => {
  expect(() => seedOf(server, { serial })).toThrow('not in gzip format');
});

test('a kubelet registers with the provider ID of its VM', () => {
  expect(seedOf(worker).kubeadm[0].nodeRegistration.kubeletExtraArgs).toContainEqual({
    name: 'provider-id',
    value: `proxmox://${worker.uuid}`,
  });
});

test('the founder has kubeadm and the controller manager sign for over ten years', () => {
  const config = seedOf(founder).kubeadm.find(({ kind }) => kind === 'ClusterConfiguration');
  const { value } = config.controllerManager.extraArgs.find(({ name }) => name === 'cluster-signing-duration');
  for (const period of [config.certificateValidityPeriod, value])
    expect(Number(/^(\d+)h$/.exec(period)[1])).toBeGreaterThan(3653 * 24);
});

test.each(["it's", '$(echo run)', '`echo run`', '$HOME', 'a "b" \\ c', "'; echo run; '", 'a\nb', '$&'])(
  'the shell reads %j in a mirror as text',
  (text) => {
    const packages = `https://mirror.example/${text}`;
    const content = seedOf(undefined, { mirror: { packages } }).files['/etc/slipway/settings'];
    expect(execFileSync('sh', { input: `${content}printf %s "$PACKAGES_MIRROR"`, encoding: 'utf8' })).toBe(packages);
  },
);
