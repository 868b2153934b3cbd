import { Document, isCollection, isScalar, type Node } from 'yaml';
import { INFRASTRUCTURE_API } from '../../integrations/cluster-api/objects.ts';
import { readNodeAddresses } from '../../manifests/kubernetes/network.ts';
import { kubernetesClusterSpecSchema, type GivenNetwork } from '../../manifests/kubernetes/schema.ts';
import { check } from '../../manifests/problems.ts';
import { parseShape } from '../../manifests/shape.ts';
import { InputError, refuseIfAny } from '../errors.ts';
import type { Access, ClusterFacts } from './inspect.ts';

const UBUNTU = 'https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img';

const KUBERNETES_VERSION = 'v1.34.3';
const [SERVERS, WORKERS] = [3, 3];

export type FirstNetwork = Pick<GivenNetwork, 'api' | 'addresses' | 'prefix' | 'gateway'>;

/** By the manifest's own rules, so that the file which is written can be applied. */
export function parseNetwork({
  api,
  addresses,
  gateway,
}: {
  api: string;
  addresses?: string;
  gateway?: string;
}): FirstNetwork {
  const [, range, prefix] = /^(\S+-\S+)\/(\d+)$/.exec(addresses?.trim() ?? '') ?? [];
  if (addresses && !range)
    throw new InputError('Write the addresses as a range with its prefix length, such as 192.0.2.10-192.0.2.49/24.');
  const network = { ...(range && { addresses: [range], prefix: Number(prefix) }), gateway, api };
  const { problems } = check((report) => {
    const whole = parseShape(kubernetesClusterSpecSchema.shape.network, { ...network, ...rangesBeside(api) }, report);
    return whole && readNodeAddresses('', whole, { most: SERVERS + WORKERS + 1, reserved: [api] }, report);
  });
  refuseIfAny(problems.map((problem) => ({ ...problem, field: `--${problem.field}` })));
  return { ...network, ...rangesBeside(api) };
}

/** kubeadm's usual ranges lie in 10.0.0.0/8, where the site's own network may be. */
const rangesBeside = (api: string): object =>
  api.startsWith('10.') ? { pods: '172.28.0.0/16', services: '172.29.0.0/16' } : {};

/** A ProxmoxCluster, and with `network` a Kubernetes cluster, or else one machine. It has comments, and holds no secret. */
export function firstManifest(
  name: string,
  access: Access,
  facts: ClusterFacts,
  { sshKeys, network, namespace }: { sshKeys: string[]; network?: FirstNetwork; namespace?: string },
): string {
  const built = network ? kubernetesDocument(name, facts, sshKeys, network) : machineDocument(name, facts, sshKeys);
  const documents = [clusterDocument(name, access, facts), built];
  // The token is stored in that namespace, so the file works in no other.
  if (namespace) for (const document of documents) document.setIn(['metadata', 'namespace'], namespace);
  return documents.map((document) => document.toString({ lineWidth: 0 })).join('---\n');
}

function clusterDocument(name: string, { endpoint, secret }: Access, facts: ClusterFacts): Document {
  const { storages } = facts;
  const reached = facts.others.filter((other) => other.endpoint);
  const fallbackEndpoints = reached.length > 0 ? reached.map((other) => other.endpoint) : undefined;
  const tls = Object.values(facts.tls).some(Boolean) ? facts.tls : undefined;
  const storage = { import: storages.import[0], iso: storages.iso[0] };
  const document = documentOf('ProxmoxCluster', name, {
    serverRef: { endpoint, fallbackEndpoints, secretRef: { name: secret.name }, tls },
    storage: storage.import || storage.iso ? storage : undefined,
  });
  document.commentBefore = ' Check it with `slipway doctor -f FILE`, and build it with `slipway apply -f FILE`.';
  reached.forEach(({ host }, index) => comment(document, `serverRef.fallbackEndpoints.${index}`, host));
  comment(document, 'serverRef.secretRef.name', 'The token is under $SLIPWAY_HOME/secrets, not in this file.');
  comment(document, 'serverRef.tls.publicAuthorities', 'Some hosts have a certificate from one, as through ACME.');
  comment(document, 'serverRef.tls.serverNames', "The names on certificates that lack their endpoint's name.");
  comment(document, 'serverRef.tls.fingerprints', 'Each lasts only until its certificate is renewed.');
  comment(document, 'storage.import', `For downloaded images.${others(storages.import)}`);
  comment(document, 'storage.iso', `For cloud-init seeds.${others(storages.iso)}`);
  return document;
}

function machineDocument(name: string, { hosts, storages, bridges }: ClusterFacts, sshKeys: string[]): Document {
  const [bridge] = bridges;
  const document = documentOf('ProxmoxMachine', `${name}-1`, {
    image: { url: UBUNTU },
    storage: storages.images[0],
    hardware: { cpu: 2, memory: 2048, disk: '20G', networkDevice: bridge && { bridge } },
    network: { ipConfig: { ip: 'dhcp' } },
    options: { onBoot: true },
    cloudInit: { user: { ssh_authorized_keys: sshKeys } },
  });
  const names = hosts.map((host) => host.name).join(', ');
  document.commentBefore = plain(`Slipway picks the host, out of ${names}. To pick one yourself, set spec.node.`);
  comment(document, 'storage', `For its disk.${others(storages.images)}`);
  comment(document, 'hardware.memory', 'MiB');
  comment(document, 'hardware.networkDevice.bridge', others(bridges));
  comment(document, 'network.ipConfig.ip', 'Or an address such as 192.0.2.10/24, with a gateway beside it.');
  comment(document, 'options.onBoot', 'Start it again when its host reboots.');
  comment(document, 'cloudInit.user.ssh_authorized_keys', 'Public keys, for logging in as ubuntu.');
  return document;
}

function kubernetesDocument(
  name: string,
  { bridges: [bridge = 'vmbr0'] }: ClusterFacts,
  sshKeys: string[],
  network: FirstNetwork,
): Document {
  const networkDevice = bridge === 'vmbr0' ? undefined : { bridge };
  const spec = {
    ...{ version: KUBERNETES_VERSION, network },
    controlPlane: { replicas: SERVERS, machine: networkDevice && { hardware: { networkDevice } } },
    pools: [{ name: 'general', replicas: WORKERS, machine: { hardware: { cpu: 4, memory: 8192, networkDevice } } }],
    sshKeys: sshKeys.length > 0 ? sshKeys : undefined,
  };
  const document = documentOf('KubernetesCluster', name, spec, 'slipway/v1alpha1');
  for (const field of ['network.addresses', 'pools.0.machine']) {
    const node = document.getIn(['spec', ...field.split('.')], true);
    if (isCollection(node)) node.flow = true;
  }
  comment(document, 'version', 'To upgrade, edit this and apply.');
  comment(document, 'network.api', 'It follows a healthy server, and cannot change later.');
  return document;
}

/** In YAML 1.1, so that a name such as `no` is quoted for Kubernetes' tools too. */
const documentOf = (kind: string, name: string, spec: object, apiVersion = INFRASTRUCTURE_API): Document =>
  new Document({ apiVersion, kind, metadata: { name }, spec }, { compat: 'yaml-1.1', aliasDuplicateObjects: false });

/** Does nothing for a field that was left out. */
function comment(document: Document, field: string, text: string): void {
  const node = document.getIn(['spec', ...field.split('.')], true) as Node | undefined;
  if (node && text) node[isScalar(node) ? 'comment' : 'commentBefore'] = plain(text);
}

const others = ([, ...rest]: string[]): string => (rest.length > 0 ? ` There is also: ${rest.join(', ')}.` : '');

const plain = (text: string): string => ` ${text.trim().replace(/[^ -~]/g, '?')}`;
