import type { HaState } from '../config.ts';
import type { Guest, GuestStatus } from './guest.ts';
import type { Host } from './host.ts';
import type { Store, Volume } from './store.ts';
import type { Task } from './tasks.ts';

export interface GuestState {
  node: string;
  vmid: number;
  type: 'qemu' | 'lxc';
  status: GuestStatus;
  /** The options in force, all as text. */
  config: Record<string, string>;
  pending: Record<string, string | null>;
  pool: string | null;
  ha: HaState | null;
}

export interface VolumeState {
  /** Null on a shared storage. */
  node: string | null;
  storage: string;
  volid: string;
  content: string;
  format: string;
  size: number;
  vmid: number | null;
  /** The URL that this file, or the image in this disk, came from. */
  url: string | null;
}

export interface TaskState {
  upid: string;
  node: string;
  type: string;
  id: string;
  user: string;
  status: 'running' | 'stopped';
  exitstatus: string | null;
  log: string[];
}

export interface SimulatorState {
  quorate: boolean;
  hosts: { name: string; online: boolean; maintenance: boolean; boots: number }[];
  guests: GuestState[];
  volumes: VolumeState[];
  /** Oldest first, including those that the API's task lists have forgotten. */
  tasks: TaskState[];
}

/** Puts something real behind a simulated VM. */
export interface GuestRunner {
  /** `volumes` is keyed by drive; uploaded files come with their bytes. A rejection fails the start task. */
  start(
    guest: GuestState,
    volumes: Record<string, VolumeState & Pick<Volume, 'data' | 'diskId'>>,
  ): void | Promise<void>;
  stop(guest: GuestState): void | Promise<void>;
  /** A clone, an import or a move fills one disk from another. Both are named by their `diskId`. */
  copyDisk?(from: string, to: string): void | Promise<void>;
  /** Gives the result of a command such as `guest-network-get-interfaces`. A rejection is a silent agent. */
  agent?(guest: GuestState, command: string): unknown;
}

export function guestState({ node, vmid, type, status, config, pending, pool, ha }: Guest): GuestState {
  const membership = { pool: pool ?? null, ha: ha?.state ?? null };
  return { node, vmid, type, status, config: { ...config }, pending: { ...pending }, ...membership };
}

export function volumeState(store: Store, { volid, content, format, size, owner, url }: Volume): VolumeState {
  return { node: store.node, storage: store.name, volid, content, format, size, vmid: owner ?? null, url: url ?? null };
}

interface Contents {
  quorate: boolean;
  hosts: Map<string, Host>;
  guests: Map<number, Guest>;
  stores: Store[];
  tasks: Map<string, Task>;
}

export function snapshot(cluster: Contents): SimulatorState {
  return {
    quorate: cluster.quorate,
    hosts: [...cluster.hosts.values()].map(({ name, online, maintenance, boots }) => ({
      name,
      online,
      maintenance,
      boots,
    })),
    guests: [...cluster.guests.values()].map(guestState).sort((a, b) => a.vmid - b.vmid),
    volumes: cluster.stores.flatMap((store) => store.volumes.map((volume) => volumeState(store, volume))),
    tasks: [...cluster.tasks.values()].map(({ upid, spec: { node, type, id, user }, exitstatus = null, log }) => {
      const status = exitstatus === null ? 'running' : 'stopped';
      return { upid, node, type, id, user, status, exitstatus, log: [...log] };
    }),
  };
}
