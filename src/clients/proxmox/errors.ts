import { ReasonError, type Reason } from '../../model/reasons.ts';

/** What a caller may want to react to, where the reason alone is too coarse. */
export type ErrorCode = 'NoSuchVm' | 'VmidInUse' | 'AlreadyRunning' | 'PoolJoinFailed';

interface Rule {
  text: RegExp;
  reason: Reason;
  code?: ErrorCode;
  cure?: string;
}

// Proxmox answers nearly every failure with status 500, so only the text tells them apart. The first match wins.
const RULES: Rule[] = [
  { text: /^unexpected status|received interrupt|interrupted by signal/, reason: 'OutcomeUnknown' },
  {
    text: /Configuration file '.*' does not exist|unable to find configuration file for VM/,
    reason: 'ConfigChanged',
    code: 'NoSuchVm',
  },
  {
    text: /(VM|CT) \d+ already exists|config file already exists|atomic file .* failed: File exists/,
    reason: 'VmidTaken',
    code: 'VmidInUse',
  },
  { text: /VM \d+ already running/, reason: 'ConfigChanged', code: 'AlreadyRunning' },
  { text: /can't add VM \d+ to pool/, reason: 'LockTimeout', code: 'PoolJoinFailed' },
  { text: /no quorum|unable to open file '\/etc\/pve\/.*Permission denied/, reason: 'NoQuorum' },
  { text: /can't lock file|got lock request timeout|locked command timed out/, reason: 'LockTimeout' },
  { text: /VM is locked/, reason: 'VmLocked' },
  { text: /checksum miss?match \(file change|is running - destroy failed/, reason: 'ConfigChanged' },
  {
    text: /checksum mismatch: got/,
    reason: 'ChecksumMismatch',
    cure: 'The file behind the URL is not the one described: correct image.checksum, or use a URL that never changes.',
  },
  {
    text: /not enough free space|out of space|No space left|insufficient free space/i,
    reason: 'StorageFull',
    cure: 'Free some space there, or name another storage, then retry.',
  },
  {
    text: /download failed|failed to verify file/,
    reason: 'DownloadFailed',
    cure: 'Check that the host can fetch image.url and that image.format is right, then retry.',
  },
  { text: /is not online|can't activate storage/, reason: 'StorageOffline' },
  {
    text: /storage '.*' (does not exist|is disabled|is not available|is not configured|does not support)|can't upload to/,
    reason: 'StorageUnusable',
    cure: '`slipway doctor` shows how to set the storage up.',
  },
  {
    text: /Permission check failed|only root can|Only root/,
    reason: 'PermissionDenied',
    cure: 'Grant it to the token and to its user (`slipway doctor` prints the commands), then retry.',
  },
  { text: /protection mode enabled/, reason: 'Protected' },
  { text: /^import failed/, reason: 'TransferFailed' },
  { text: /got no worker upid|got timeout/, reason: 'ProxmoxBusy' },
  {
    text: /start failed|vcpus allowed per VM/,
    reason: 'StartFailed',
    cure: 'Mend that on the host, or correct the manifest, then retry.',
  },
];

const UNRECOGNISED: Omit<Rule, 'text'> = { reason: 'ProxmoxRefused', cure: 'Mend that, then retry.' };

/** A refusal by Proxmox, in a reply or as the end of a task. */
export class ProxmoxError extends ReasonError {
  readonly code: ErrorCode | undefined;
  /** Proxmox's own words. */
  readonly text: string;
  /** The failed task's log. */
  readonly log: string[];

  /** `what` is the request or task; `cause` is the part of a task's log that says more than its exit text. */
  constructor(what: string, text: string, { log = [], cause }: { log?: string[]; cause?: string } = {}) {
    const { reason, code, cure } = RULES.find((rule) => rule.text.test(text)) ?? UNRECOGNISED;
    const said = `${text.replace(/\.$/, '')}${cause ? ` (${cause})` : ''}`;
    super(reason, `${what} failed: ${said}.${cure ? ` ${cure}` : ''}`);
    this.code = code;
    this.text = text;
    this.log = log;
  }
}

export const hasCode = (error: unknown, code: ErrorCode): error is ProxmoxError =>
  error instanceof ProxmoxError && error.code === code;

export const hasReason = (error: unknown, ...reasons: Reason[]): error is ReasonError =>
  error instanceof ReasonError && reasons.includes(error.reason);

/** For `catch`: turns one expected refusal into undefined. */
export const ignoring =
  (expected: ErrorCode | Reason) =>
  (error: unknown): undefined => {
    if (hasCode(error, expected as ErrorCode) || hasReason(error, expected as Reason)) return undefined;
    throw error;
  };
