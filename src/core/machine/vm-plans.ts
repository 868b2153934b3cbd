// What the first step of a change or a migration works out, for the steps that follow.
import type { PlacementRequest } from '../scheduler/protocol.ts';
import type { Claim } from './claim.ts';
import type { DiskOptions, ExtraDisk } from './spec.ts';

/** What to ask of the ledger of a site. */
export interface Room {
  site: string;
  request: PlacementRequest;
}

export type DiskChange = { drive: string } & (
  | { to: 'grow'; bytes: number; by: number; storage: string }
  | { to: 'add'; disk: ExtraDisk }
  | { to: 'move'; bytes: number; storage: string }
  | { to: 'detach' }
  | { to: 'tune'; option: keyof DiskOptions; options?: DiskOptions }
);

/** `name` makes a volume of the disk in `drive`. `keep` takes one off the VM. */
export type VolumeChange = { name: string } & ({ to: 'attach' } | { to: 'keep' } | { to: 'name'; drive: string });

/** A NIC's setting and its new value, or a NIC that goes. */
export type NicChange = NonNullable<Claim['held']>[number];

/** The settings to write. Other tags and options of the CPU type than those to drop stay. */
export interface SettingsChange {
  fields: string[];
  tagsToDrop: string[];
  cpuOptionsToDrop: string[];
}

export interface ChangePlan {
  settings?: SettingsChange;
  /** All that waits until the VM is down, from earlier changes too. */
  held?: NicChange[];
  disks: DiskChange[];
  volumes: VolumeChange[];
  /** The drive of each extra disk that is no volume, those to be added, named and detached included. */
  extraDrives: string[];
  /** The same, once the change is made. */
  lastingDrives: string[];
  ha?: boolean;
  /** Set if the VM needs more of its host than it has. */
  room?: Room;
  /** A few words for each field. */
  changed: string[];
  warnings: string[];
}

export interface MovePlan extends Room {
  /** Set if the VM has its seed on local storage. */
  seed?: { drive: string; file: string };
}
