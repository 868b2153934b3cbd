// A check of real Proxmox clusters against manifests. It only reads, and needs no Temporal.
import { randomUUID } from 'node:crypto';
import { readInventory } from '../../activities/proxmox/inventory.ts';
import { placeMachines, wantOf } from '../../activities/proxmox/place.ts';
import { ignoring } from '../../clients/proxmox/errors.ts';
import type { ProxmoxApi, ProxmoxClients } from '../../clients/proxmox/index.ts';
import type { Manifests } from '../../planners/from-files.ts';
import type { Entry } from '../../manifests/reader.ts';
import type { ClusterSpec, MachineSpec } from '../../model/machine-spec.ts';
import { ReasonError } from '../../model/reasons.ts';
import type { Guest, Host } from '../../model/scheduling.ts';
import { loadManifests, poolsIn, requireClusters, type ManifestOptions } from '../manifests.ts';
import { withProxmox } from '../proxmox.ts';
import type { Session } from '../session.ts';
import { checkEndpoints, checkHosts, checkQuorum, checkVersion } from './access.ts';
import type { Finding } from './finding.ts';
import { checkPrivileges } from './privileges.ts';
import { checkBridges, checkStorage, storagesFor, storageUsesOf, type StorageUse } from './resources.ts';
import { needsOf } from './roles.ts';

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
        return { namespace, name, findings: await examine(clients, cluster.spec, machinesOf(cluster, manifests)) };
      }),
    ),
  );
}

/** A pool is stood for by one more member. */
function machinesOf(cluster: Entry<ClusterSpec>, manifests: Manifests): Entry<MachineSpec>[] {
  const members = poolsIn(manifests).map(({ ref, spec, location }) => ({
    ref: { ...ref, name: `pool/${ref.name}` },
    spec: spec.template,
    location,
  }));
  return [...manifests.machines, ...members].filter(
    ({ ref, spec }) => ref.namespace === cluster.ref.namespace && spec.cluster.name === cluster.spec.name,
  );
}

async function examine(
  clients: ProxmoxClients,
  cluster: ClusterSpec,
  machines: Entry<MachineSpec>[],
): Promise<Finding[]> {
  const { findings, version } = await checkEndpoints(clients, cluster.connection);
  if (!version) return findings;
  findings.push(checkVersion(version));
  try {
    const api = await clients.connect(cluster.connection);
    const { hosts, guests } = await readInventory(api, { pci: false });
    findings.push(await checkQuorum(api), ...checkHosts(hosts));

    const specs = machines.map(({ spec }) => spec);
    const uses = storageUsesOf(cluster, specs);
    findings.push(...(await checkToken(api, version, { hosts, guests, specs, uses })));
    const usable = hosts.filter(({ unavailable }) => !unavailable);
    if (usable.length === 0) return findings;
    findings.push(...uses.map((use) => checkStorage(usable, use)), ...checkBridges(usable, specs));

    // Capacity would only repeat the causes above, once for each machine.
    const sound = findings.every(({ check, level }) => level !== 'problem' || check === 'connection');
    if (!sound) findings.push({ check: 'capacity', level: 'skipped', message: 'Cure the problems above first.' });
    else if (machines.length > 0) findings.push(...(await checkCapacity(clients, machines)));
  } catch (error) {
    if (!(error instanceof ReasonError)) throw error;
    findings.push({ check: 'connection', level: 'problem', message: error.message });
  }
  return findings;
}

interface Survey {
  hosts: Host[];
  guests: Guest[];
  specs: MachineSpec[];
  uses: StorageUse[];
}

async function checkToken(
  api: ProxmoxApi,
  version: string,
  { hosts, guests, specs, uses }: Survey,
): Promise<Finding[]> {
  const usable = hosts.filter(({ unavailable }) => !unavailable);
  const storages = (disks: boolean): string[] => [
    ...new Set(
      uses.filter(({ content }) => (content === 'images') === disks).flatMap((use) => storagesFor(usable, use)),
    ),
  ];
  const templates = specs.flatMap(({ vm: { image } }) => ('template' in image ? [image.template] : []));
  const isTemplate = ({ vmid, name = '', template }: Guest): boolean =>
    template && (templates.includes(vmid) || templates.includes(name));
  const vnets = await Promise.all(usable.map(({ name }) => api.vnets(name).catch(ignoring('PermissionDenied'))));
  const needs = needsOf({
    major: Number.parseInt(version),
    vms: specs.map(({ vm }) => vm),
    hosts: hosts.map(({ name }) => name),
    storages: { disks: storages(true), files: storages(false) },
    vnets: vnets.flatMap((names) => names ?? []),
    templateVmids: guests.filter(isTemplate).map(({ vmid }) => vmid),
  });
  return checkPrivileges(api, needs);
}

async function checkCapacity(clients: ProxmoxClients, machines: Entry<MachineSpec>[]): Promise<Finding[]> {
  const wants = machines.map(({ ref, spec }) => wantOf(ref, spec, randomUUID()));
  const answers = await placeMachines(clients, {}, wants, []);
  const findings = answers.flatMap((answer, index): Finding[] => {
    const name = machines[index]?.ref.name;
    if (answer.kind === 'refused')
      return [{ check: 'capacity', level: 'problem', message: `${name}: ${answer.message}` }];
    const warnings = answer.kind === 'granted' ? answer.warnings : [];
    return warnings.map((warning) => ({ check: 'capacity', level: 'warning', message: `${name}: ${warning}` }));
  });
  const message = 'Each machine has a VM already, or room for one.';
  return findings.length > 0 ? findings : [{ check: 'capacity', level: 'ok', message }];
}
