import pLimit from 'p-limit';
import type { RemoteFile, Seconds, SimulatorConfig, StorageConfig } from '../config.ts';
import { ApiError } from '../errors.ts';
import { Faults } from '../faults.ts';
import { createAuthority } from '../http/certificates.ts';
import { RequestLog } from '../request-log.ts';
import { GiB } from '../schema/formats.ts';
import type { Values } from '../schema/params.ts';
import { Access } from './access.ts';
import type { Guest } from './guest.ts';
import type { Host } from './host.ts';
import { Locks } from './locks.ts';
import { activate, isActive } from './outages.ts';
import { Samples } from './samples.ts';
import type { GuestRunner } from './snapshot.ts';
import { storageOf, Store } from './store.ts';
import { Task, TaskIndex, type TaskBody, type TaskSpec } from './tasks.ts';

/** The shares of `seconds.lockWait` that are 10 s, 5 s and 1 s on a real host. */
const lockPatience = { usual: 1, create: 0.5, brief: 0.1 };

export interface VmLock {
  node: string;
  vmid: number;
  task?: Task;
  patience?: keyof typeof lockPatience;
  shared?: boolean;
}

/** All the state of one simulated cluster. */
export class Cluster {
  readonly config: SimulatorConfig;
  /** Such as 8.4 or 9.1. */
  readonly release: number;
  readonly seconds: Seconds;
  readonly runner: GuestRunner | undefined;
  readonly ca: string;
  readonly #authority = createAuthority();

  readonly hosts = new Map<string, Host>();
  stores: Store[];
  readonly guests = new Map<number, Guest>();
  readonly pools = new Map<string, { comment?: string }>();
  /** What lies behind each URL that is not simply whatever is asked of it. */
  readonly urls: Map<string, RemoteFile>;
  readonly tasks = new Map<string, Task>();
  readonly access: Access;
  readonly samples = new Samples(this);
  readonly locks = new Locks();
  readonly faults = new Faults();
  readonly requests = new RequestLog();
  quorate: boolean;
  closed = false;

  constructor(config: SimulatorConfig, runner?: GuestRunner) {
    this.config = config;
    this.release = Number(config.version);
    this.seconds = config.seconds;
    this.runner = runner;
    this.quorate = config.quorum;
    this.urls = new Map(Object.entries(config.urls));
    this.access = new Access(this);
    this.ca = this.#authority.pem;
    const upForADay = { bootedAt: Date.now() - 86_400_000, boots: 0 };
    const onlineFirst = [...config.nodes].sort((a, b) => Number(b.online) - Number(a.online));
    for (const node of config.nodes) {
      const memory = Math.round(node.memoryGiB * GiB);
      const address = loopbackAddress(onlineFirst.indexOf(node));
      const certificate = this.#issue(node.name, address);
      this.hosts.set(node.name, {
        ...node,
        ...upForADay,
        address,
        memory,
        certificate,
        tasks: new TaskIndex(),
        workers: pLimit(3),
      });
    }
    this.stores = config.storages.flatMap((storage) =>
      (isShared(storage) ? [null] : (storage.nodes ?? [...this.hosts.keys()])).map((node) => new Store(storage, node)),
    );
    for (const pool of config.pools) this.pools.set(pool, {});
  }

  host(name: string): Host {
    const host = this.hosts.get(name);
    if (!host) throw new ApiError(`no such cluster node '${name}'`);
    return host;
  }

  renewCertificate(host: Host): void {
    host.certificate = this.#issue(host.name, host.address);
  }

  #issue(node: string, address: string): Host['certificate'] {
    return this.#authority.issue(node, ['127.0.0.1', address, 'localhost', node]);
  }

  /** A name that is no member's is looked up in DNS. */
  resolve(name: string): Host {
    const host = this.hosts.get(name);
    if (host) return host;
    throw new ApiError(
      `hostname lookup '${name}' failed - failed to get address info for: ${name}: Name or service not known`,
    );
  }

  /** The host's own bridges, and the SDN vnets whose zone covers it. */
  hasBridge(node: string, bridge: string): boolean {
    return this.host(node).bridges.includes(bridge) || this.vnetsOn(node).some(({ name }) => name === bridge);
  }

  vnetsOn(node: string): SimulatorConfig['vnets'] {
    return this.config.vnets.filter(({ nodes }) => nodes?.includes(node) ?? true);
  }

  checkQuorum(): void {
    if (!this.quorate) throw new ApiError('cluster not ready - no quorum?');
  }

  /** Most writes do not look at quorum first; they find the cluster file system read-only. */
  checkWritable({ node, vmid }: Pick<Guest, 'node' | 'vmid'>): void {
    if (!this.quorate)
      throw new ApiError(`unable to open file '/etc/pve/${configFile(node, vmid)}.tmp.1042' - Permission denied`);
  }

  guestsOn(node: string): Guest[] {
    return [...this.guests.values()].filter((guest) => guest.node === node);
  }

  /** Finds a VM on this node only; one that lives on another node counts as missing. */
  findVm(node: string, vmid: number): Guest | undefined {
    const guest = this.guests.get(vmid);
    return guest?.node === node && guest.type === 'qemu' ? guest : undefined;
  }

  vm(node: string, vmid: number): Guest {
    const guest = this.findVm(node, vmid);
    if (!guest) throw new ApiError(`Configuration file '${configFile(node, vmid)}' does not exist`);
    return guest;
  }

  /** As `vm`, in the other wording that stop and clone use. */
  existingVm(node: string, vmid: number): Guest {
    const guest = this.findVm(node, vmid);
    if (!guest) throw new ApiError(`unable to find configuration file for VM ${vmid} on node '${node}'`);
    return guest;
  }

  claimVmid(node: string, vmid: number, config: Values): Guest {
    const agent = this.config.agent;
    const guest: Guest = { vmid, node, type: 'qemu', status: 'stopped', startedAt: 0, config, pending: {}, agent };
    this.guests.set(vmid, guest);
    return guest;
  }

  releaseVmid(guest: Guest): void {
    if (this.guests.get(guest.vmid) === guest) this.guests.delete(guest.vmid);
  }

  lockVm<T>({ node, vmid, task, patience = 'usual', shared }: VmLock, run: () => T | Promise<T>): Promise<T> {
    const timeoutText = `can't lock file '/var/lock/qemu-server/lock-${vmid}.conf' - got timeout`;
    const seconds = this.seconds.lockWait * lockPatience[patience];
    return this.locks.hold({ key: `vm/${node}/${vmid}`, seconds, timeoutText, shared, signal: task?.signal }, run);
  }

  storesOn(node: string): Store[] {
    return this.stores.filter((store) => (store.node ?? node) === node && (store.config.nodes?.includes(node) ?? true));
  }

  get definitions(): StorageConfig[] {
    return this.config.storages.filter((storage) => storage.defined);
  }

  /** Proxmox asks three things of a storage, and each call asks only some. First: is it defined? */
  definition(name: string): StorageConfig {
    const config = this.definitions.find((storage) => storage.name === name);
    if (!config) throw new ApiError(`storage '${name}' does not exist`);
    return config;
  }

  /** Second: is it enabled, and meant for that node? */
  enabledStore(node: string, name: string): Store {
    const config = this.definition(name);
    if (!config.enabled) throw new ApiError(`storage '${name}' is disabled`);
    const store = this.storesOn(node).find((candidate) => candidate.config === config);
    if (!store) throw new ApiError(`storage '${name}' is not available on node '${node}'`);
    return store;
  }

  /** Third: can it be activated? This gives a storage as that node sees it, ready for use. */
  store(node: string, name: string): Store {
    return activate(this.enabledStore(node, name), node);
  }

  enabledStores(node: string): Store[] {
    return this.storesOn(node).filter(({ config }) => config.defined && config.enabled);
  }

  activeStores(node: string): Store[] {
    return this.enabledStores(node)
      .filter((store) => isActive(store, node))
      .map((store) => activate(store, node));
  }

  storeOf(node: string, volid: string): Store {
    return this.store(node, storageOf(volid));
  }

  /** The storage that would hold a volume, whether or not it can be used now. */
  storeAnyState(node: string, volid: string): Store | undefined {
    return this.storesOn(node).find((store) => store.name === storageOf(volid));
  }

  spawn(spec: TaskSpec, body: TaskBody): Task {
    const task = new Task(spec, 0x1000 + this.tasks.size, body);
    this.tasks.set(task.upid, task);
    this.host(spec.node).tasks.add(task);
    if (this.closed) task.kill();
    return task;
  }

  close(): void {
    this.closed = true;
    this.samples.stop();
    for (const host of this.hosts.values()) for (const task of host.tasks.running) task.kill();
  }
}

const loopbackAddress = (index: number): string => `127.0.${Math.floor(index / 250)}.${(index % 250) + 1}`;

export const configFile = (node: string, vmid: number): string => `nodes/${node}/qemu-server/${vmid}.conf`;

export const isShared = (storage: StorageConfig): boolean =>
  storage.shared ?? ['nfs', 'cifs', 'cephfs', 'rbd'].includes(storage.type);
