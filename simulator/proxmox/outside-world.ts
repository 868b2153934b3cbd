import type { z } from 'zod';
import { backUp, type Backup } from './cluster/backups.ts';
import type { Cluster } from './cluster/cluster.ts';
import { storageLockKey } from './cluster/disks.ts';
import { disksOf, setStatus, withChanges, type Guest, type GuestStatus } from './cluster/guest.ts';
import { recover, setHa, setMaintenance, wakeHaManager } from './cluster/ha.ts';
import { boot, countVotes, cutPower, setOnline } from './cluster/host-power.ts';
import type { Host } from './cluster/host.ts';
import { moveGuest } from './cluster/migration.ts';
import { addGuest, addVolume, knownNode, knownStore } from './cluster/populate.ts';
import { powerOff } from './cluster/power.ts';
import { addJob } from './cluster/replication.ts';
import { within } from './cluster/time.ts';
import { deleteSnapshot, takeSnapshot } from './cluster/vm-snapshots.ts';
import {
  datacenterSchema,
  guestSchema,
  haSchema,
  interfaceSchema,
  outageSchema,
  parseWith,
  SimulatorConfigError,
  tokenSchema,
  urlSchema,
  userSchema,
  volumeSchema,
  type Acl,
  type AgentState,
  type HaState,
  type StorageConfig,
} from './config.ts';

type StorageChanges = Partial<
  Pick<
    StorageConfig,
    'enabled' | 'defined' | 'inactiveOn' | 'outage' | 'wakeSeconds' | 'sizeGiB' | 'content' | 'maxAllocations'
  >
>;

export interface Hold {
  release: () => void;
}

/** What administrators, other tools and bad luck do to a cluster. Each takes effect at once, past every lock. */
export class OutsideWorld {
  protected readonly cluster: Cluster;

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  addGuest(guest: z.input<typeof guestSchema>): void {
    addGuest(this.cluster, parseWith(guestSchema, guest));
  }

  /** HA brings a guest that it manages back to the state it was asked for. */
  async setGuestStatus(vmid: number, status: GuestStatus): Promise<void> {
    const guest = this.#guest(vmid);
    if (status === 'stopped') await powerOff(this.cluster, guest);
    else setStatus(guest, status);
    if (guest.ha) wakeHaManager(this.cluster, guest);
  }

  stopGuest(vmid: number): Promise<void> {
    return this.setGuestStatus(vmid, 'stopped');
  }

  migrateGuest(vmid: number, node: string): void {
    moveGuest(this.cluster, this.#guest(vmid), { target: knownNode(this.cluster, node) });
  }

  /** As HA does after fencing a host: the guest's config goes to `node`, and its local volumes stay behind. */
  recoverGuest(vmid: number, node: string): Promise<void> {
    return recover(this.cluster, this.#guest(vmid), knownNode(this.cluster, node));
  }

  /** The backup outlives the guest, and can be restored any number of times. */
  backUp(vmid: number): Backup {
    return backUp(this.cluster, this.#guest(vmid));
  }

  /** While jammed, a change to a running guest's drives or NICs fails and stays pending. */
  jamHotplug(vmid: number, jammed = true): void {
    this.#guest(vmid).hotplugJammed = jammed;
  }

  async removeGuest(vmid: number, { keepDisks = false } = {}): Promise<void> {
    const guest = this.#guest(vmid);
    for (const volid of keepDisks ? [] : disksOf(guest)) this.cluster.storeAnyState(guest.node, volid)?.remove(volid);
    this.cluster.releaseVmid(guest);
    await powerOff(this.cluster, guest);
  }

  /** Null deletes an option. */
  setGuestConfig(vmid: number, changes: Record<string, string | null>): void {
    const guest = this.#guest(vmid);
    guest.config = withChanges(guest.config, changes);
  }

  setLock(vmid: number, lock: string | null): void {
    this.setGuestConfig(vmid, { lock });
  }

  setProtection(vmid: number, isProtected: boolean): void {
    this.setGuestConfig(vmid, { protection: isProtected ? '1' : null });
  }

  setHa(vmid: number, state: HaState | null): void {
    if (state) setHa(this.cluster, this.#guest(vmid), state);
    else this.#guest(vmid).ha = undefined;
  }

  /** Replaces HA's rules and groups, and has HA act on them. */
  setHaRules(rules: z.input<typeof haSchema>): void {
    Object.assign(this.cluster.config, parseWith(haSchema, rules));
    for (const guest of this.cluster.guests.values()) if (guest.ha) wakeHaManager(this.cluster, guest);
  }

  snapshotGuest(vmid: number, name: string, { withMemory = false } = {}): void {
    takeSnapshot(this.cluster, this.#guest(vmid), name, withMemory);
  }

  deleteSnapshot(vmid: number, name: string): void {
    deleteSnapshot(this.cluster, this.#guest(vmid), name);
  }

  /** Adds a replication job that has run once. */
  replicateGuest(vmid: number, target: string): void {
    const guest = this.#guest(vmid);
    addJob(this.cluster, guest, { id: `${vmid}-${guest.replication?.length ?? 0}`, target });
  }

  setAgent(vmid: number, state: AgentState, interfaces?: z.input<typeof interfaceSchema>[]): void {
    const guest = this.#guest(vmid);
    guest.interfaces = parseWith(interfaceSchema.array().optional(), interfaces);
    guest.agent = state;
  }

  /** As if the guest had been started that much earlier. */
  addUptime(vmid: number, seconds: number): void {
    this.#guest(vmid).startedAt -= seconds * 1000;
  }

  /** A host that is cut off: nothing reaches it, but its guests and tasks go on. */
  setNodeOnline(node: string, online: boolean): void {
    setOnline(this.cluster, this.#host(node), online);
  }

  /** A host that loses power: it is offline, its guests stop, queued requests are lost and tasks die without cleaning up. */
  crashNode(node: string): Promise<void> {
    return cutPower(this.cluster, this.#host(node));
  }

  /** A host that gets power again. It starts its guests that have `onboot`, and HA starts its own. */
  bootNode(node: string): void {
    boot(this.cluster, this.#host(node));
  }

  /** Null takes them all away. */
  setCephChecks(checks: Record<string, string> | null): void {
    const { ceph } = this.cluster.config;
    if (!ceph) throw new SimulatorConfigError('The cluster has no Ceph.');
    ceph.checks = checks ?? {};
  }

  /** As `pvecm delnode`. Its local storages go with it; the configs of its guests stay, unless told otherwise. */
  async removeNode(node: string, { keepGuests = true } = {}): Promise<void> {
    const { cluster } = this;
    await this.crashNode(node);
    cluster.hosts.delete(node);
    cluster.stores = cluster.stores.filter((store) => store.node !== node);
    for (const guest of keepGuests ? [] : cluster.guestsOn(node)) cluster.releaseVmid(guest);
  }

  setMaintenance(node: string, maintenance: boolean): void {
    setMaintenance(this.cluster, this.#host(node), maintenance);
  }

  setNode(node: string, changes: Partial<Pick<Host, 'kvm' | 'hvm' | 'joining' | 'bridges'>>): void {
    Object.assign(this.#host(node), changes);
  }

  /** Occupies the three workers of a host's daemon, for `seconds` or until released. Requests queue behind it, in order. */
  holdDaemon(node: string, seconds = Infinity): Hold {
    const { workers } = this.#host(node);
    const { over, release } = holdFor(seconds);
    for (let worker = 0; worker < workers.concurrency; worker++) void workers(() => over);
    return { release };
  }

  /** Takes a storage's lock, as a slow allocation does. `node` matters only for a local storage. */
  holdStorageLock(storage: string, node?: string, seconds = Infinity): Hold {
    const key = storageLockKey(knownStore(this.cluster, node, `${storage}:`));
    const { over, release } = holdFor(seconds);
    void this.cluster.locks.hold({ key, seconds: Infinity, timeoutText: '' }, () => over);
    return { release };
  }

  setDatacenter(changes: z.input<typeof datacenterSchema>): void {
    const { nextId, registeredTags, userTagAccess } = this.cluster.config;
    Object.assign(
      this.cluster.config,
      parseWith(datacenterSchema, { nextId, registeredTags, userTagAccess, ...changes }),
    );
  }

  setQuorum(quorate: boolean): void {
    this.cluster.quorate = quorate;
  }

  /** Gives the cluster quorum if more than half of its votes are there. Only a reboot does that by itself. */
  countVotes(): void {
    countVotes(this.cluster);
  }

  setStorage(name: string, changes: StorageChanges): void {
    parseWith(outageSchema.nullish(), changes.outage);
    const storage = this.cluster.config.storages.find((candidate) => candidate.name === name);
    if (!storage) throw new SimulatorConfigError(`There is no storage ${name}.`);
    Object.assign(storage, changes);
  }

  addVolume(volume: z.input<typeof volumeSchema>): void {
    addVolume(this.cluster, parseWith(volumeSchema, volume));
  }

  removeVolume(volid: string, node?: string): void {
    const store = knownStore(this.cluster, node, volid);
    if (!store.find(volid)) throw new SimulatorConfigError(`There is no volume ${volid}.`);
    store.remove(volid);
  }

  /** Says what lies behind a URL from now on. With `{}` it is again whatever a download expects. */
  setUrl(url: string, file: z.input<typeof urlSchema>): void {
    this.cluster.urls.set(url, parseWith(urlSchema, file));
  }

  addUser(user: z.input<typeof userSchema>): void {
    this.cluster.access.addUser(parseWith(userSchema, user));
  }

  addToken(token: z.input<typeof tokenSchema>): { tokenId: string; secret: string } {
    return { tokenId: token.id, secret: this.cluster.access.addToken(parseWith(tokenSchema, token)) };
  }

  revokeToken(id: string): void {
    this.cluster.access.revokeToken(id);
  }

  /** Replaces the rights of a user or a token. */
  setAcl(id: string, acl: Acl): void {
    this.cluster.access.setAcl(id, acl);
  }

  #host(node: string): Host {
    return this.cluster.host(knownNode(this.cluster, node));
  }

  #guest(vmid: number): Guest {
    const guest = this.cluster.guests.get(vmid);
    if (!guest) throw new SimulatorConfigError(`There is no guest ${vmid}.`);
    return guest;
  }
}

function holdFor(seconds: number): Hold & { over: Promise<unknown> } {
  let release = (): void => undefined;
  const released = new Promise<void>((resolve) => (release = resolve));
  return { over: within(seconds, released), release };
}
