import { canonicalJson } from '../../core/digest.ts';
import { storageOf, workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import type { UrlImage } from '../../core/image.ts';
import type { SeedUse } from '../../core/machine/claim.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import { getOrAdd, groupBy } from '../../core/maps.ts';
import { internalError, ReasonError } from '../../core/reasons.ts';
import { demandOf } from '../../core/scheduler/demand.ts';
import type { Inventory } from '../../core/scheduler/inventory.ts';
import { place } from '../../core/scheduler/place.ts';
import type {
  Decision,
  Placement,
  Quarantine,
  Reservation,
  SchedulingRequest,
} from '../../core/scheduler/placement.ts';
import type { PlacementRequest, PlacementResponse } from '../../core/scheduler/protocol.ts';
import type { SchedulerSettings } from '../../core/scheduler/rules.ts';
import { demandAt } from '../../core/scheduler/target-storages.ts';
import type { ProxmoxApi, ProxmoxClients } from '../client/index.ts';
import type { Volume } from '../client/replies.ts';
import { findCloneSources } from '../images/clone-sources.ts';
import { findHostsWithVolume, imageAmong } from '../images/stage.ts';
import { groupTag, machineTag, seedFileName } from '../marks.ts';
import { ExistingVms, requireAudit } from '../vm/find.ts';
import { requireCluster } from '../vm/locate.ts';
import { noteOnReturn, volumesWantedBy, withVolumes } from '../volumes/reach.ts';
import { readInventory } from './inventory.ts';
import { boundedStorages, readPromisedDisks } from './promised-disks.ts';

const BUILDS_PER_STORAGE = 4;

/** What a machine needs to ask for a place, and to record its seed before that is written. */
export interface Preparation {
  site: string;
  request: PlacementRequest;
  seedFile: string;
  seedCheck?: string;
  seedUse?: SeedUse;
}

/** What the cluster itself cannot tell the scheduler. */
export interface Bookings {
  reservations?: Reservation[];
  quarantined?: Quarantine[];
  cordonsOf?: (site: string) => Promise<string[]>;
}

export async function prepare(api: ProxmoxApi, ref: ObjectRef, spec: MachineSpec, uuid: string): Promise<Preparation> {
  const request = placementRequestOf(ref, spec, uuid);
  return { site: await siteOf(api), request, seedFile: seedFileName(request.identity.tag, uuid) };
}

export function placementRequestOf(
  ref: ObjectRef,
  { cluster, vm, scheduling }: MachineSpec,
  uuid: string,
): PlacementRequest {
  const volume = 'volume' in vm.image ? vm.image.volume : undefined;
  return {
    machine: workflowIdOf('machine', ref),
    connection: cluster.connection,
    identity: { uuid, name: ref.name, tag: machineTag(cluster.name, ref) },
    pool: vm.options.pool,
    template: 'template' in vm.image ? vm.image.template : undefined,
    volume,
    volumes: volumesWantedBy(vm, { tag: machineTag(cluster.name, ref), machine: ref.name }),
    demand: demandOf(vm),
    rules: scheduling,
    groupTag: scheduling.spread && groupTag(scheduling.spread.group),
    fileStorage: volume ? { ...cluster.storage, import: storageOf(volume) } : cluster.storage,
    avoidVmids: [],
  };
}

/** Names the physical cluster, the same through every endpoint and token, so that they all share one ledger. */
export const siteOf = async (api: ProxmoxApi): Promise<string> =>
  `pve-${(await api.clusterId()).replaceAll(':', '').slice(0, 8).toLowerCase()}`;

/** Answers each request, in order, from one inventory per connection. Reads only. */
export async function placeMachines(
  clients: ProxmoxClients,
  defaults: SchedulerSettings,
  requests: PlacementRequest[],
  { reservations = [], ...bookings }: Bookings = {},
): Promise<PlacementResponse[]> {
  const asking = new Set(requests.map(({ machine }) => machine));
  const earlier = reservations.filter(({ machine }) => asking.has(machine));
  const others = reservations.filter(({ machine }) => !asking.has(machine));
  const responses = new Map<PlacementRequest, PlacementResponse>();
  for (const group of groupBy(requests, ({ connection }) => canonicalJson(connection)).values()) {
    const placed = await placeGroup(clients, defaults, group, { earlier, others, ...bookings }).catch(
      (error: unknown) => group.map((request): [PlacementRequest, PlacementResponse] => [request, refusal(error)]),
    );
    for (const [request, response] of placed) {
      responses.set(request, response);
      if (response.kind === 'granted') others.push(response.reservation);
    }
  }
  return requests.map((request) => responses.get(request) as PlacementResponse);
}

async function placeGroup(
  clients: ProxmoxClients,
  defaults: SchedulerSettings,
  requests: PlacementRequest[],
  reservations: { earlier: Reservation[]; others: Reservation[] } & Bookings,
): Promise<[PlacementRequest, PlacementResponse][]> {
  const api = await clients.connect((requests[0] as PlacementRequest).connection);
  const [inventory, cordons] = await Promise.all([
    readInventory(api, { pci: requests.some(({ demand }) => demand.pciMappings.length > 0) }),
    siteOf(api).then(reservations.cordonsOf ?? ((): string[] => [])),
  ]);
  for (const host of inventory.hosts) if (cordons.includes(host.name)) host.cordoned = true;
  const screen = screener(api, inventory, new ExistingVms(api, inventory.guests, reservations));
  const [screened] = await Promise.all([
    Promise.all(requests.map((request) => screen(request).catch(refusal))),
    readPromisedDisks(api, inventory, boundedStorages(requests, defaults)),
  ]);
  const schedulable = screened.filter((result) => 'demand' in result);
  const schedule = (some: SchedulingRequest[]): Decision[] =>
    place({ ...inventory, quarantined: reservations.quarantined }, reservations.others, some, defaults);
  const { decisions, faults } = isolatingFaults(schedule, schedulable);
  const clusterId = await api.clusterId();
  const byMachine = new Map(decisions.map((decision) => [decision.machine, decision]));

  const stagedAt = imageFinder(api);

  return Promise.all(
    requests.map(async (request, index): Promise<[PlacementRequest, PlacementResponse]> => {
      const decision = byMachine.get(request.machine);
      if (!decision) return [request, faults.get(request.machine) ?? (screened[index] as PlacementResponse)];
      const { machine, verdicts } = decision;
      if ('refusal' in decision) return [request, { kind: 'refused', ...decision.refusal, verdicts, suspects: [] }];
      const { demand, groupTag, existing, reaches = [] } = screened[index] as SchedulingRequest;
      const { placement } = decision;
      const warnings = [...decision.warnings, ...reaches.map(noteOnReturn)];
      const grows = existing?.to === 'grow' || undefined;
      const reservation = { machine, placement, demand: demandAt(demand, placement), groupTag, grows };
      const buildsPerStorage =
        request.rules.settings?.buildsPerStorage ?? defaults.buildsPerStorage ?? BUILDS_PER_STORAGE;
      const staged = request.image && (await stagedAt(request.image, placement));
      return [request, { kind: 'granted', clusterId, reservation, buildsPerStorage, verdicts, warnings, staged }];
    }),
  );
}

/** Lists each storage once. One that cannot be listed is left to `stageImage`, which says why. */
function imageFinder(api: ProxmoxApi): (image: UrlImage, placement: Placement) => Promise<string | undefined> {
  const lists = new Map<string, Promise<Volume[]>>();
  return async (image, { host, importStorage }) => {
    if (!importStorage) return undefined;
    const list = (): Promise<Volume[]> => api.volumes(host, importStorage.name, { content: 'import' }).catch(() => []);
    return imageAmong(await getOrAdd(lists, `${host}/${importStorage.name}`, list), image);
  };
}

/** A request that the scheduler trips over is refused alone, and the rest of its batch is placed. */
function isolatingFaults(
  schedule: (requests: SchedulingRequest[]) => Decision[],
  requests: SchedulingRequest[],
): { decisions: Decision[]; faults: Map<string, PlacementResponse> } {
  const faults = new Map<string, PlacementResponse>();
  try {
    return { decisions: schedule(requests), faults };
  } catch {
    for (const request of requests) {
      try {
        schedule([request]);
      } catch (error) {
        faults.set(request.machine, refusal(error));
      }
    }
    return { decisions: schedule(requests.filter(({ machine }) => !faults.has(machine))), faults };
  }
}

/** Lets a request through to the scheduler only once it is certain that the machine has no VM. */
function screener(
  api: ProxmoxApi,
  inventory: Inventory,
  existing: ExistingVms,
): (request: PlacementRequest) => Promise<PlacementResponse | SchedulingRequest> {
  const online = new Set(inventory.hosts.filter(({ unavailable }) => !unavailable).map(({ name }) => name));
  const checkAudit = once((pool: string | undefined) => requireAudit(api, pool));
  const sourcesOf = once((template: number | string) => findCloneSources(api, inventory, template));
  const hostsWith = once((volume: string) => findHostsWithVolume(api, inventory, volume));

  return async (request) => {
    await requireCluster(api, request);
    if (request.existing) return request;
    await checkAudit(request.pool);
    // Asked first: a build that ends in between is then found by its tag.
    const building = await existing.underConstruction();
    const vms = await existing.find(request, online);
    if (vms.length > 0) return { kind: 'found', vms };
    // Builds that began after the first look cannot be this machine's, and must not starve it.
    const suspects = building.filter((vmid) => request.suspects?.includes(vmid) ?? true);
    if (suspects.length > 0) {
      const message = `This token is building VM ${suspects.join(', ')}, which may turn out to be this machine's.`;
      return { kind: 'refused', reason: 'WaitingForOtherCreate', message, suspects };
    }
    const { template, volume } = request;
    const tied = await withVolumes(api, inventory, request);
    if (volume) return { ...tied, hostsWithImage: { volume, hosts: await hostsWith(volume) } };
    return { ...tied, clone: template === undefined ? undefined : { template, sources: await sourcesOf(template) } };
  };
}

function once<Key, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, Value>();
  return (key) => getOrAdd(known, key, () => compute(key));
}

function refusal(error: unknown): PlacementResponse {
  const { reason, message } = error instanceof ReasonError ? error : internalError(error);
  return { kind: 'refused', reason, message };
}
