import pLimit, { type LimitFunction } from 'p-limit';
import type { NodeConfig, RemoteFile, Seconds, SimulatorConfig, StorageConfig } from '../config.ts';
import { ApiError } from '../errors.ts';
import { Faults } from '../faults.ts';
import { createAuthority, type Certificate } from '../http/certificates.ts';
import { RequestLog } from '../request-log.ts';
import { GiB } from '../schema/formats.ts';
import type { Values } from '../schema/params.ts';
import { Access } from './access.ts';
import type { Guest } from './guest.ts';
import { Locks } from './locks.ts';
import { Samples } from './samples.ts';
import type { GuestRunner } from './snapshot.ts';
import { storageOf, Store, type Volume } from './store.ts';
import { Task, TaskIndex, type TaskBody, type TaskSpec } from './tasks.ts';

export interface Host extends NodeConfig {
  /** In bytes. */
  memory: number;
  certificate: Certificate;
  tasks: TaskIndex;
  /** pvedaemon's three workers, each of which runs one handler at a time. */
  workers: LimitFunction;
}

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
  readonly #startedAt = Date.now();
  readonly hosts = new Map<string, Host>();
  readonly stores: Store[];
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
    const authority = createAuthority();
    this.ca = authority.pem;
    for (const node of config.nodes) {
      const memory = Math.round(node.memoryGiB * GiB);
      const certificate = authority.issue(node.name);
      this.hosts.set(node.name, { ...node, memory, certificate, tasks: new TaskIndex(), workers: pLimit(3) });
    }
    this.stores = config.storages.flatMap((storage) =>
      (isShared(storage) ? [null] : (storage.nodes ?? [...this.hosts.keys()])).map((node) => new Store(storage, node)),
    );
    for (const pool of config.pools) this.pools.set(pool, {});
  }

  get uptime(): number {
    return Math.floor((Date.now() - this.#startedAt) / 1000);
  }

  host(name: string): Host {
    const host = this.hosts.get(name);
    if (!host) throw new ApiError(`no such cluster node '${name}'`);
    return host;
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

  isActive({ config }: Store, node: string): boolean {
    return config.enabled && !config.inactiveOn.includes(node);
  }

  /** A storage as that node sees it, ready for use. */
  store(node: string, name: string): Store {
    const config = this.config.storages.find((storage) => storage.name === name);
    if (!config) throw new ApiError(`storage '${name}' does not exist`);
    if (!config.enabled) throw new ApiError(`storage '${name}' is disabled`);
    const store = this.storesOn(node).find((candidate) => candidate.config === config);
    if (!store) throw new ApiError(`storage '${name}' is not available on node '${node}'`);
    if (!this.isActive(store, node)) throw new ApiError(`storage '${name}' is not online`);
    return store;
  }

  storeOf(node: string, volid: string): Store {
    return this.store(node, storageOf(volid));
  }

  /** The storage that would hold a volume, whether or not it can be used now. */
  storeAnyState(node: string, volid: string): Store | undefined {
    return this.storesOn(node).find((store) => store.name === storageOf(volid));
  }

  volume(node: string, volid: string): Volume | undefined {
    return this.storeOf(node, volid).find(volid);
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

export const configFile = (node: string, vmid: number): string => `nodes/${node}/qemu-server/${vmid}.conf`;

export const isShared = (storage: StorageConfig): boolean =>
  storage.shared ?? ['nfs', 'cifs', 'cephfs', 'rbd'].includes(storage.type);
