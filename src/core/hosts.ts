// Cordoning and draining a Proxmox host, and moving machines between hosts.
import { z } from 'zod';
import { connectionSchema } from './connection.ts';
import { FILE_SOURCE, objectRefSchema, type ObjectRef } from './ids.ts';
import type { Explained } from './reasons.ts';
import { flag, text, texts } from './schema.ts';
import { signal, type DataOf, type SharedWorkflow } from './signals.ts';

/** One workflow for each site, whose memo the placements of every source read. */
export const cordonsIdOf = (site: string): string => `cordons/${FILE_SOURCE}/${site}`;
export const cordonsOf = (site: string): SharedWorkflow => ({
  type: 'cordons',
  id: cordonsIdOf(site),
  summary: `The cordoned hosts of ${site}`,
});

export const CORDONS_MEMO = 'cordoned';

export const CORDON_SIGNAL = signal(
  'cordon',
  z.strictObject({ host: text, cordoned: flag }),
  'Such as {"host": "pve1", "cordoned": false}. `slipway cordon` and `uncordon` send this.',
);
export type CordonRequest = DataOf<typeof CORDON_SIGNAL>;

/** A host of one physical cluster. */
const hostRef = z.strictObject({ site: text, clusterId: text, host: text });
export type HostRef = z.infer<typeof hostRef>;

/** Without a connection, the machines' own records say what is on the host. */
const hostAccess = hostRef.extend({ connection: connectionSchema.optional() });
export type HostAccess = z.infer<typeof hostAccess>;

/** What is on a host. `isDown` is set only where the host itself says that the guest does not run. */
export interface Occupants<Machine = ObjectRef> {
  /** `takesRequests` is false for one that has failed, or is being deleted. */
  machines: { machine: Machine; isDown: boolean; takesRequests: boolean }[];
  otherGuests: OtherGuest[];
  /** The VMs that keep volumes which no machine has. */
  holders: OtherGuest[];
}

export interface OtherGuest {
  vmid: number;
  name?: string;
  isDown: boolean;
}

export const describeGuest = ({ vmid, name }: OtherGuest): string => (name ? `${vmid} (${name})` : String(vmid));

export const drainIdOf = ({ site, host }: HostRef): string => `drain/${FILE_SOURCE}/${site}/${host}`;

export const drainInputSchema = hostAccess.extend({
  /** The ProxmoxCluster as the command was given it, for the commands on the drain's page. */
  cluster: z.strictObject({ namespace: text, name: text }).optional(),
  /** The pool members that are replaced if they cannot move, by workflow id. A person has agreed to each. */
  replace: texts.optional(),
  unprotect: flag.optional(),
  deleteLocalData: flag.optional(),
  /** Those of them that the question marked as having local data. Unset if nobody was asked. */
  withLocalData: texts.optional(),
  /** It goes on from an earlier run, so a host that has been uncordoned since stays so. */
  hasCordoned: flag.optional(),
});
export type DrainInput = z.infer<typeof drainInputSchema>;

export type DrainOutcome = { ref: ObjectRef } & (
  | { action: 'moved'; to?: string }
  | { action: 'replacing' | 'replaced'; pool: string }
  | { action: 'gone' }
  /** One that is down keeps nobody from working on its host. */
  | ({ action: 'stays'; isDown?: boolean } & Explained)
);

/** The memo of a drain or a rebalance holds its outcomes so far under this key. */
export const OUTCOMES_MEMO = 'outcomes';

/** By default from wherever it is, to the host that the scheduler chooses. */
const move = z.strictObject({ ref: objectRefSchema, from: text.optional(), to: text.optional() });
export type Move = z.infer<typeof move>;

export const rebalanceIdOf = (site: string): string => `rebalance/${FILE_SOURCE}/${site}`;

export const rebalanceInputSchema = z.strictObject({ site: text, moves: z.array(move) });
export type RebalanceInput = z.infer<typeof rebalanceInputSchema>;
