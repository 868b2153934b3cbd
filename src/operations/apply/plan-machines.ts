// What applying machines would do. It only reads, and needs no Temporal service.
import { randomUUID } from 'node:crypto';
import { allocate } from '../../core/addresses/allocate.ts';
import { workflowIdOf, type ObjectRef } from '../../core/ids.ts';
import { resolve, type ImagePlace } from '../../core/image.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import type { Succession } from '../../core/machine/successors.ts';
import { lossesIn, type Change } from '../../core/pool/preview.ts';
import { explained, ReasonError, type Explained } from '../../core/reasons.ts';
import type { PlacementResponse } from '../../core/scheduler/protocol.ts';
import type { ProxmoxClients } from '../../proxmox/client/index.ts';
import { findHeldAddresses, type AddressRecords, type HeldAddresses } from '../../proxmox/hosts/held-addresses.ts';
import { placeMachines, placementRequestOf, type Bookings } from '../../proxmox/hosts/place.ts';
import { placeSuccessors, unstagedAmong } from '../../proxmox/hosts/successors.ts';
import { imageChecker } from '../../proxmox/images/check-image.ts';
import { requireFreeAddresses } from '../../proxmox/vm/addresses.ts';
import type { KindPlan } from '../kinds/kind.ts';

export interface MachinePlan {
  ref: ObjectRef;
  /** A place, the VMs that carry this machine's tag already, or why it would wait or fail. */
  response: PlacementResponse;
  /** Given for the first machine that needs this download. */
  download?: ImagePlace & { url: string };
}

/** Places the machines together, as the `placement` workflow would if nothing else were being built. */
export async function planMachines(
  clients: ProxmoxClients,
  machines: { ref: ObjectRef; spec: MachineSpec }[],
  options: { adopt: boolean; records?: AddressRecords } & Pick<Bookings, 'cordonsOf'>,
): Promise<MachinePlan[]> {
  const { adopt, cordonsOf, records = { machines: [], kept: [] } } = options;
  const check = imageChecker();
  const told = new Set<string>();
  const isNews = (...key: unknown[]): boolean => told.size < told.add(JSON.stringify(key)).size;

  async function withImage(ref: ObjectRef, spec: MachineSpec, response: PlacementResponse): Promise<MachinePlan> {
    if (response.kind !== 'granted') return { ref, response };
    const [{ connection }, image, { placement }] = [spec.cluster, resolve(spec), response.reservation];
    const outcome = await check(await clients.connect(connection), image, placement);
    if (outcome.state === 'unusable')
      return { ref, response: { kind: 'refused', reason: outcome.reason, message: outcome.message } };
    if (outcome.state === 'available' && outcome.staged) return { ref, response };

    const doubts = outcome.state === 'unchecked' && isNews(image, outcome.message) ? [outcome.message] : [];
    const plan = { ref, response: { ...response, warnings: [...response.warnings, ...doubts] } };
    const { host, importStorage } = placement;
    // A node is a clone of a template.
    if (!image || !('url' in image) || !importStorage || spec.vm.kubeadm) return plan;
    const isFirst = isNews(image.url, connection, importStorage.name, importStorage.shared || host);
    return isFirst ? { ...plan, download: { host, storage: importStorage.name, url: image.url } } : plan;
  }

  const held = new Map<string, HeldAddresses>();
  /** Takes the machine's addresses, so the next finds fewer. */
  async function lackOfAddress(
    ref: ObjectRef,
    { vm, cluster, ipPools = [] }: MachineSpec,
  ): Promise<PlacementResponse | undefined> {
    if (!vm.addressSources) return undefined;
    const key = JSON.stringify([cluster.connection, ref.namespace]);
    const site =
      held.get(key) ?? (await findHeldAddresses(await clients.connect(cluster.connection), ref.namespace, records));
    held.set(key, site);
    const outcome = allocate(
      { sources: vm.addressSources, pools: ipPools, controlPlaneHost: cluster.controlPlaneHost },
      { machine: workflowIdOf('machine', ref) },
      site.holders,
    );
    return 'refusal' in outcome ? { kind: 'refused', ...outcome.refusal } : undefined;
  }

  const requests = machines.map(({ ref, spec }) => ({ ...placementRequestOf(ref, spec, randomUUID()), adopt }));
  const responses = await placeMachines(clients, {}, requests, { cordonsOf });
  // All at once, so that they share one list of guests.
  const inUse = await Promise.all(
    machines.map(async ({ ref, spec }, index) =>
      responses[index]?.kind === 'granted'
        ? requireFreeAddresses(await clients.connect(spec.cluster.connection), ref, spec).catch(explained)
        : undefined,
    ),
  );
  for (const [index, { ref, spec }] of machines.entries()) {
    if (inUse[index]) responses[index] = { kind: 'refused', ...inUse[index] };
    const lack = responses[index]?.kind === 'granted' && (await lackOfAddress(ref, spec));
    if (lack) responses[index] = lack;
  }
  const plans: MachinePlan[] = [];
  for (const [index, { ref, spec }] of machines.entries())
    plans.push(await withImage(ref, spec, responses[index] as PlacementResponse));
  return plans;
}

// What would keep a pool's members from going: protection, or a successor that cannot be built. It only reads.

interface Forecast {
  obstacle?: Explained;
  warnings?: string[];
}

const PROTECTED: Explained = {
  reason: 'Protected',
  message: 'It is protected, by options.protection, so nothing is applied without --unprotect.',
};

export async function planRemovals(
  clients: ProxmoxClients,
  objects: KindPlan[],
  { unprotect, cordonsOf }: { unprotect?: boolean } & Pick<Bookings, 'cordonsOf'>,
): Promise<Map<ObjectRef, Forecast>> {
  const forecasts = new Map<ObjectRef, Forecast>();
  for (const { ref, succession } of objects.flatMap(({ machines }) => machines))
    if (succession) forecasts.set(ref, await trySuccessors(clients, succession, cordonsOf));
  for (const { ref, loss } of unprotect ? [] : objects.flatMap(({ machines }) => lossesIn(machines)))
    if (loss?.isProtected) forecasts.set(ref, { obstacle: PROTECTED });
  return forecasts;
}

/** A pool stops at a member that may not go or cannot be built, so its later rounds are left out. */
export function untilBlocked(changes: Change[], forecasts: Map<ObjectRef, Forecast>): Change[] {
  const blocked = new Set<string | undefined>();
  return changes.filter(({ ref, pool, spec }) => {
    if (forecasts.get(ref)?.obstacle) blocked.add(pool);
    else if (pool && blocked.has(pool) && !spec) return false;
    return true;
  });
}

/** As the pool would, except that the image is only asked for, and not downloaded. */
async function trySuccessors(
  clients: ProxmoxClients,
  succession: Succession,
  cordonsOf: Bookings['cordonsOf'],
): Promise<Forecast> {
  const { spec } = succession.successors[0] ?? {};
  if (!spec) return {};
  const check = imageChecker();
  const warnings = new Set<string>();
  try {
    for (const placement of unstagedAmong(await placeSuccessors(clients, {}, succession, cordonsOf))) {
      const api = await clients.connect(spec.cluster.connection);
      const outcome = await check(api, resolve(spec, succession.image), placement);
      if (outcome.state === 'unusable') throw new ReasonError(outcome.reason, outcome.message);
      if (outcome.state === 'unchecked') warnings.add(outcome.message);
    }
    return { warnings: [...warnings] };
  } catch (error) {
    if (!(error instanceof ReasonError)) throw error;
    const message = `It would stay, since its successor could not be built. ${error.message}`;
    return { obstacle: { reason: error.reason, message } };
  }
}
