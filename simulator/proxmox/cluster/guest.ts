import { createHash } from 'node:crypto';
import type { AgentState, GuestInterface, HaState } from '../config.ts';
import { ApiError } from '../errors.ts';
import { drivesOf, hasVolume, isCdrom, readDrive } from '../schema/devices.ts';
import { MiB, parseSize } from '../schema/formats.ts';
import type { Values } from '../schema/params.ts';
import { splitProperties } from '../schema/property-string.ts';

export type GuestStatus = 'running' | 'stopped' | 'paused' | 'io-error';

export interface Guest {
  vmid: number;
  node: string;
  type: 'qemu' | 'lxc';
  status: GuestStatus;
  /** Milliseconds since the epoch. */
  startedAt: number;
  config: Values;
  /** Changes that wait for the next start; null deletes the key. */
  pending: Record<string, string | null>;
  agent: AgentState;
  interfaces?: GuestInterface[];
  /** QEMU's monitor does not answer, so changes to a running VM's drives and NICs fail. */
  hotplugJammed?: boolean;
  pool?: string;
  /** `home` is the host that it left for that host's maintenance. `failed` is HA's state `error`. */
  ha?: { state: HaState; options: Values; home?: string; failed?: boolean };
  /** The config that each has kept, by the snapshot's name. */
  snapshots?: Record<string, Values>;
  replication?: ReplicationJob[];
}

export interface ReplicationJob {
  id: string;
  target: string;
  disable?: boolean;
  /** It is marked for removal: with its replicas, or without. */
  remove_job?: 'full' | 'local';
}

export const isRunning = (guest: Guest): boolean => guest.status !== 'stopped';
export const isTemplate = (guest: Guest): boolean => guest.config.template === '1';
export const isHaManaged = (guest: Guest): boolean => guest.ha !== undefined && guest.ha.state !== 'ignored';
export const serviceStateOf = ({ ha }: Guest): string | undefined => (ha?.failed ? 'error' : ha?.state);
export const hasAgent = ({ config }: Guest): boolean =>
  /^(1|on|yes|true)$/i.test(splitProperties(config.agent, 'enabled').enabled ?? '');
export const cpusOf = ({ config }: Guest): number => Number(config.cores ?? 1) * Number(config.sockets ?? 1);
export const memoryOf = ({ config }: Guest): number =>
  Number(splitProperties(config.memory, 'current').current ?? 512) * MiB;

export function checkUnlocked({ config }: Guest): void {
  if (config.lock) throw new ApiError(`VM is locked (${config.lock})`);
}

export function withChanges(config: Values, changes: Record<string, string | null>): Values {
  const entries = Object.entries({ ...config, ...changes });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
}

export function keepAsUnused({ config }: Guest, volid: string): void {
  let index = 0;
  while (`unused${index}` in config) index++;
  config[`unused${index}`] = volid;
}

export function applyPending(guest: Guest): void {
  guest.config = withChanges(guest.config, guest.pending);
  guest.pending = {};
}

export function setStatus(guest: Guest, status: GuestStatus): void {
  if (!isRunning(guest) || status === 'stopped') {
    applyPending(guest);
    guest.startedAt = Date.now();
  }
  guest.status = status;
}

export function digestOf({ config, pending }: Guest): string {
  const file = JSON.stringify([Object.entries(config).sort(), pending]);
  return createHash('sha1').update(file).digest('hex');
}

export function checkDigest(guest: Guest, digest: string | undefined): void {
  if (digest && digest !== digestOf(guest)) throw new ApiError('checksum mismatch (file change by other user?)');
}

/** The volumes that go with the guest when it is moved or destroyed. ISOs do not. */
export function disksOf(guest: Guest): string[] {
  const drives = drivesOf(withChanges(guest.config, guest.pending)).concat(drivesOf(guest.config));
  return [...new Set(drives.filter(([, drive]) => hasVolume(drive) && !isCdrom(drive)).map(([, drive]) => drive.file))];
}

export type Vitals = ReturnType<typeof vitalsOf>;

/** A guest without a config yet gets Proxmox's placeholders: `VM <id>`, one CPU and 512 MiB. */
export function vitalsOf(
  guest: Guest,
): { name: string; status: string; template: number } & Record<
  'maxcpu' | 'maxmem' | 'maxdisk' | 'uptime' | 'cpu' | 'mem' | 'disk' | 'netin' | 'netout',
  number
> {
  const { config, vmid } = guest;
  const maxmem = memoryOf(guest);
  const bootDisk = config.scsi0 ?? config.virtio0 ?? config.sata0 ?? config.rootfs;
  return {
    name: config.name ?? config.hostname ?? (guest.type === 'lxc' ? `CT${vmid}` : `VM ${vmid}`),
    status: guest.status,
    template: Number(isTemplate(guest)),
    maxcpu: Number(config.vcpus ?? cpusOf(guest)),
    maxmem,
    maxdisk: bootDisk ? parseSize(readDrive(bootDisk).size ?? '0') : 0,
    uptime: isRunning(guest) ? Math.floor((Date.now() - guest.startedAt) / 1000) : 0,
    cpu: isRunning(guest) ? 0.02 : 0,
    // Guests touch only part of what they were promised, so memory in use says little about room.
    mem: isRunning(guest) ? maxmem / 4 : 0,
    disk: 0,
    netin: 0,
    netout: 0,
  };
}
