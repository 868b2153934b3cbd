// What the scheduler knows of a Proxmox cluster.
import type { Quarantine } from './placement.ts';

/** The storage that the first steps set up for seeds and images. It is preferred where a cluster names none. */
export const OWN_STORAGE = 'slipway';

export const ownStorageFirst = <T extends { name: string }>(storages: T[]): T[] =>
  storages.toSorted((a, b) => Number(b.name === OWN_STORAGE) - Number(a.name === OWN_STORAGE));

export interface HostStorage {
  name: string;
  type: string;
  active: boolean;
  shared: boolean;
  content: string[];
  totalBytes: number;
  availableBytes: number;
  /** Its disks at their whole sizes. Unset where they were not listed. */
  disks?: { vmid: number; bytes: number }[];
  /** Why listing them failed. */
  whyUnlisted?: string;
}

export interface Host {
  name: string;
  /** Why the host cannot be used or read, such as being offline. Its numbers are then zero. */
  unavailable?: string;
  /** With either, it takes no further machine. */
  cordoned?: boolean;
  maintenance?: boolean;
  cpus: number;
  memoryBytes: number;
  /** From 0 to 1. */
  cpuLoad: number;
  memoryUsedBytes: number;
  storages: HostStorage[];
  /** Undefined where the token may not list them. */
  bridges?: string[];
  /** Devices per PCI resource mapping; undefined where they were not read. */
  pciMappings?: Record<string, number>;
}

export interface Guest {
  vmid: number;
  host: string;
  type: 'qemu' | 'lxc';
  name?: string;
  status: string;
  template: boolean;
  cpus: number;
  memoryBytes: number;
  tags: string[];
  lock?: string;
  /** One of ours: it counts against its host even while stopped, since it is about to start. */
  managed: boolean;
}

export interface Inventory {
  hosts: Host[];
  guests: Guest[];
  /** The answer of `/cluster/nextid`: the lowest free VMID of the datacenter's range. */
  nextId: number;
  /** That range's upper end, which is not part of it. Unset where the token may not read it, or there is none. */
  vmidLimit?: number;
  quarantined?: Quarantine[];
}
