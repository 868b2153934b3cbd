import type { z } from 'zod';
import type { Cluster } from './cluster/cluster.ts';
import { disksOf, setStatus, withChanges, type Guest, type GuestStatus } from './cluster/guest.ts';
import { setHa, wakeHaManager } from './cluster/ha.ts';
import { moveGuest } from './cluster/migration.ts';
import { addGuest, addVolume, knownNode, knownStore } from './cluster/populate.ts';
import { powerOff } from './cluster/power.ts';
import { guestSchema, interfaceSchema, parseWith, SimulatorConfigError } from './config.ts';
import { tokenSchema, urlSchema, userSchema, volumeSchema } from './config.ts';
import type { Acl, AgentState, HaState, StorageConfig } from './config.ts';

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
    moveGuest(this.cluster, this.#guest(vmid), knownNode(this.cluster, node));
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

  setAgent(vmid: number, state: AgentState, interfaces?: z.input<typeof interfaceSchema>[]): void {
    const guest = this.#guest(vmid);
    guest.interfaces = parseWith(interfaceSchema.array().optional(), interfaces);
    guest.agent = state;
  }

  /** A host that is cut off: nothing reaches it, but its guests and tasks go on. */
  setNodeOnline(node: string, online: boolean): void {
    this.cluster.host(knownNode(this.cluster, node)).online = online;
  }

  /** A host that loses power: it is offline, its guests stop and its tasks die without cleaning up. */
  async crashNode(node: string): Promise<void> {
    this.setNodeOnline(node, false);
    for (const task of this.cluster.host(node).tasks.running) task.kill();
    await Promise.all(this.cluster.guestsOn(node).map((guest) => powerOff(this.cluster, guest)));
  }

  setQuorum(quorate: boolean): void {
    this.cluster.quorate = quorate;
  }

  setStorage(
    name: string,
    changes: Partial<Pick<StorageConfig, 'enabled' | 'inactiveOn' | 'sizeGiB' | 'content' | 'maxAllocations'>>,
  ): void {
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

  #guest(vmid: number): Guest {
    const guest = this.cluster.guests.get(vmid);
    if (!guest) throw new SimulatorConfigError(`There is no guest ${vmid}.`);
    return guest;
  }
}
