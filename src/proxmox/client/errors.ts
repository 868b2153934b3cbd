import { ReasonError, type Reason } from '../../core/reasons.ts';

/** What a caller may want to react to, where the reason alone is too coarse. */
export type ProxmoxErrorCode =
  | 'NoSuchVm'
  | 'NoSuchStorage'
  | 'NoSuchVolume'
  | 'NoSuchPool'
  | 'VmidInUse'
  | 'VmidRangeFull'
  | 'AlreadyRunning'
  | 'HotplugFailed'
  | 'HaAsWanted'
  | 'PoolJoinFailed'
  | 'TagRefused';

interface Rule {
  text: RegExp;
  reason: Reason;
  code?: ProxmoxErrorCode;
  /** A function gets the first group of `text`. */
  cure?: string | ((subject: string) => string);
}

/** The doctor foresees these three, and names the same cures. */
export const CURES = {
  pool: (pool: string): string => `Create it with \`pveum pool add ${pool}\`, or correct options.pool.`,
  tags:
    'Slipway finds its VMs by tags of its own making. Allow those with `pvesh set /cluster/options --user-tag-access ' +
    'user-allow=free`, and keep registered tags out of options.tags.',
  kvm: "Turn on virtualisation in the host's firmware, or nesting in its hypervisor; or set options.kvm: false, which is slow.",
};

/** A tool may say any of these in a task's log, while the task ends with no more than that tool's exit code. */
const CAUSES: Rule[] = [
  {
    text: /not enough free space|out of space|greater than available space|No space left|insufficient free space|Disk quota exceeded/i,
    reason: 'StorageFull',
    cure: 'Free some space there, or name another storage, then retry.',
  },
  {
    text: /storage '[^']*' is (not online|disabled|not available on node)|(can't|unable to|could not) activate storage|mount error|connection check for storage|no such volume group|rbd.*error connecting/,
    reason: 'StorageOffline',
    cure: 'Mount or enable the storage on that host; `pvesm status` shows its state.',
  },
];

/** These say only which step failed. */
const STEPS: Rule[] = [
  {
    text: /migration (aborted|problems)|cannot migrate|can't migrate|Cannot live-migrate|'ha-manager migrate /,
    reason: 'CannotMigrate',
    cure: 'Fix the cause, and drain the host again.',
  },
  {
    text: /download failed|failed to verify file/,
    reason: 'DownloadFailed',
    cure: 'Check that the host can fetch image.url and that image.format is right, then retry.',
  },
  {
    text: /^import failed/,
    reason: 'TransferFailed',
    cure: 'If this lasts, check the storage, and SSH between the hosts.',
  },
  { text: /got no worker upid|got timeout/, reason: 'ProxmoxBusy', cure: "If this lasts, look at the host's load." },
  {
    text: /start failed|vcpus allowed per VM/,
    reason: 'StartFailed',
    cure: 'Fix the cause on the host or in the manifest, then retry.',
  },
];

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
  { text: /unable to get any free VMID/, reason: 'NoVmidFree', code: 'VmidRangeFull' },
  { text: /VM \d+ already running/, reason: 'ConfigChanged', code: 'AlreadyRunning' },
  { text: /resource ID '.*' already defined|not HA managed/, reason: 'ConfigChanged', code: 'HaAsWanted' },
  { text: /no such job '/, reason: 'ConfigChanged' },
  {
    text: /can't move a disk with snapshots/,
    reason: 'CannotChange',
    cure: "Delete the VM's snapshots with `qm delsnapshot`, then retry.",
  },
  { text: /hotplug problem/, reason: 'ProxmoxRefused', code: 'HotplugFailed' },
  {
    text: /VM quit\/powerdown failed|VM is paused - cannot shutdown/,
    reason: 'ShutdownTimedOut',
    cure: 'Give the guest longer with --grace, or add --force to cut its power.',
  },
  { text: /can't add VM \d+ to pool/, reason: 'LockTimeout', code: 'PoolJoinFailed' },
  { text: /pool '([^']*)' does not exist/, reason: 'PoolNotFound', code: 'NoSuchPool', cure: CURES.pool },
  { text: /no such cluster node/, reason: 'HostOffline', cure: 'Join it to the cluster again, or use another host.' },
  {
    text: /no quorum|unable to open file '\/etc\/pve\/.*Permission denied/,
    reason: 'NoQuorum',
    cure: 'Bring more than half of the hosts back.',
  },
  {
    text: /can't lock file|got lock request timeout|locked command timed out/,
    reason: 'LockTimeout',
    cure: "If this lasts, look for a hung task in the host's task list, or lower slipway/builds-per-storage.",
  },
  {
    text: /VM is locked/,
    reason: 'VmLocked',
    cure: 'If no backup, snapshot or migration is running, lift the lock with `qm unlock`.',
  },
  {
    text: /checksum miss?match \(file change|detected modified configuration|is running - destroy failed/,
    reason: 'ConfigChanged',
  },
  {
    text: /checksum mismatch: got/,
    reason: 'ChecksumMismatch',
    cure: 'The file behind the URL is not the one described: correct image.checksum, or use a URL that never changes.',
  },
  ...CAUSES,
  {
    text: /storage '[^']*' does not exist|No such storage/,
    reason: 'StorageUnusable',
    code: 'NoSuchStorage',
    cure: '`slipway doctor` shows how to set the storage up.',
  },
  {
    text: /storage '[^']*' (is not configured|does not support)|can't upload to/,
    reason: 'StorageUnusable',
    cure: '`slipway doctor` shows how to set the storage up.',
  },
  {
    text: /failed to stat '(?!\/var\/tmp)|volume \S+ does not exist|no such logical volume|no zvol device link/,
    reason: 'ProxmoxRefused',
    code: 'NoSuchVolume',
    cure: 'If it was removed by mistake, put it back; then retry.',
  },
  { text: /Sys\.Modify for modifying tag/, reason: 'PermissionDenied', code: 'TagRefused', cure: CURES.tags },
  {
    text: /Permission check failed/,
    reason: 'PermissionDenied',
    cure: 'Grant it to the token and to its user (`slipway doctor` prints the commands), then retry.',
  },
  {
    text: /[Oo]nly root (can|may)/,
    reason: 'PermissionDenied',
    cure: 'No token may do that. Take the setting out of the template or the manifest, then retry.',
  },
  { text: /protection mode enabled/, reason: 'Protected', cure: 'Lift the protection in its Options, then retry.' },
  { text: /KVM virtualisation configured, but not available/, reason: 'StartFailed', cure: CURES.kvm },
];

const UNRECOGNISED: Rule = { text: /$/, reason: 'ProxmoxRefused', cure: 'Fix the cause, then retry.' };

/** A refusal by Proxmox, in a reply or as the end of a task. */
export class ProxmoxError extends ReasonError {
  readonly code: ProxmoxErrorCode | undefined;
  /** Proxmox's own words. */
  readonly text: string;
  /** The failed task's log. */
  readonly log: string[];

  /** `what` is the request or task. */
  constructor(what: string, text: string, log: string[] = []) {
    const cause = tellingLine(log, text);
    const matching = (rules: Rule[], said: string): Rule | undefined => rules.find((rule) => rule.text.test(said));
    const rule = matching(RULES, text) ?? matching(CAUSES, cause) ?? matching(STEPS, text) ?? UNRECOGNISED;
    const cure = typeof rule.cure === 'function' ? rule.cure(rule.text.exec(text)?.[1] ?? '') : rule.cure;
    super(rule.reason, `${what} failed: ${text.replace(/\.$/, '')}${cause && ` (${cause})`}.${cure ? ` ${cure}` : ''}`);
    this.code = rule.code;
    this.text = text;
    this.log = log;
  }
}

const COMPLAINT =
  /error|fail|unable|cannot|can't|could not|denied|refused|not found|no such|does not|timed out|^kvm: /i;

/** The line of a failed task's log that says more than its exit text. Later complaints mostly follow from the first. */
function tellingLine(log: string[], exit: string): string {
  const lines = log
    .map((line) => line.replace(/(https?:\/\/[^\s?]+)\?\S*/g, '$1').trim())
    .filter(
      (line) => line && !/^(TASK |WARN: |update VM |downloading |--\d)|warning/i.test(line) && !exit.includes(line),
    );
  const known = lines.find((line) => CAUSES.some(({ text }) => text.test(line)));
  const last = exit.includes('exited with code') ? lines.at(-1) : undefined;
  return (known ?? lines.find((line) => COMPLAINT.test(line)) ?? last ?? '').replace(/\.$/, '').slice(0, 300);
}

export const hostOffline = (host: string, why: string): ReasonError =>
  new ReasonError(
    'HostOffline',
    `Host ${host} cannot be reached (${why}). Bring it back online, or, if it is gone for good, run \`pvecm delnode ${host}\`.`,
  );

export const hasCode = (error: unknown, code: ProxmoxErrorCode): error is ProxmoxError =>
  error instanceof ProxmoxError && error.code === code;

export const hasReason = (error: unknown, ...reasons: Reason[]): error is ReasonError =>
  error instanceof ReasonError && reasons.includes(error.reason);

/** For `catch`: turns the expected refusals into undefined. */
export const ignoring =
  (...expected: (ProxmoxErrorCode | Reason)[]) =>
  (error: unknown): undefined => {
    if (expected.some((one) => hasCode(error, one as ProxmoxErrorCode) || hasReason(error, one as Reason)))
      return undefined;
    throw error;
  };
