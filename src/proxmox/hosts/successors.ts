// Where successors would go, once the VMs that they follow are gone. It only reads.
import { randomUUID } from 'node:crypto';
import type { ObjectRef } from '../../core/ids.ts';
import { resolve } from '../../core/image.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import type { Succession } from '../../core/machine/successors.ts';
import type { PoolSpec } from '../../core/pool/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import { storageIdOf, type Demand, type Placement, type Reservation } from '../../core/scheduler/placement.ts';
import type { Granted, PlacementRequest, PlacementResponse } from '../../core/scheduler/protocol.ts';
import type { SchedulerSettings } from '../../core/scheduler/rules.ts';
import type { ProxmoxApi, ProxmoxClients } from '../client/index.ts';
import { isOwnedBy, observedVmOf } from '../vm/read-config.ts';
import { ownerOf } from '../volumes/change.ts';
import { isVolumeTag } from '../volumes/marks.ts';
import { volumesWantedBy } from '../volumes/reach.ts';
import { placeMachines, placementRequestOf, siteOf, type Bookings } from './place.ts';

const NOTHING: Demand = { cpus: 0, memoryBytes: 0, diskBytes: 0, otherDisks: [], bridges: [], pciMappings: [] };

/** Throws the scheduler's refusal unless all of them fit together. */
export async function placeSuccessors(
  clients: ProxmoxClients,
  defaults: SchedulerSettings,
  succession: Succession,
  cordonsOf: Bookings['cordonsOf'],
): Promise<Granted[]> {
  const { ref, names = [ref.name] } = succession;
  const requests = succession.successors
    .flatMap(({ spec, count }) => Array.from({ length: count }, () => spec))
    .map((spec, index) => {
      const heir = { ref: { ...ref, name: names[index] ?? ref.name }, spec };
      return { ...requestFor(spec, succession), volumes: volumesWantedBy(spec.vm, ownerOf(heir)) };
    });
  const placeWith = (freed: Reservation[]): Promise<PlacementResponse[]> =>
    placeMachines(clients, defaults, requests, { reservations: freed, cordonsOf });
  // A reservation takes the place of its VM in the inventory, so an empty one frees that VM's room.
  const freed = succession.going.map((vm): Reservation => {
    const placement = { ...vm, storage: '', shared: false, storageType: '', isoStorage: '' };
    return { machine: '', placement, demand: NOTHING, grows: true, goes: true };
  });

  let responses = await placeWith(freed);
  const [first] = requests;
  if (first && responses.some(lacksDiskSpace))
    responses = await placeWith(await withFreedDisks(await clients.connect(first.connection), freed));
  const refusal = responses.find((response) => response.kind === 'refused');
  if (!refusal) return responses.filter((response) => response.kind === 'granted');
  throw new ReasonError(
    refusal.reason,
    refusal.message.replace(' It is placed as soon as one does:', ' To make one fit,'),
  );
}

/** A pool's first few members show which storages it uses. */
const MEMBERS_PLACED = 32;

/** Where new members of these pools would go, by pool, one for each storage. Those that find no place are left out. */
export async function placeMembers(
  clients: ProxmoxClients,
  defaults: SchedulerSettings,
  { ref, pools }: { ref: ObjectRef; pools: PoolSpec[] },
  cordonsOf: Bookings['cordonsOf'],
): Promise<{ site: string; places: Placement[][] }> {
  const wanted = pools.map(({ template, replicas, autoscaling, zones }) =>
    Array.from({ length: Math.min(autoscaling?.max ?? replicas, MEMBERS_PLACED) }, (_, index) => {
      const hosts = zones[index % zones.length]?.hosts ?? template.scheduling.hosts;
      return requestFor(
        { ...template, scheduling: { ...template.scheduling, hosts } },
        { ref, successors: [], going: [] },
      );
    }),
  );
  const responses = await placeMachines(clients, defaults, wanted.flat(), { cordonsOf });
  const places = wanted.map(({ length }) => {
    const granted = responses
      .splice(0, length)
      .flatMap((one) => (one.kind === 'granted' ? one.reservation.placement : []));
    return [...new Map(granted.map((placement) => [storageIdOf(placement), placement])).values()];
  });
  return { site: await siteOf(await clients.connect((pools[0] as PoolSpec).template.cluster.connection)), places };
}

/** One of each storage that would hold an image, and does not yet. */
export function unstagedAmong(granted: Granted[]): Reservation['placement'][] {
  const places = granted.flatMap(({ staged, reservation: { placement } }) => {
    const { host, importStorage } = placement;
    if (staged || !importStorage) return [];
    return [[storageIdOf({ host, storage: importStorage.name, shared: importStorage.shared }), placement] as const];
  });
  return [...new Map(places).values()];
}

function requestFor(spec: MachineSpec, { ref, going, image: remembered }: Succession): PlacementRequest {
  // Under another name, or it would find the VM that is there.
  const uuid = randomUUID();
  const request = placementRequestOf({ ...ref, name: `${ref.name}/${uuid}` }, spec, uuid);
  const { vmID, vmidRange: { from = 0, to = Infinity } = {} } = request.rules;
  const inheritsVmid = going.some(({ vmid }) => (vmID === undefined ? vmid >= from && vmid <= to : vmid === vmID));
  const rules = {
    ...request.rules,
    ...(inheritsVmid && { vmID: undefined, vmidRange: undefined, vmidRegex: undefined }),
  };
  const image = resolve(spec, remembered);
  return { ...request, rules, suspects: [], image: image && 'url' in image ? image : undefined };
}

const lacksDiskSpace = (response: PlacementResponse): boolean =>
  response.kind === 'refused' && !!response.verdicts?.some(({ reason }) => reason === 'InsufficientStorage');

/** Gives each reservation the space that its VM's disks will free, as a negative demand. */
async function withFreedDisks(api: ProxmoxApi, freed: Reservation[]): Promise<Reservation[]> {
  const online = await api.onlineHosts();
  const kept = await volumesOn(
    api,
    freed.map(({ placement }) => placement),
  );
  const result = freed.map((one) => ({ ...one, demand: { ...NOTHING, otherDisks: [] as Demand['otherDisks'] } }));
  for (const host of online.filter((name) => freed.some(({ placement }) => placement.host === name))) {
    for (const { storage, total, avail } of (await api.storages(host, ['images'])).filter(({ active }) => active)) {
      const volumes = await api.volumes(host, storage, {});
      for (const { placement, demand } of result.filter((one) => one.placement.host === host)) {
        const own = volumes.filter(
          ({ volid }) => isOwnedBy(placement.vmid, volid) && !kept.includes(`${host} ${volid}`),
        );
        const others = volumes.filter((volume) => !own.includes(volume));
        // Thin storage does not say what a disk holds. It holds at least what all the others cannot.
        const atLeast = Math.min(sum(own, 'size'), total - avail - sum(others, 'size'));
        const bytes = own.every(({ used }) => used !== undefined) ? sum(own, 'used') : Math.max(0, atLeast);
        demand.otherDisks.push({ storage, bytes: -bytes });
      }
    }
  }
  return result;
}

/** They stay when their VMs go. Each is its host and its volume id. */
async function volumesOn(api: ProxmoxApi, going: Placement[]): Promise<string[]> {
  const tagged = (await api.guests()).filter(({ tags }) => tags.some(isVolumeTag));
  const vms = going.filter(({ vmid }) => tagged.some((guest) => guest.vmid === vmid));
  const observed = await Promise.all(vms.map(async (vm) => observedVmOf(vm, await api.config(vm), false)));
  return observed.flatMap(({ volumes = [] }) => volumes.map(({ host, volid }) => `${host} ${volid}`));
}

const sum = (volumes: { size: number; used?: number }[], field: 'size' | 'used'): number =>
  volumes.reduce((bytes, volume) => bytes + (volume[field] ?? 0), 0);
