import { GiB, MiB } from '../sizes.ts';
import { someOf } from '../words.ts';
import type { HostVerdict } from './placement.ts';

/** Why a host cannot take a machine, and what cures that. Hosts that the manifest itself rules out come last. */
const CURES = {
  InsufficientMemory: 'free memory, lower hardware.memory or raise slipway/memory-overcommit',
  InsufficientCpu: 'free vCPUs, lower hardware.cpu or raise slipway/cpu-overcommit',
  TooFewThreads: 'lower hardware.cpu or hardware.sockets',
  InsufficientStorage: 'free disk space or ask for smaller disks',
  StorageOvercommitted: 'delete disks that are not needed, ask for smaller ones or raise slipway/disk-overcommit',
  DisksUnlisted: 'mend the storage, or set slipway/disk-overcommit to off',
  NoDiskStorage: 'enable a storage with content "images" or name another in spec.storage',
  NoSharedStorage:
    'add a shared storage for disks and ISOs, or take options.ha out (on ZFS, put it back once the built VM has a replication job)',
  PinnedStorage: 'take spec.storage out of the manifest, or make that storage usable on the host',
  StorageMismatch:
    'start the machine if it is stopped, delete the disk if it is unused, or stop the machine and take the volume to another type of storage with `qm disk move`',
  MissingStorage: 'make the storage available on the host',
  MissingDevice: 'add a device of the host to the mapping',
  OtherCpu: 'stop the machine first',
  NoReplica: 'add a replication job for the host with `pvesr create-local-job`, or stop the machine first',
  ReplicationFails: 'delete the job with `pvesr delete`, and wait until it is gone',
  HaRuleForbids: 'change the HA rule or group',
  HaFailsBack: 'turn failback off, or give another host the same priority',
  MigrationFailed: 'fix what the migration failed on',
  NoIsoStorage: 'enable a storage with content "iso" or name another in storage.iso of the ProxmoxCluster',
  NoImportStorage: 'enable a storage with content "import" or name another in storage.import of the ProxmoxCluster',
  NoImage: 'copy image.volume to the host, or keep it on a shared storage',
  NoCloneSource: 'copy the template to the host, or keep all its drives on a shared storage that the token may use',
  MissingBridge: 'create the bridge, name another, or let the token use it (`slipway doctor` prints how)',
  InsufficientPci: 'add a device to the PCI mapping',
  SpreadViolated: 'add a host or set slipway/spread to soft',
  Cordoned: 'run `slipway uncordon`',
  InMaintenance: "end the host's maintenance mode in Proxmox",
  HostUnavailable: 'bring the host back',
  VolumeElsewhere:
    'move the VM that has the volume to this host, with `slipway drain` or, if it only keeps it, `qm migrate`',
  NotPinnedHost: 'change spec.node',
  RegexMismatch: 'widen node.qemu-scheduler/regex',
  OutsideZone: 'add a host to the failure domain',
} as const;

export interface Objection {
  reason: keyof typeof CURES;
  /** A sentence with the numbers. It begins with the host's name and has no full stop. */
  detail: string;
}

const REASONS = Object.keys(CURES) as Objection['reason'][];
const RULED_OUT: string[] = ['NotPinnedHost', 'RegexMismatch', 'OutsideZone'];
const MOST_LISTED = 8;

export const isObjection = (result: object): result is Objection => 'reason' in result;

/** One message for all hosts, of bounded length: the nearest misses in full, the rest counted, then the cures. */
export function summarise(verdicts: HostVerdict[], outlook = 'It is placed as soon as one does'): string {
  if (verdicts.length === 0) return 'Proxmox lists no hosts. Run `slipway doctor` to check what the token may see.';
  const groups = REASONS.map((reason) => ({
    reason,
    hosts: verdicts.filter((verdict) => verdict.reason === reason),
  })).filter(({ hosts }) => hosts.length > 0);
  const allowed = groups.filter(({ reason }) => !RULED_OUT.includes(reason));
  const cures = (allowed.length > 0 ? allowed : groups).map(({ reason }) => CURES[reason]);
  const each = verdicts.length <= MOST_LISTED ? MOST_LISTED : Math.max(1, Math.floor(MOST_LISTED / groups.length));
  const details = groups.flatMap(({ reason, hosts }) => [
    ...hosts.slice(0, each).map(({ detail }) => detail),
    ...(hosts.length > each ? [`${hosts.length - each} more with ${reason}`] : []),
  ]);
  return `No host fits: ${details.join('; ')}. ${outlook}: ${cures.join('; or ')}.`;
}

export const cureOf = ({ reason }: Objection): string => CURES[reason];

export const listOf = (names: string[]): string => (names.length === 0 ? 'none' : someOf(names, MOST_LISTED));

/** What is free rounds down and what is needed up, so that a shortage never reads as two equal numbers. */
export function amount(bytes: number, round: (value: number) => number = Math.floor): string {
  return bytes < GiB ? `${round(Math.max(0, bytes) / MiB)} MiB` : `${round((bytes / GiB) * 10) / 10} GiB`;
}
