// What the scheduler is asked, and what it decides.
import { z } from 'zod';
import { flag, number, numbers, text, texts } from '../schema.ts';
import { fileStorageSchema, schedulingRulesSchema } from './rules.ts';

/** What a machine takes from a host. */
const demandSchema = z.strictObject({
  cpus: number,
  memoryBytes: number,
  /** The boot disk, and extra disks with no storage of their own. */
  diskBytes: number,
  /** Extra disks on named storages. */
  otherDisks: z.array(z.strictObject({ storage: text, bytes: number })),
  bridges: texts,
  pciMappings: texts,
  /** Its disks and seed must be on shared storage. */
  ha: flag.optional(),
});
export type Demand = z.infer<typeof demandSchema>;

/** A template that matches. One on shared storage can be cloned to any host that has that storage. */
const cloneSourceSchema = z.strictObject({
  vmid: number,
  host: text,
  storage: text,
  shared: flag,
  /** False if it has a disk that a clone cannot share, or one on another storage. */
  linkable: flag.optional(),
  /** The SCSI slots that its own drives take. */
  scsiSlots: numbers.optional(),
});
export type CloneSource = z.infer<typeof cloneSourceSchema>;

export const placementSchema = z.strictObject({
  host: text,
  vmid: number,
  storage: text,
  /** Whether `storage` is one for all hosts. */
  shared: flag,
  storageType: text,
  isoStorage: text,
  /** Unset where it is not known. */
  isoShared: flag.optional(),
  importStorage: z.strictObject({ name: text, shared: flag }).optional(),
  cloneSource: cloneSourceSchema.optional(),
  /** The clone is made on its template's storage, and its disks have yet to move to `storage`. */
  movesDisks: flag.optional(),
  /** For a VM that moves here: the storages that take the place of those that it has, where those are others. */
  targetStorages: z.record(text, text).optional(),
});
export type Placement = z.infer<typeof placementSchema>;

/** A storage that is not shared is a different one on each host. */
export const storageIdOf = ({ host, storage, shared }: Pick<Placement, 'host' | 'storage' | 'shared'>): string =>
  shared ? storage : `${host}/${storage}`;

/** A host that a VM must not move to, whatever room it has. */
const barredHostSchema = z.strictObject({
  host: text,
  reason: z.enum([
    ...['MissingStorage', 'MissingDevice', 'OtherCpu', 'NoReplica', 'ReplicationFails'],
    ...['HaRuleForbids', 'HaFailsBack', 'MigrationFailed'],
  ] as const),
  detail: text,
});
export type BarredHost = z.infer<typeof barredHostSchema>;

/** A storage from which a VM that moves takes disks along. */
const localStorageSchema = z.strictObject({
  name: text,
  type: text,
  /** No storage of another name can take its place. */
  keepsName: flag,
  /** A volume there that only these types of storage can take. */
  unconverted: z.strictObject({ what: text, types: texts }).optional(),
});
export type LocalStorage = z.infer<typeof localStorageSchema>;

export const schedulingRequestSchema = z.strictObject({
  /** The machine's workflow id. */
  machine: text,
  demand: demandSchema,
  rules: schedulingRulesSchema,
  /** The tag that the VMs of `rules.spread.group` carry. */
  groupTag: text.optional(),
  fileStorage: fileStorageSchema,
  /** VMIDs that turned out to be taken, by guests that the token may not see. */
  avoidVmids: numbers,
  /**
   * For a VM that exists, and is to grow where it is or to move elsewhere. `demand` has all its CPUs and memory, and
   * of its disks what must be newly allocated. With `host`, it moves there or nowhere.
   */
  existing: z
    .strictObject({
      placement: placementSchema,
      to: z.enum(['grow', 'move']),
      host: text.optional(),
      barred: z.array(barredHostSchema).optional(),
      localStorages: z.array(localStorageSchema).optional(),
    })
    .optional(),
});

/** A volume that exists, and the hosts on which a VM can have it. */
export interface VolumeReach {
  volume: string;
  /** Such as `local-lvm of pve1`. */
  where: string;
  hosts: string[];
}

export interface SchedulingRequest extends z.infer<typeof schedulingRequestSchema> {
  reaches?: VolumeReach[];
  /** Absent for an image that is imported; the host then needs a storage for it. */
  clone?: { template: number | string; sources: CloneSource[] };
  /** Set for an image that must be there already. */
  hostsWithImage?: { volume: string; hosts: string[] };
}

/** A placement whose VM the inventory may not show yet, or may show with placeholder sizes. It overrides that VM. */
export const reservationSchema = z.strictObject({
  machine: text,
  placement: placementSchema,
  demand: demandSchema,
  groupTag: text.optional(),
  /** It is for a VM that is there already, so it is no build. */
  grows: flag.optional(),
  /** It is for a VM that will be gone, with its disks. */
  goes: flag.optional(),
});
export type Reservation = z.infer<typeof reservationSchema>;

/** A VMID that a request of unknown outcome was sent for. It is given to nobody, in case that request still runs. */
export const quarantineSchema = z.strictObject({ vmid: number, until: number });
export type Quarantine = z.infer<typeof quarantineSchema>;

export const hostVerdictSchema = z.strictObject({
  host: text,
  /** `Chosen`, `Fits`, or why not, such as `InsufficientMemory`. */
  reason: text,
  /** A sentence with the numbers. */
  detail: text,
  score: number.optional(),
});
export type HostVerdict = z.infer<typeof hostVerdictSchema>;

export type Decision = { machine: string; verdicts: HostVerdict[] } & (
  | { placement: Placement; warnings: string[] }
  | { refusal: { reason: 'NoHostFits' | 'NoRoom' | 'NoVmidFree' | 'VmidTaken'; message: string } }
);
