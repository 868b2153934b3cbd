// What passes between the `placement` workflow and those who ask it for a place.
import type { Sighting } from './attempt.ts';
import type { Connection } from './connection.ts';
import type { Explained } from './reasons.ts';
import type { HostVerdict, PlacementRequest, Reservation } from './scheduling.ts';

export interface Want extends Omit<PlacementRequest, 'clone'> {
  connection: Connection;
  /** By these an existing VM is recognised. */
  identity: { uuid: string; name: string; tag: string };
  pool?: string;
  /** The template to clone. */
  template?: number | string;
  /** VMIDs under construction that may be this machine's; unset until the first look. */
  suspects?: number[];
}

export interface Granted {
  kind: 'granted';
  reservation: Reservation;
  buildsPerStorage: number;
  verdicts: HostVerdict[];
  warnings: string[];
}

export type Answer =
  | Granted
  /** Nothing is granted, since these VMs carry the machine's tag or mark. */
  | { kind: 'found'; vms: Sighting[] }
  | ({ kind: 'refused'; verdicts?: HostVerdict[]; suspects?: number[] } & Explained);

/** `hasSlot` is the right to copy to the storage; `built` keeps the reservation until the inventory shows the VM. */
export type HoldState = 'reserved' | 'wantsSlot' | 'hasSlot' | 'built';

/** The `hold` signal: a holder's whole state. It renews the lease, and restores one that the ledger has lost. */
export interface Hold {
  /** The `id` of the question that was granted. */
  id: string;
  replyTo: string;
  reservation: Reservation;
  buildsPerStorage: number;
  state: HoldState;
}

export interface Lease extends Hold {
  expires: number;
}
