// What a maintenance is asked, and what it shows. It takes the hosts of one site in turn.
import { z } from 'zod';
import { connectionSchema } from '../connection.ts';
import { FILE_SOURCE, objectRefSchema } from '../ids.ts';
import { nothing, flag, number, numbers, text, texts } from '../schema.ts';
import { signal } from '../signals.ts';

/** One for each site, so that two hosts are never down at once. */
export const maintenanceIdOf = (site: string): string => `maintain/${FILE_SOURCE}/${site}`;

/** As `slipway retry` takes it. */
export const MAINTENANCE_PREFIX = 'maintenance/';

/** Why a maintenance waits or halts. docs/maintenance.md lists the reasons. */
export interface Obstacle {
  reason: string;
  message: string;
}

const consent = z.strictObject({
  /** The machines that are shut down if they do not move, by workflow id. */
  shutDown: texts,
  /** Other people's guests that may go down with a reboot, by VMID. */
  otherGuests: numbers,
  /** Members go down at once and undrained, whatever that costs their cluster. */
  disrupt: flag.optional(),
});
/** What a person has seen in the plan, and agreed to. */
export type MaintenanceConsent = z.infer<typeof consent>;

/** All that it takes to put one host back as it was. Each entry is made before the step that it describes. */
const turn = z.strictObject({
  host: text,
  /** Someone else has cordoned it too, so it stays cordoned. */
  wasCordoned: flag,
  activeStorages: texts,
  /** The machines that were found on it. */
  machines: z.array(objectRefSchema),
  /** Those that it has asked to stop. `wasAvailable` is set for a member that its pool counted on. */
  stopped: z.array(z.strictObject({ ref: objectRefSchema, wasAvailable: flag })),
  /** The host's uptime at a moment just before its reboot was asked for. */
  reboot: z.strictObject({ uptime: number, at: number }).optional(),
});
export type HostTurn = z.infer<typeof turn>;
export type RebootMark = NonNullable<HostTurn['reboot']>;

export const maintenanceSchema = z.strictObject({
  site: text,
  clusterId: text,
  connection: connectionSchema,
  namespace: text,
  cluster: text,
  hosts: texts.min(1),
  reboot: flag,
  /** The queue on which a client takes the command of `--run`. The command itself stays on that computer. */
  commandQueue: text.optional(),
  consent,
  done: texts,
  /** Those of them that stay cordoned, and so have not got their machines back. */
  keptCordoned: texts.optional(),
  turn: turn.optional(),
  /** The machines that have not gone back to their hosts, and why. */
  displaced: z.array(z.strictObject({ ref: objectRefSchema, host: text, message: text })),
  warnings: texts.optional(),
  /** Counts its halts and its waits for a person. */
  pauses: number,
});
/** Its input, and what one run hands to the next. */
export type Maintenance = z.infer<typeof maintenanceSchema>;

const staying = z.strictObject({ ref: objectRefSchema, reason: text, message: text });
export type Staying = z.infer<typeof staying>;

export const maintenanceStatusSchema = maintenanceSchema.extend({
  phase: z.enum(['Maintaining', 'Waiting', 'Halted', 'Done', 'Cancelled']),
  reason: text.nullable(),
  message: text,
  /** While it is halted for them: the machines that still run on the host, and why each has not moved. */
  staying: z.array(staying).optional(),
});
export type MaintenanceStatus = z.infer<typeof maintenanceStatusSchema>;

export const WAITING_FOR_PERSON = 'WaitingForPerson';

export const GO_ON_SIGNAL = signal(
  'retry',
  // With `pause` it ends only that one, so that a late answer cannot skip the next host.
  z.strictObject({ pause: number.optional(), consent: consent.optional() }).nullish(),
  'Goes on after a halt, or says that the work on the host is done. It needs no data.',
);

/** Someone has cordoned this host. */
export const KEEP_CORDONED_SIGNAL = signal('keepCordoned', text);

/** Says that its sender directs the maintenance from now on, so that events name them. */
export const TAKE_OVER_SIGNAL = signal('takeOver', nothing);

/** The activity that a client runs. It gives `problem` if the command has failed. */
export interface CommandActivities {
  runCommand: (host: { name: string; address: string }) => Promise<{ problem?: string }>;
}

export const hostsLeft = ({ hosts, done }: Maintenance): string[] => hosts.filter((host) => !done.includes(host));

const flagFor = (namespace: string): string => (namespace === 'default' ? '' : ` -n ${namespace}`);

type Named = Pick<Maintenance, 'cluster' | 'namespace'>;

export const retryCommandOf = ({ cluster, namespace }: Named): string =>
  `slipway retry ${MAINTENANCE_PREFIX}${cluster}${flagFor(namespace)}`;

export const cancelCommandOf = ({ cluster, namespace }: Named): string =>
  `slipway maintain --cancel --cluster ${cluster}${flagFor(namespace)}`;
