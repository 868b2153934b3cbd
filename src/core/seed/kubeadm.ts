// The cloud-config of a KubernetesCluster's VMs. The scripts that it runs are in deploy/node.
import { gzipSync } from 'node:zlib';
import { stringify } from 'yaml';
import { providerIdOf } from '../ids.ts';
import { FLANNEL_IMAGE } from '../kubernetes/flannel.ts';
import { API_PORT, type Recipe, type Taint } from '../kubernetes/node.ts';
import type { Settings } from '../kubernetes/spec.ts';
import { seal } from './seal.ts';

export const NODE_SCRIPTS = [
  ...['main.sh', 'install.sh', 'join.sh', 'unseal.sh', 'staying.sh'],
  ...['arp.py', 'agent.py', 'kubelet.service'],
];

const SNAPSHOT_FILE = 'snapshot';

/** By path in the guest, or for scripts by name. */
type Files = Record<string, string>;

export interface NodeSeed {
  name: string;
  uuid: string;
  cluster: string;
  settings: Settings;
  taints: Taint[];
  /** The certificate of the cluster's authority. */
  authority: string;
  kubelet: { certificate: string; key: string };
  /** Only for a server: the cluster's keys, by their path below kubeadm's `pki`. */
  pki?: Files;
  /** A founder that restores the cluster has etcd's snapshot, in gzip. */
  start: { joinsWith: string } | { snapshot: Uint8Array | undefined };
  seedKey: string;
}

const SCRIPTS = '/usr/local/lib/slipway';
/** An encrypted file waits below this folder, at its own path. */
const SEALED = '/var/lib/slipway/sealed';
/** Twenty years. A node is replaced long before, and nothing has to be renewed meanwhile. */
const VALIDITY = '175200h';
/** The guest fills it in, since it may come from DHCP. */
const ADDRESS = 'NODE_ADDRESS';

export interface KubeadmPayload {
  data: Uint8Array;
  /** What is too large for a cloud-config lies beside it in the seed. */
  files?: Record<string, Uint8Array>;
}

/** Without `node`, the VM installs Kubernetes and powers off. */
export function kubeadmPayloadOf(recipe: Recipe, scripts: Files, node?: NodeSeed): KubeadmPayload {
  const snapshot = node && 'snapshot' in node.start ? node.start.snapshot : undefined;
  const files = node && snapshot && { [SNAPSHOT_FILE]: seal(snapshot, node.seedKey) };
  return { data: cloudConfig(recipe, scripts, node, !!snapshot), files };
}

function cloudConfig(recipe: Recipe, scripts: Files, node: NodeSeed | undefined, restores: boolean): Uint8Array {
  const { packages, programs = 'https://dl.k8s.io', images, ca } = recipe.mirror ?? {};
  const settings = {
    ...{ VERSION: recipe.version, FLANNEL_IMAGE, RESTORES: restores ? 'yes' : '' },
    ...{ PACKAGES_MIRROR: packages, PROGRAMS_MIRROR: programs, IMAGES_MIRROR: images },
    ...{ NAME: node?.name, ROLE: node?.pki ? 'server' : 'worker', API: node?.settings.network.api },
  };
  const assignments = Object.entries(settings).map(
    ([key, value = '']) => `${key}='${value.replaceAll("'", `'\\''`)}'\n`,
  );
  const written = (files: Files, permissions: string, folder = ''): object[] =>
    Object.entries(files).map(([path, content]) => ({ path: folder + path, permissions, content }));
  const action = !node ? 'bake' : 'snapshot' in node.start ? 'found' : 'join';
  const config = {
    ssh_authorized_keys: node?.settings.sshKeys.length ? node.settings.sshKeys : undefined,
    bootcmd: restores ? [['cloud-init-per', 'instance', 'slipway-snapshot', 'sh', '-ec', COPY_SNAPSHOT]] : undefined,
    write_files: [
      ...written(scripts, '0755', `${SCRIPTS}/`),
      ...written(ca ? { '/usr/local/share/ca-certificates/slipway-mirror.crt': ca } : {}, '0644'),
      ...written({ '/etc/slipway/settings': assignments.join(''), ...(node && filesOf(node, recipe)) }, '0600'),
      ...(node ? sealedFilesOf(node) : []),
    ],
    runcmd: [['systemd-run', '--no-block', '--unit=slipway', `${SCRIPTS}/main.sh`, action]],
  };
  return Buffer.from(`#cloud-config\n${toYaml(config)}`);
}

/** Early in the boot, since the seed is ejected once the guest is up. */
const COPY_SNAPSHOT = [
  `mkdir -p /run/slipway-seed ${SEALED}/var/lib/slipway`,
  'mount -o ro LABEL=cidata /run/slipway-seed',
  `cp /run/slipway-seed/${SNAPSHOT_FILE} ${SEALED}/var/lib/slipway/snapshot.db`,
  'umount /run/slipway-seed',
].join('; ');

const toYaml = (value: object): string =>
  stringify(value, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });

function filesOf(node: NodeSeed, { version }: Recipe): Files {
  const { pki, kubelet, authority, start } = node;
  const documents = 'joinsWith' in start ? [joinConfig(node)] : initConfig(node, version, !!start.snapshot);
  return {
    '/etc/slipway/kubeadm.yaml': documents.map(toYaml).join('---\n'),
    '/etc/slipway/ca.crt': authority,
    // The kubelet would sign its own, for one year.
    '/var/lib/kubelet/pki/kubelet.crt': kubelet.certificate,
    ...(pki && { '/etc/keepalived/keepalived.conf': keepalivedConfig(node) }),
  };
}

function sealedFilesOf(node: NodeSeed): object[] {
  const { pki = {}, kubelet, start, seedKey } = node;
  const secrets: Files = {
    '/var/lib/kubelet/pki/kubelet.key': kubelet.key,
    ...('joinsWith' in start && { '/etc/slipway/discovery.conf': discoveryOf(node, start.joinsWith) }),
    ...Object.fromEntries(Object.entries(pki).map(([path, pem]) => [`/etc/kubernetes/pki/${path}`, pem])),
  };
  return Object.entries(secrets).map(([path, text]) => ({
    ...{ path: SEALED + path, permissions: '0600', encoding: 'b64' },
    content: seal(gzipSync(text), seedKey).toString('base64'),
  }));
}

const apiVersion = 'kubeadm.k8s.io/v1beta4';
const localAPIEndpoint = { advertiseAddress: ADDRESS };

const registrationOf = ({ name, uuid, taints }: NodeSeed): object => ({
  ...{ name, taints },
  kubeletExtraArgs: [
    { name: 'provider-id', value: providerIdOf(uuid) },
    { name: 'node-ip', value: ADDRESS },
  ],
});

function initConfig(node: NodeSeed, kubernetesVersion: string, restores: boolean): object[] {
  const { api, pods, services } = node.settings.network;
  const ignorePreflightErrors = restores ? ['DirAvailable--var-lib-etcd'] : undefined;
  return [
    {
      ...{ apiVersion, kind: 'InitConfiguration', localAPIEndpoint },
      nodeRegistration: { ...registrationOf(node), ignorePreflightErrors },
      // kubeadm always makes one, and nobody needs it.
      bootstrapTokens: [{ ttl: '1s' }],
      // The snapshot has them, as their users have changed them.
      skipPhases: restores ? ['addon'] : undefined,
    },
    {
      ...{ apiVersion, kind: 'ClusterConfiguration', clusterName: node.cluster, kubernetesVersion },
      controlPlaneEndpoint: `${api}:${API_PORT}`,
      networking: { podSubnet: pods, serviceSubnet: services },
      ...{
        certificateValidityPeriod: VALIDITY,
        caCertificateValidityPeriod: VALIDITY,
        encryptionAlgorithm: 'ECDSA-P256',
      },
      controllerManager: { extraArgs: [{ name: 'cluster-signing-duration', value: VALIDITY }] },
    },
  ];
}

const joinConfig = (node: NodeSeed): object => ({
  ...{ apiVersion, kind: 'JoinConfiguration', nodeRegistration: registrationOf(node) },
  discovery: { file: { kubeConfigPath: '/etc/slipway/discovery.conf' } },
  controlPlane: node.pki && { localAPIEndpoint },
});

const discoveryOf = ({ cluster, settings, authority }: NodeSeed, token: string): string =>
  kubeconfigOf({ cluster, api: settings.network.api, authority }, 'join', { token });

export function kubeconfigOf(
  { cluster: name, api, authority }: { cluster: string; api: string; authority: string },
  userName: string,
  user: object,
): string {
  const cluster = { server: `https://${api}:${API_PORT}`, 'certificate-authority-data': btoa(authority) };
  return toYaml({
    ...{ apiVersion: 'v1', kind: 'Config', 'current-context': name },
    clusters: [{ name, cluster }],
    users: [{ name: userName, user }],
    contexts: [{ name, context: { cluster: name, user: userName } }],
  });
}

/** The password is no secret. It keeps apart two clusters on one network whose addresses end in the same number. */
function keepalivedConfig({ name, settings }: NodeSeed): string {
  const { api } = settings.network;
  const octets = api.split('.').map(Number);
  return `global_defs {
  script_user root
  enable_script_security
}
vrrp_script serving {
  script "/usr/bin/curl -sfk -m 3 -o /dev/null https://127.0.0.1:${API_PORT}/readyz"
  interval 2
  timeout 4
  fall 3
  init_fail
}
vrrp_script staying {
  script "${SCRIPTS}/staying.sh ${name}"
  interval 2
  timeout 4
  weight -50
}
vrrp_instance api {
  interface eth0
  virtual_router_id ${octets[3] || 255}
  authentication {
    auth_type PASS
    auth_pass ${Buffer.from(octets).toString('hex')}
  }
  virtual_ipaddress {
    ${api}
  }
  track_script {
    serving
    staying
  }
}
`;
}
