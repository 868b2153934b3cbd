import { getOrAdd } from '../maps.ts';
import type { Guest, Host, HostStorage, Inventory } from './inventory.ts';
import type { Reservation } from './placement.ts';

/** Sums by key; a key never added to is zero. */
export class Tally {
  readonly #sums = new Map<string | undefined, number>();

  add(key: string, amount = 1): void {
    this.#sums.set(key, this.of(key) + amount);
  }

  of(key: string | undefined): number {
    return this.#sums.get(key) ?? 0;
  }
}

/** What is promised on one host, to guests and reservations together. */
export class HostUsage {
  cpus = 0;
  memoryBytes = 0;
  /** The part of `memoryBytes` that no measurement shows yet. */
  reservedMemoryBytes = 0;
  builds = 0;
  readonly tags = new Tally();
  readonly pciDevices = new Tally();
  readonly tagsByVmid = new Map<number, string[]>();
}

/** The cluster as it will be once every reservation is built. Summed once, so a request never walks the guests. */
export class Usage {
  /** By name, as are their storages: Proxmox lists both in no fixed order. */
  readonly hosts: Host[];
  readonly #hostsByName: Map<string, Host>;
  readonly #onHost = new Map<string, HostUsage>();
  readonly #reservedBytes = new Tally();
  readonly #promisedBytes = new Tally();
  /** What each storage lists for each VMID. */
  readonly #listedBytes = new Tally();
  readonly #builds = new Tally();
  readonly #counted = new Map<number, Guest>();

  constructor({ hosts, guests }: Inventory, reservations: readonly Reservation[]) {
    this.hosts = hosts.map((host) => ({ ...host, storages: host.storages.toSorted(byName) })).sort(byName);
    this.#hostsByName = new Map(this.hosts.map((host) => [host.name, host]));
    const reserved = new Set(reservations.map(({ placement }) => placement.vmid));
    for (const guest of guests) if (!guest.template && !reserved.has(guest.vmid)) this.#addGuest(guest);
    this.#addDisks(new Set(reservations.flatMap(({ goes, placement }) => (goes ? placement.vmid : []))));
    for (const reservation of reservations) this.reserve(reservation);
  }

  reserve({ placement, demand, groupTag, grows, goes }: Reservation): void {
    const used = this.on(placement.host);
    used.cpus += demand.cpus;
    used.memoryBytes += demand.memoryBytes;
    used.reservedMemoryBytes += grows ? 0 : demand.memoryBytes;
    used.builds += grows ? 0 : 1;
    if (groupTag) used.tags.add(groupTag);
    used.tagsByVmid.set(placement.vmid, groupTag ? [groupTag] : []);
    for (const mapping of demand.pciMappings) used.pciDevices.add(mapping);

    const bootStorage = storageKey(placement.host, { name: placement.storage, shared: placement.shared });
    this.#builds.add(bootStorage, grows ? 0 : 1);
    const needed = new Map([[bootStorage, demand.diskBytes]]);
    for (const { storage: name, bytes } of demand.otherDisks) {
      // Asked of every host, since the reservation's own may have gone offline and then lists no storages.
      const shared = this.hosts.some(({ storages }) => storages.some((each) => each.name === name && each.shared));
      const key = storageKey(placement.host, { name, shared });
      needed.set(key, (needed.get(key) ?? 0) + bytes);
    }
    for (const [key, bytes] of needed) {
      this.#reservedBytes.add(key, bytes);
      // A build's disks are listed as soon as they are made, and must not count twice.
      const listed = grows ? 0 : this.#listedBytes.of(`${key}/${placement.vmid}`);
      this.#promisedBytes.add(key, goes ? 0 : Math.max(0, bytes - listed));
    }
  }

  /** What of its host this guest is taken to use. */
  sizeOf(vmid: number): Pick<Guest, 'cpus' | 'memoryBytes'> {
    return this.#counted.get(vmid) ?? { cpus: 0, memoryBytes: 0 };
  }

  host(name: string): Host | undefined {
    return this.#hostsByName.get(name);
  }

  on(host: string): HostUsage {
    return getOrAdd(this.#onHost, host, () => new HostUsage());
  }

  reservedBytes(host: Host, storage: HostStorage): number {
    return this.#reservedBytes.of(storageKey(host.name, storage));
  }

  /** The whole sizes of its disks, built or reserved. */
  promisedBytes(host: Host, storage: HostStorage): number {
    return this.#promisedBytes.of(storageKey(host.name, storage));
  }

  buildsOnto(host: string, storage: StorageName): number {
    return this.#builds.of(storageKey(host, storage));
  }

  #addDisks(going: Set<number>): void {
    const storages = this.hosts.flatMap((host) =>
      host.storages.map((one) => [storageKey(host.name, one), one] as const),
    );
    for (const [key, { disks = [], totalBytes, availableBytes }] of new Map(storages.filter(([, one]) => one.active))) {
      let [listed, freed] = [0, 0];
      for (const { vmid, bytes } of disks) {
        this.#listedBytes.add(`${key}/${vmid}`, bytes);
        listed += bytes;
        if (going.has(vmid)) freed += bytes;
      }
      // What is in use is the least that was promised, whatever the token may not see.
      this.#promisedBytes.add(key, Math.max(listed, totalBytes - availableBytes) - freed);
    }
  }

  #addGuest(guest: Guest): void {
    const used = this.on(guest.host);
    for (const tag of guest.tags) used.tags.add(tag);
    used.tagsByVmid.set(guest.vmid, guest.tags);
    // A paused guest keeps its memory.
    if (!guest.managed && guest.status !== 'running' && guest.status !== 'paused') return;
    this.#counted.set(guest.vmid, guest);
    used.cpus += guest.cpus;
    used.memoryBytes += guest.memoryBytes;
  }
}

type StorageName = Pick<HostStorage, 'name' | 'shared'>;

const storageKey = (host: string, { name, shared }: StorageName): string => (shared ? name : `${host}/${name}`);

// Not localeCompare: a workflow must decide alike on every worker.
const byName = (a: { name: string }, b: { name: string }): number => Number(a.name > b.name) - Number(a.name < b.name);
