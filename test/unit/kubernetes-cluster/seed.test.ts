import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { kubeadmCloudConfig } from '../../../src/core/seed/kubeadm.ts';
import { NETWORK } from './clusters.ts';

const TOKEN = 'abcdef.0123456789abcdef';
const worker = {
  ...{ name: 'prod-general-1', uuid: '1b4e28ba-2fa1-41d2-883f-0016d3cca427', cluster: 'prod', taints: [] },
  ...{ settings: { network: NETWORK, sshKeys: [], taints: {} }, authority: 'the authority' },
  ...{ kubelet: { certificate: 'its certificate', key: 'its key' }, start: { joinsWith: TOKEN } },
};
const server = { ...worker, name: 'prod-cp-2', pki: { 'ca.key': "the cluster's key" } };
const founder = { ...server, name: 'prod-cp-1', start: { restores: false } };

function seedOf(node?, mirror?) {
  const text = Buffer.from(kubeadmCloudConfig({ version: 'v1.34.3', mirror }, {}, node)).toString();
  const { write_files, runcmd } = parse(text, { version: '1.1' });
  const files = Object.fromEntries(write_files.map(({ path, ...file }) => [path, file]));
  const kubeadm = parseAllDocuments(files['/etc/slipway/kubeadm.yaml']?.content ?? '').map((one) => one.toJS());
  return { text, files, kubeadm, action: runcmd[0].at(-1) };
}

test.each([
  { name: 'a bake', node: undefined, action: 'bake', hasKeys: false, hasToken: false },
  { name: 'the founder', node: founder, action: 'found', hasKeys: true, hasToken: false },
  { name: 'a later server', node: server, action: 'join', hasKeys: true, hasToken: true },
  { name: 'a worker', node: worker, action: 'join', hasKeys: false, hasToken: true },
])('the seed of $name runs `$action`, and holds only what that needs', ({ node, action, hasKeys, hasToken }) => {
  const seed = seedOf(node);
  expect(seed.action).toBe(action);
  expect(seed.files['/etc/kubernetes/pki/ca.key']?.permissions).toBe(hasKeys ? '0600' : undefined);
  expect(seed.text.includes(TOKEN)).toBe(hasToken);
  expect(seed.kubeadm.some(({ controlPlane }) => controlPlane)).toBe(hasKeys && hasToken);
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
    const { content } = seedOf(worker, { packages }).files['/etc/slipway/settings'];
    expect(execFileSync('sh', { input: `${content}printf %s "$PACKAGES_MIRROR"`, encoding: 'utf8' })).toBe(packages);
  },
);
