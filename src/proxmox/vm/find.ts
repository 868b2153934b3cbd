// Look before create: finds a machine's VM when no record says where it is.
import { canonicalJson } from '../../core/digest.ts';
import type { ObjectRef } from '../../core/ids.ts';
import { indistinguishable } from '../../core/machine/attempt.ts';
import type { ObservedVm } from '../../core/machine/claim.ts';
import { getOrAdd } from '../../core/maps.ts';
import type { PoolVm } from '../../core/pool/membership.ts';
import { ordinalName, ordinalOf, isMemberName } from '../../core/pool/names.ts';
import type { PoolSpec } from '../../core/pool/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { Guest } from '../../core/scheduler/inventory.ts';
import type { Reservation } from '../../core/scheduler/placement.ts';
import type { PlacementRequest, PoolIdentity } from '../../core/scheduler/protocol.ts';
import { hasReason, ignoring } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { VmConfig, GuestEntry } from '../client/replies.ts';
import { isOfPool, otherInstallationIn, otherInstallationOf, seemsOthers } from '../installation.ts';
import { isMachineTag, machineTag, readUnfinishedMark } from '../marks.ts';
import { requireCluster } from './locate.ts';
import { observeVm } from './observe.ts';
import { cappxSnippetOf, identityOf, seedTagOf, tagsIn } from './read-config.ts';

/** Proxmox leaves out, without a word, the guests that a token may not see, and an empty list would look like proof. */
export async function requireAudit(api: ProxmoxApi, pool: string | undefined): Promise<void> {
  const paths = ['/vms', ...(pool ? [`/pool/${pool}`] : [])];
  for (const path of paths) if ((await api.privileges(path)).includes('VM.Audit')) return;
  throw new ReasonError(
    'PermissionDenied',
    `Without VM.Audit on ${paths.join(' or ')} the token cannot tell whether this machine has a VM already. ` +
      'Grant it (`slipway doctor` prints the commands), then retry.',
  );
}

/** Searches one inventory on behalf of many machines. */
export class ExistingVms {
  readonly #api: ProxmoxApi;
  readonly #byTagOrName = new Map<string, Guest[]>();
  /** Too new for the inventory to show their names, and explained by no reservation. */
  readonly #nameless: Guest[] = [];
  readonly #untagged: Guest[] = [];
  readonly #reservedBefore = new Map<string, Guest>();
  readonly #guests: Guest[];
  readonly #checksOfPools = new Map<string, Promise<void>>();
  #underConstruction: Promise<number[]> | undefined;

  /** `earlier` are reservations of the machines that now ask again; `others` are everyone else's. */
  constructor(api: ProxmoxApi, guests: Guest[], reservations: { earlier: Reservation[]; others: Reservation[] }) {
    this.#api = api;
    this.#guests = guests;
    const explained = new Set(reservations.others.map(({ placement }) => placement.vmid));
    const askers = new Map(reservations.earlier.map(({ machine, placement }) => [placement.vmid, machine]));
    for (const guest of guests.filter(({ type }) => type === 'qemu')) {
      for (const key of [...guest.tags, `name:${guest.name}`]) getOrAdd(this.#byTagOrName, key, () => []).push(guest);
      if (!guest.template && !guest.tags.some(isMachineTag)) this.#untagged.push(guest);
      const asker = askers.get(guest.vmid);
      if (asker) this.#reservedBefore.set(asker, guest);
      // One of ours that runs has its tag.
      const nameless = (guest.name ?? `VM ${guest.vmid}`) === `VM ${guest.vmid}` && guest.status !== 'running';
      if ((nameless || guest.lock !== undefined) && !explained.has(guest.vmid)) this.#nameless.push(guest);
    }
  }

  /** The VMs that carry the machine's tag, mark or seed, and one that CAPPX began for it at its pinned VMID. */
  async find(request: PlacementRequest, onlineHosts: Set<string>): Promise<ObservedVm[]> {
    const { machine, identity, rules, adopt, memberOf } = request;
    const tagged = this.#byTagOrName.get(identity.tag) ?? [];
    const earlier = this.#reservedBefore.get(machine);
    const perhaps = [
      ...(this.#byTagOrName.get(`name:${identity.name}`) ?? []),
      ...this.#nameless,
      ...(adopt ? this.#untagged : []),
    ];
    const readable = [...perhaps, ...(earlier ? [earlier] : [])].filter(({ host }) => onlineHosts.has(host));
    const found: ObservedVm[] = [];
    for (const guest of new Set([...tagged, ...readable])) {
      const config = await this.#config(guest);
      if (!config || config.lock === 'clone' || identityOf(config) === undefined) continue;
      // A clone bears its template's tags until it is finished, so there the mark decides.
      const mark = readUnfinishedMark(config.description);
      const begunByCappx = guest.vmid === rules.vmID && config.name === identity.name && !!cappxSnippetOf(config);
      const matches = mark ? mark.tag === identity.tag : [...tagsIn(config), seedTagOf(config)].includes(identity.tag);
      if (matches || begunByCappx) found.push(await observeVm(this.#api, { vm: guest, config }));
    }
    if (found.length > 0 || !memberOf) return found;
    await getOrAdd(this.#checksOfPools, canonicalJson(memberOf), () => this.#requireWholePool(memberOf, onlineHosts));
    return [];
  }

  /** A pool may ask for a member before it has noticed that it was taken over, or before it has taken over the rest. */
  async #requireWholePool(pool: PoolIdentity, onlineHosts: Set<string>): Promise<void> {
    const members = this.#guests.filter((guest) => guest.type === 'qemu' && isOfPool(guest, pool));
    // One is read in any case, since the list does not show a mark that is in the description.
    const sample = members.find(({ host }) => onlineHosts.has(host));
    for (const guest of members.filter((one) => one === sample || seemsOthers(this.#api, one))) {
      const config = await this.#config(guest).catch(() => undefined);
      const other = config ? otherInstallationOf(this.#api, config) : otherInstallationIn(this.#api, guest.tags);
      if (!other) continue;
      throw new ReasonError(
        'WaitingForTakeover',
        `${guest.name} of this pool belongs to another installation of Slipway, ${other}, so no member is built here. ` +
          'To take the pool over, run `slipway delete --forget` on it, and then `slipway apply --adopt`.',
      );
    }
  }

  /** VMIDs that our own token is building with no reservation for them. Whose they are shows only at the end. */
  underConstruction(): Promise<number[]> {
    this.#underConstruction ??= this.#findUnderConstruction();
    return this.#underConstruction;
  }

  async #findUnderConstruction(): Promise<number[]> {
    const vmids: number[] = [];
    for (const { vmid, host, lock } of this.#nameless.filter(({ lock }) => lock === 'create' || lock === 'clone')) {
      const filter = lock === 'create' ? { vmid } : { typefilter: 'qmclone' };
      const tasks = (await this.#api.tasks.running(host, filter).catch(ignoring('HostOffline'))) ?? [];
      if (tasks.length > 0) vmids.push(vmid);
    }
    return vmids;
  }

  readonly #configs = new Map<number, ReturnType<typeof configIfThere>>();

  #config(guest: Guest): ReturnType<typeof configIfThere> {
    return getOrAdd(this.#configs, guest.vmid, () => configIfThere(this.#api, guest));
  }
}

/** A VM that has left its host since the inventory was read may have moved, so only a free VMID counts as gone. */
export async function configIfThere(
  api: ProxmoxApi,
  vm: { host: string; vmid: number },
): Promise<VmConfig | undefined> {
  try {
    return await api.config(vm);
  } catch (error) {
    if (hasReason(error, 'ConfigChanged', 'PermissionDenied') && (await api.isFree(vm.vmid))) return undefined;
    throw error;
  }
}

export interface VmSearch {
  uuid: string;
  ref: ObjectRef;
  vmid?: number;
  pool?: string;
  /** Look only at VMs with the name or the tag of this machine of this cluster, rather than at all. */
  cluster?: string;
  clusterId?: string;
}

/** Finds a VM by its UUID, trying the likeliest first. Undefined only if every candidate could be read. */
export async function findVm(api: ProxmoxApi, search: VmSearch): Promise<ObservedVm | undefined> {
  const { uuid, ref, vmid, pool, cluster } = search;
  const tag = cluster && machineTag(cluster, ref);
  await requireCluster(api, search);
  await requireAudit(api, pool);
  const guests = await api.guests();
  const rank = (guest: GuestEntry): number => (guest.vmid === vmid ? 0 : guest.name === ref.name ? 1 : 2);
  const candidates = guests.filter(
    ({ type, name, tags }) => type === 'qemu' && (!tag || tags.includes(tag) || name === ref.name),
  );
  let unreadable: ReasonError | undefined;
  const found: { guest: GuestEntry; vm: ObservedVm }[] = [];
  for (const guest of candidates.sort((a, b) => rank(a) - rank(b))) {
    // Once one is found, only what looks like a restored backup of it is worth reading.
    if (found[0] && guest.name !== found[0].guest.name) continue;
    const vm = { host: guest.node, vmid: guest.vmid };
    try {
      const config = await configIfThere(api, vm);
      if (config && identityOf(config) === uuid) found.push({ guest, vm: await observeVm(api, { vm, config }) });
    } catch (error) {
      if (!hasReason(error, 'HostOffline')) throw error;
      unreadable = error;
    }
    if (found[0] && found[0].vm.vmid === vmid) break;
  }
  if (found.length > 1) throw indistinguishable(found.map(({ vm }) => vm));
  if (found[0]) return found[0].vm;
  if (unreadable) throw unreadable;
  if (vmid === undefined || guests.some((guest) => guest.vmid === vmid) || (await api.isFree(vmid))) return undefined;
  throw new ReasonError(
    'LostAccess',
    `The token may not see VM ${vmid}. Grant it VM.Audit on /vms/${vmid}, then retry.`,
  );
}

/** The VMs that carry the name, and the tag or the seed, of one of this pool's members, whether or not a workflow claims them. */
export async function findPoolVms(
  api: ProxmoxApi,
  pool: ObjectRef,
  cluster: string,
  naming?: PoolSpec['naming'],
): Promise<PoolVm[]> {
  const vms: PoolVm[] = [];
  for (const { name = '', node: host, vmid, type, tags } of await api.guests()) {
    if (type !== 'qemu' || !isMemberName(pool.name, name, naming)) continue;
    const tag = machineTag(cluster, { ...pool, name });
    const config = tags.some(isMachineTag) ? undefined : await configIfThere(api, { host, vmid });
    if (tags.includes(tag) || (config && seedTagOf(config) === tag))
      vms.push({ name, host, otherInstallation: otherInstallationIn(api, tags) });
  }
  return vms;
}

/** The names of a KubernetesCluster's VMs. */
export async function findClusterVms(
  api: ProxmoxApi,
  ref: ObjectRef,
  cluster: string,
  pools: string[],
): Promise<string[]> {
  const tagOf = (name: string): string => machineTag(cluster, { ...ref, name });
  const guests = (await api.freshGuests()).filter(({ tags }) => tags.some(isMachineTag));
  // The list has no name for a VM on a host that is offline, or for a new one. Its tag tells, among the likely names.
  const likely = guests.some(({ name, vmid }) => (name ?? `VM ${vmid}`) === `VM ${vmid}`)
    ? pools.flatMap((pool) => Array.from({ length: LIKELY_NUMBERS }, (_, index) => ordinalName(pool, index + 1)))
    : [];
  const named = guests.flatMap(({ name = '' }) => (pools.some((pool) => ordinalOf(pool, name)) ? name : []));
  const tags = new Set(guests.flatMap((guest) => guest.tags));
  return [...new Set([...named, ...likely])].filter((name) => tags.has(tagOf(name)));
}

const LIKELY_NUMBERS = 2_000;
