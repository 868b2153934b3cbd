import { z } from 'zod';
import { text } from './schema.ts';

/**
 * Every reason that a machine can show, by what is done about it. Activities fail with one as the failure's type, and
 * `src/workflows/retries.ts` holds the policy for each kind. The codes are stable; docs/promises.md lists their cures.
 */
export const REASONS = {
  /** A step that is under way, or a state that is no fault. */
  progress: [
    'WaitingForWorker',
    'Starting',
    'Placing',
    'StagingImage',
    'WritingSeed',
    'WaitingForBuildSlot',
    'CreatingVm',
    'StartingVm',
    'StoppingVm',
    'DestroyingVm',
    'AwaitingLateWrites',
    'Paused',
    'Migrated',
    'Changing',
    'Migrating',
    'RestartNeeded',
    'StoppedOnRequest',
    'StoppedForMaintenance',
  ],
  /** Ends by itself when the world changes, so it has no deadline. */
  waiting: [
    'NoHostFits',
    'NoVmidFree',
    'WaitingForBootstrapData',
    'WaitingForCredentials',
    'WaitingForOtherCreate',
    'WaitingForTakeover',
    'WaitingToUpload',
    'WaitingForGuest',
    'WaitingForAddress',
    'WaitingForPool',
    'WaitingForApi',
    'NotApplied',
  ],
  /** Nothing was done, and it is likely to work later: back off, with a deadline. */
  passing: [
    'ProxmoxUnreachable',
    'HostOffline',
    'NoQuorum',
    'LockTimeout',
    'VmLocked',
    'StorageOffline',
    'ConfigChanged',
    'TransferFailed',
    'ProxmoxBusy',
    'SecretsUnreadable',
  ],
  /** The write may have landed, or may yet: look before repeating it. */
  unknownOutcome: ['OutcomeUnknown'],
  /** Another VM has the VMID, or may have had the UUID: place again. */
  taken: ['VmidTaken', 'UuidSpent'],
  /** Trying again would change nothing. */
  needsPerson: [
    'AlreadyExists',
    'TakenOver',
    'AddressInUse',
    'RecordOutdated',
    'AuthenticationFailed',
    'UntrustedCertificate',
    'PermissionDenied',
    'LostAccess',
    'WrongCluster',
    'ImageNotFound',
    'ChecksumMismatch',
    'DownloadFailed',
    'ImageUnusable',
    'BakeFailed',
    'VersionSkew',
    'KeysMissing',
    'BackupFailed',
    'AddonRefused',
    'TemplateNotFound',
    'TemplateUnusable',
    'PoolNotFound',
    'InvalidBootstrapData',
    'StorageFull',
    'StorageUnusable',
    'DeadLock',
    'Protected',
    'NeedsConsent',
    'StartFailed',
    'ShutdownTimedOut',
    'NoRoom',
    'CannotChange',
    'CannotMigrate',
    'VolumeBlocked',
    'VmMissing',
    'VmStopped',
    'VmFrozen',
    'AttemptInterrupted',
    'WasReset',
    'Refused',
    'Overtaken',
    'InvalidSpec',
    'ProxmoxRefused',
    'InternalError',
  ],
} as const;

export type ReasonKind = keyof typeof REASONS;
export type Reason = (typeof REASONS)[ReasonKind][number];

export function kindOf(reason: string): ReasonKind | undefined {
  return (Object.keys(REASONS) as ReasonKind[]).find((kind) => (REASONS[kind] as readonly string[]).includes(reason));
}

export const reasonSchema = z.enum(Object.values(REASONS).flat());

export const explainedSchema = z.strictObject({
  reason: reasonSchema,
  /** A sentence with the numbers, and what to do next. */
  message: text,
});
export type Explained = z.infer<typeof explainedSchema>;

/** A failure that is understood. At an activity's edge it becomes an `ApplicationFailure` of type `reason`. */
export class ReasonError extends Error implements Explained {
  readonly reason: Reason;

  constructor(reason: Reason, message: string, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

/** For `catch`: what a failure that is understood says. Any other is thrown on. */
export function explained(error: unknown): Explained {
  if (error instanceof ReasonError) return { reason: error.reason, message: error.message };
  throw error;
}

export const internalError = (error: unknown): Explained => ({
  reason: 'InternalError',
  message: `This is a bug in Slipway; please report it: ${String(error)}`,
});

/** What a pool or a Worker shows while it does not trust its spec. */
export const AWAITS_APPLY: Explained = {
  reason: 'WasReset',
  message:
    'The workflow was reset or started by hand, so its spec may be an old one. It changes nothing until its manifest is applied again.',
};
