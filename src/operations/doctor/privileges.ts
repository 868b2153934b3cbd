import { ipConfigsOf } from '../../core/addresses/on-vm.ts';
import { storageOf } from '../../core/ids.ts';
import { needsUpload } from '../../core/image.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import { getOrAdd } from '../../core/maps.ts';
import { OWN_STORAGE } from '../../core/scheduler/inventory.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import { vlanPathsOf } from '../../proxmox/hosts/inventory.ts';
import { command, type Finding } from './finding.ts';
import { ADD_OWN_STORAGE } from './resources.ts';

// The least that a token needs. docs/proxmox.md sets up the same roles.

interface Role {
  name: string;
  privileges: string[];
}

const VM_CONFIG = ['CDROM', 'CPU', 'Disk', 'HWType', 'Memory', 'Network', 'Options'].map((part) => `VM.Config.${part}`);

export const ROLES = {
  vms: { name: 'SlipwayVms', privileges: ['VM.Allocate', 'VM.Audit', 'VM.PowerMgmt', ...VM_CONFIG] },
  clone: { name: 'SlipwayClone', privileges: ['VM.Clone', 'VM.Config.Cloudinit'] },
  migrate: { name: 'SlipwayMigrate', privileges: ['VM.Migrate'] },
  ha: { name: 'SlipwayHa', privileges: ['Sys.Console'] },
  replicas: { name: 'SlipwayReplicas', privileges: ['VM.Replicate'] },
  hosts: { name: 'SlipwayHosts', privileges: ['Sys.Audit', 'Sys.AccessNetwork'] },
  cluster: { name: 'SlipwayCluster', privileges: ['Sys.Audit'] },
  reboot: { name: 'SlipwayReboot', privileges: ['Sys.PowerMgmt'] },
  disks: { name: 'SlipwayDisks', privileges: ['Datastore.AllocateSpace', 'Datastore.Audit'] },
  files: { name: 'SlipwayFiles', privileges: ['Datastore.Allocate', 'Datastore.AllocateTemplate', 'Datastore.Audit'] },
  volumes: { name: 'SlipwayVolumes', privileges: ['Datastore.Audit'] },
  network: { name: 'SlipwayNetwork', privileges: ['SDN.Use'] },
  devices: { name: 'SlipwayDevices', privileges: ['Mapping.Use'] },
} satisfies Record<string, Role>;

/** Each of these two privileges is unknown to the other major version. */
const agentRole = (major: number): Role => ({
  name: 'SlipwayAgent',
  privileges: [major < 9 ? 'VM.Monitor' : 'VM.GuestAgent.Audit'],
});

export interface RequiredRole {
  role: Role;
  path: string;
  /** Default: all of the role's. */
  privileges?: string[];
  /** Having them at each path of one of these lists does as well. */
  orAt?: string[][];
  /** Set where machines can be built without it: what is then lost. */
  otherwise?: string;
  /** Set where it would also reach backups or disks, so that no cure grants it. */
  opensOthers?: boolean;
  /** False for a right that must not reach the paths below. */
  propagates?: boolean;
}

interface ManifestUse {
  major: number;
  /** Empty where the files have only a cluster; the usual machine is then assumed. */
  vms: VmSpec[];
  hosts: string[];
  /** `mixed` are those that take more than seeds and images. */
  storages: { disks: string[]; files: string[]; mixed: string[] };
  /** Where the right to each bridge of the manifests is kept. */
  bridgePaths: Map<string, string>;
  templateVmids: number[];
  /** A VM of Slipway's has a replication job. */
  hasReplicas: boolean;
}

export const READS_CLUSTER: RequiredRole = { role: ROLES.cluster, path: '/', propagates: false };

export const rebootOf = (hosts: string[]): RequiredRole => ({
  role: ROLES.reboot,
  path: '/nodes',
  orAt: [hosts.map((host) => `/nodes/${host}`)],
});

export function needsOf(usage: ManifestUse): RequiredRole[] {
  const { vms, hosts, storages } = usage;
  const downloads = vms.length === 0 || vms.some(isDownloadedByProxmox);
  const volumes = vms.flatMap(({ image }) => ('volume' in image ? [storageOf(image.volume)] : []));
  const mappings = vms.flatMap(({ hardware }) => hardware.pciDevices.map(({ mapping }) => mapping));
  return [
    ...vmNeeds(usage),
    {
      role: ROLES.hosts,
      path: '/nodes',
      privileges: downloads ? undefined : ['Sys.Audit'],
      orAt: [hosts.map((host) => `/nodes/${host}`)],
    },
    { ...READS_CLUSTER, otherwise: '`slipway maintain` cannot check the quorum and Ceph' },
    { ...rebootOf(hosts), otherwise: '`slipway maintain --reboot` can reboot no host' },
    ...storages.disks.map((name) => ({ role: ROLES.disks, path: `/storage/${name}` })),
    ...storages.files.map((name) => ({
      ...{ role: ROLES.files, path: `/storage/${name}` },
      opensOthers: name !== OWN_STORAGE && storages.mixed.includes(name),
    })),
    ...[...new Set(volumes)]
      .filter((name) => ![...storages.disks, ...storages.files].includes(name))
      .map((name) => ({ role: ROLES.volumes, path: `/storage/${name}` })),
    ...networkNeeds(usage),
    ...[...new Set(mappings)].map((name) => ({ role: ROLES.devices, path: `/mapping/pci/${name}` })),
  ];
}

function vmNeeds({ vms, major, templateVmids, hosts, hasReplicas }: ManifestUse): RequiredRole[] {
  const pools = [...new Set(vms.map(({ options }) => options.pool))];
  const orAt = pools.length > 0 && pools.every(Boolean) ? [pools.map((pool) => `/pool/${pool}`)] : [];
  const needs: RequiredRole[] = [{ role: ROLES.vms, path: '/vms', orAt }];
  if (vms.length === 0 || vms.some(usesDhcp)) {
    needs.push({ role: agentRole(major), path: '/vms', orAt, otherwise: 'addresses from DHCP stay unknown' });
  } else if (vms.some(({ kubeadm }) => kubeadm)) {
    needs.push({ role: agentRole(major), path: '/vms', orAt, otherwise: 'a node that fails cannot say why' });
  }
  if (hosts.length > 1)
    needs.push({ role: ROLES.migrate, path: '/vms', orAt, otherwise: '`slipway drain` can move no VM' });
  // Version 8 asks for the right to delete from every storage instead, which is too much.
  if (hasReplicas && major >= 9)
    needs.push({
      role: ROLES.replicas,
      path: '/vms',
      orAt,
      otherwise: 'a replicated VM is deleted only once its job is',
    });
  if (vms.some(({ options }) => options.ha)) needs.push({ role: ROLES.ha, path: '/', propagates: false });
  if (vms.some(({ image }) => 'cache' in image && image.cache)) {
    needs.push({ role: ROLES.clone, path: '/vms', privileges: ['VM.Clone'] });
  }
  if (vms.some(({ image }) => 'template' in image)) {
    const templates = templateVmids.length > 0 ? [templateVmids.map((vmid) => `/vms/${vmid}`)] : [];
    needs.push({ role: ROLES.clone, path: '/vms', privileges: ['VM.Clone'], orAt: templates });
  }
  return needs;
}

const isDownloadedByProxmox = ({ image }: VmSpec): boolean =>
  'name' in image || ('url' in image && !needsUpload(image));

function usesDhcp(vm: VmSpec): boolean {
  const configs = ipConfigsOf(vm).filter((_, nic) => !vm.addressSources?.some((source) => source.nic === nic));
  return configs.some(({ ip, ip6 }) => (!ip && !ip6) || [ip, ip6].some((value) => value && !value.includes('/')));
}

function networkNeeds({ vms, bridgePaths }: ManifestUse): RequiredRole[] {
  const nics = vms.flatMap(({ hardware }) => [hardware.networkDevice, ...hardware.extraNetworkDevices]);
  return [...bridgePaths].map(([bridge, path]) => {
    const onBridge = nics.filter((nic) => nic.bridge === bridge);
    const vlans = onBridge.flatMap(({ tag, trunks = [] }) => vlanPathsOf(path, [...(tag ? [tag] : []), ...trunks]));
    return { role: ROLES.network, path, orAt: [vlans] };
  });
}

type Holds = (path: string, privilege: string) => Promise<boolean>;

export async function checkPrivileges(api: ProxmoxApi, needs: RequiredRole[]): Promise<Finding[]> {
  const { principal } = api.transport;
  const holds = lookUp(api);
  const findings = await Promise.all(
    needs.map(async (need): Promise<Finding[]> => {
      const missing = await missingOf(need, holds);
      if (missing.length === 0) return [];
      const loss = need.otherwise ? `, so ${need.otherwise}` : '';
      const message = `${principal} lacks ${missing.join(', ')} on ${need.path}${loss}.`;
      const level = need.otherwise ? 'warning' : 'problem';
      if (!need.opensOthers) return [{ check: 'privileges', level, message, cure: grant(principal, need, needs) }];
      const instead = `That would let it delete others' volumes there, so give Slipway the storage ${OWN_STORAGE} instead, and name no other in the ProxmoxCluster's spec.storage.`;
      const own = { role: need.role, path: `/storage/${OWN_STORAGE}` };
      const cure = [ADD_OWN_STORAGE, ...grant(principal, own, [own])];
      return [{ check: 'privileges', level, message: `${message} ${instead}`, cure }];
    }),
  );
  const lacking = findings.flat();
  if (lacking.length > 0) return lacking;
  return [{ check: 'privileges', level: 'ok', message: `${principal} has all that these manifests need.` }];
}

function lookUp(api: ProxmoxApi): Holds {
  const known = new Map<string, Promise<string[]>>();
  const holds: Holds = async (path, privilege) => {
    if ((await getOrAdd(known, path, () => api.privileges(path))).includes(privilege)) return true;
    // The older way to allow downloads, which Proxmox still honours.
    return privilege === 'Sys.AccessNetwork' && (await holds('/', 'Sys.Audit')) && holds('/', 'Sys.Modify');
  };
  return holds;
}

async function missingOf(
  { role, path, privileges = role.privileges, orAt = [] }: RequiredRole,
  holds: Holds,
): Promise<string[]> {
  const missing: string[] = [];
  for (const privilege of privileges) {
    const ways = [[path], ...orAt].map((paths) => Promise.all(paths.map((each) => holds(each, privilege))));
    if (!(await Promise.all(ways)).some((held) => held.every(Boolean))) missing.push(privilege);
  }
  return missing;
}

/**
 * An entry on a path replaces what that path inherited, so every role that is required there is granted together. A
 * token has only what its user has too.
 */
export function grant(principal: string, lacking: RequiredRole, needs: RequiredRole[]): string[] {
  const together = needs.filter(
    (need) => need === lacking || (need.path === lacking.path && !need.otherwise && !need.opensOthers),
  );
  const roles = [...new Set(together.map(({ role }) => role))];
  const names = roles.map(({ name }) => name).join(',');
  const propagation = lacking.propagates === false ? ['--propagate', '0'] : [];
  return [
    ...roles.map(({ name, privileges }) => {
      const define = (verb: string): string => command('pveum', 'role', verb, name, '--privs', privileges.join(','));
      return `${define('add')} || ${define('modify')}`;
    }),
    command('pveum', 'acl', 'modify', lacking.path, '--roles', names, ...holdersOf(principal), ...propagation),
  ];
}

export function holdersOf(principal: string): string[] {
  const [user = '', token] = principal.split('!');
  return ['--users', user, ...(token ? ['--tokens', principal] : [])];
}
