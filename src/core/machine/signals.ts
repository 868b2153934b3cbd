// What a machine can be asked, beside `retry`, `delete` and `connection`.
import { z } from 'zod';
import { explainedSchema } from '../reasons.ts';
import { flag, text } from '../schema.ts';
import { APPLY_HELP, applyFields, noData, signal, type DataOf } from '../signals.ts';
import { machineSpecSchema, vmSpecSchema } from './spec.ts';

export const DEFAULT_GRACE_SECONDS = 180;
export const LONGEST_GRACE_SECONDS = 3600;

const shutdown = z.strictObject({
  /** Cut the power if the guest has not shut down in time. */
  force: flag.optional(),
  graceSeconds: z.int().min(0).max(LONGEST_GRACE_SECONDS).optional(),
  /** A member goes down at once and undrained, whatever that costs its cluster. */
  disrupt: flag.optional(),
  /** From a maintenance, which starts it again. */
  forMaintenance: flag.optional(),
});
export type ShutdownRequest = z.infer<typeof shutdown>;

const change = z.strictObject({
  /** Restart the VM if something waits for that. */
  restart: flag.optional(),
  /** Also undo what was changed outside Slipway. */
  fixDrift: flag.optional(),
});
export type ChangeRequest = z.infer<typeof change>;

const replacement = z.strictObject({
  /** That of the new VM. A sender that chooses it keeps it through a reset. */
  uuid: z.guid().optional(),
  /** Default: the one that the machine has. */
  spec: machineSpecSchema.optional(),
  unprotect: flag.optional(),
});
export type ReplaceRequest = z.infer<typeof replacement>;

const migration = z.strictObject({ from: text, to: text.optional() });

/** The parts of its spec that a pool gives a member. The member alone knows the rest, if its template is an old one. */
const update = machineSpecSchema.pick({ cluster: true, ejectSeed: true }).extend({
  secretsChanged: flag.optional(),
  /** For a member that is yet to be built. */
  unbuilt: machineSpecSchema.pick({ scheduling: true, ipPools: true, imageFileUrl: true }).optional(),
  /** To take in place. */
  template: z.strictObject({ vm: vmSpecSchema, revision: text }).optional(),
});
export type MemberUpdate = z.infer<typeof update>;

const SHUTDOWN_HELP = 'It needs no data; {"force": true, "graceSeconds": 60} cuts the power after that long.';

export const MACHINE_SIGNALS = {
  apply: signal('apply', change.extend({ spec: machineSpecSchema, ...applyFields }), APPLY_HELP),
  update: signal('update', update),
  change: signal(
    'change',
    change.nullish(),
    '{"fixDrift": true} undoes changes made outside Slipway; {"restart": true} restarts the VM if a change waits for that.',
  ),
  stop: signal('stop', shutdown.nullish(), `Shuts the VM down, and keeps it so. ${SHUTDOWN_HELP}`),
  start: signal('start', noData, 'Starts the VM. It takes no data.'),
  restart: signal('restart', shutdown.nullish(), `Shuts the VM down, and starts it. ${SHUTDOWN_HELP}`),
  migrate: signal(
    'migrate',
    migration,
    'Moves the VM off a host, such as {"from": "pve1"}, and with "to" onto that host. `slipway drain` sends this.',
  ),
  replace: signal(
    'replace',
    replacement.nullish(),
    'Destroys the VM, and builds another. It needs no data; a protected machine needs {"unprotect": true}.',
  ),
  cancelReplace: signal('cancelReplace', noData, 'Calls off a replacement that still waits. It takes no data.'),
  /** From its pool: it may stop or restart now, or why not yet. */
  turn: signal('turn', z.strictObject({ waitsBecause: text.optional() })),
  pause: signal('pause', flag, 'true holds all work; false lets it go on.'),
  ejectSeed: signal('ejectSeed', noData, 'Ejects and deletes the seed, once the guest has taken it. It takes no data.'),
};

export type PendingSpec = DataOf<typeof MACHINE_SIGNALS.apply>;

/** One that has failed stays on record with its cause, until it is retried or overtaken. */
const failure = explainedSchema.optional();

/** The operations that have been asked for, and are not done yet. */
export const dueOperationsSchema = z
  .strictObject({
    /** `earlier` begins with the spec that the VM last had in full. It may have parts of the others. */
    change: change.extend({
      earlier: z.array(vmSpecSchema),
      failure,
      /** spec.storage has changed, so the boot disk goes there. */
      movesBootDisk: flag.optional(),
    }),
    power: shutdown.extend({
      action: z.enum(['stop', 'start', 'restart']),
      failure,
      /** Set once a member's pool has let it go down. */
      turnEndsAt: z.number().optional(),
      waitsBecause: text.optional(),
    }),
    migration: migration.extend({ failure }),
    replacement: replacement.extend({ failure }),
  })
  .partial();
export type DueOperations = z.infer<typeof dueOperationsSchema>;
export type PowerAction = NonNullable<DueOperations['power']>['action'];
