// A check of real Proxmox clusters against manifests. It only reads, and needs no Temporal.
import type { ClusterSpec, MachineSpec } from '../../core/machine/spec.ts';
import { explained } from '../../core/reasons.ts';
import type { Host } from '../../core/scheduler/inventory.ts';
import type { Manifests } from '../../integrations/manifests.ts';
import type { Entry } from '../../manifests/index.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../proxmox/client/index.ts';
import { bridgePathOf, readInventory } from '../../proxmox/hosts/inventory.ts';
import { loadManifests, poolsIn, requireClusters, type ManifestOptions } from '../manifests.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { checkCapacity, type Subject } from './capacity.ts';
import {
  checkEndpoints,
  checkHosts,
  checkQuorum,
  checkVersion,
  checkKvm,
  checkPools,
  checkTags,
} from './datacenter.ts';
import type { Finding } from './finding.ts';
import { checkPrivileges, needsOf, type RequiredRole } from './privileges.ts';
import { checkReach } from './reach.ts';
import {
  bridgesOf,
  checkBridges,
  checkStorage,
  checkTemplates,
  readTemplates,
  storagesFor,
  storageToPassThrough,
  storageUsesOf,
  takesOnlyOurFiles,
  type StorageUse,
  type UsedTemplate,
} from './resources.ts';
import { checkVolumes } from './volumes.ts';

export interface Diagnosis {
  namespace: string;
  name: string;
  findings: Finding[];
}

export async function doctor(session: Session, options: ManifestOptions): Promise<Diagnosis[]> {
  const manifests = await loadManifests(session, options, 'inspect');
  const clusters = requireClusters(manifests);
  return withProxmox(session, manifests.secrets, (clients) =>
    Promise.all(
      clusters.map(async (cluster) => {
        const { namespace, name } = cluster.ref;
        return { namespace, name, findings: await examine(clients, cluster.spec, subjectsOf(cluster, manifests)) };
      }),
    ),
  );
}

function subjectsOf(cluster: Entry<ClusterSpec>, manifests: Manifests): Subject[] {
  const pools = poolsIn(manifests).map(({ ref, spec }) => ({ ref, spec: spec.template, pool: spec }));
  return [...manifests.machines, ...pools].filter(
    ({ ref, spec }) => ref.namespace === cluster.ref.namespace && spec.cluster.name === cluster.spec.name,
  );
}

async function examine(clients: ProxmoxClients, cluster: ClusterSpec, subjects: Subject[]): Promise<Finding[]> {
  const { findings, version } = await checkEndpoints(clients, cluster.connection);
  if (!version) return findings;
  findings.push(checkVersion(version));
  try {
    const api = await clients.connect(cluster.connection);
    const inventory = await readInventory(api, { allStorages: true });
    findings.push(await checkQuorum(api), ...checkHosts(inventory.hosts));

    const specs = subjects.map(({ spec }) => spec);
    const uses = storageUsesOf(cluster, specs);
    const templates = await readTemplates(api, inventory, specs);
    const bridgePaths = await bridgePathsOf(api, specs);
    const jobs = await api.replicationJobs();
    const hasReplicas = inventory.guests.some(
      ({ vmid, managed }) => managed && jobs.some(({ guest }) => guest === vmid),
    );
    const needs = tokenNeeds(version, { ...inventory, specs, uses, templates, bridgePaths, hasReplicas });
    const lacks = await checkPrivileges(api, needs);
    const usable = inventory.hosts.filter(({ unavailable }) => !unavailable);
    findings.push(...lacks, ...(await checkReach(api, { hosts: usable, specs, needs })));
    if (usable.length === 0) return findings;
    // Proxmox hides a bridge that the token may not use, and that has been said.
    const isUsable = (path: string): boolean => !lacks.some(({ message }) => message.endsWith(` ${path}.`));
    const bridges = [...bridgePaths].flatMap(([bridge, path]) => (isUsable(path) ? [bridge] : []));
    findings.push(
      ...uses.map((use) => checkStorage(usable, use)),
      ...checkBridges(usable, bridges),
      ...(await checkPools(api, specs)),
      await checkTags(api, version, { guests: inventory.guests, specs }),
      ...(await checkKvm(api, usable, specs)),
      ...(await checkTemplates(api, templates)),
      ...(await checkVolumes(api)),
    );

    // Capacity would only repeat the causes above, once for each machine.
    const sound = findings.every(({ check, level }) => level !== 'problem' || check === 'connection');
    const message = 'Room and images are not checked until the problems above are cured.';
    if (!sound) findings.push({ check: 'capacity', level: 'skipped', message });
    else if (subjects.length > 0) findings.push(...(await checkCapacity(clients, api, inventory, subjects)));
  } catch (error) {
    findings.push({ check: 'connection', level: 'problem', message: explained(error).message });
  }
  return findings;
}

async function bridgePathsOf(api: ProxmoxApi, specs: MachineSpec[]): Promise<Map<string, string>> {
  const entries = bridgesOf(specs).map(async (bridge) => [bridge, await bridgePathOf(api, bridge)] as const);
  return new Map(await Promise.all(entries));
}

interface TokenUse {
  hosts: Host[];
  specs: MachineSpec[];
  uses: StorageUse[];
  templates: UsedTemplate[];
  bridgePaths: Map<string, string>;
  hasReplicas: boolean;
}

function tokenNeeds(version: string, survey: TokenUse): RequiredRole[] {
  const { hosts, specs, uses, templates, bridgePaths, hasReplicas } = survey;
  const usable = hosts.filter(({ unavailable }) => !unavailable);
  const storages = (disks: boolean): string[] =>
    uses.filter(({ content }) => (content === 'images') === disks).flatMap((use) => storagesFor(usable, use));
  return needsOf({
    major: Number.parseInt(version),
    vms: specs.map(({ vm }) => vm),
    hosts: hosts.map(({ name }) => name),
    storages: {
      disks: [
        ...new Set([...storages(true), ...templates.flatMap((template) => storageToPassThrough(template, usable))]),
      ],
      files: [...new Set(storages(false))],
      mixed: usable.flatMap((host) => host.storages.filter((one) => !takesOnlyOurFiles(one)).map(({ name }) => name)),
    },
    bridgePaths,
    hasReplicas,
    templateVmids: templates.map(({ vmid }) => vmid),
  });
}
