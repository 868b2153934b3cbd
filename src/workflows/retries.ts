// The activities' retry policies and the workflows' pauses, by kind of work and kind of failure (src/core/reasons.ts).
import type { ActivityOptions } from '@temporalio/workflow';
import { REASONS } from '../core/reasons.ts';

/** Failures that the server must not retry, because the workflow has something to decide or to say. */
const FOR_THE_WORKFLOW = [...REASONS.waiting, ...REASONS.unknownOutcome, ...REASONS.taken, ...REASONS.needsPerson];

/** A few quick retries of passing failures. After those, the step runner shows the reason and backs off. */
const QUICK_RETRIES = { initialInterval: 500, maximumAttempts: 3, nonRetryableErrorTypes: FOR_THE_WORKFLOW };

/** Reads of Proxmox. A lost worker is noticed by its heartbeat. */
export const PROXMOX_READ = {
  startToCloseTimeout: '5m',
  heartbeatTimeout: '20s',
  retry: QUICK_RETRIES,
} satisfies ActivityOptions;

/** The same as a local activity, which has no heartbeat. */
export const PROXMOX_LOCAL_READ = { startToCloseTimeout: '2m', retry: QUICK_RETRIES } satisfies ActivityOptions;

/**
 * Writes to Proxmox, each followed to the end of its task. One that timed out may still land, so the server never
 * repeats one: the workflow does, once it has recorded the doubt.
 */
export const PROXMOX_WRITE = {
  startToCloseTimeout: '2h',
  heartbeatTimeout: '20s',
  cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  retry: { maximumAttempts: 1 },
} satisfies ActivityOptions;

/** In milliseconds: a write is sent within `send` or not at all, and is in its host's queue within `land` more. */
export const WRITE_WINDOW = { send: 15_000, land: 35_000 };

/** In milliseconds: for how long a write of unknown outcome is heeded, and its VMID is then kept out of use. */
export const LATE_WRITES = { heeded: 60 * 60_000, quarantine: 5 * 60_000 };

/** Watches such a VMID. If Proxmox cannot be read for a day, `slipway orphans` is what finds the VM. */
export const SWEEP = {
  scheduleToCloseTimeout: '1d',
  heartbeatTimeout: '20s',
  retry: { initialInterval: '10s', maximumInterval: '5m' },
} satisfies ActivityOptions;

/** Asks a booting guest for its addresses. Retries add no history. */
export const GUEST_AGENT = {
  scheduleToCloseTimeout: '20m',
  heartbeatTimeout: '20s',
  retry: { initialInterval: '1s', maximumInterval: '15s', nonRetryableErrorTypes: ['PermissionDenied'] },
} satisfies ActivityOptions;

/** Reads what was applied, and asks Temporal. What still fails after a minute is shown to whoever started it. */
export const PROVISION_READ = {
  startToCloseTimeout: '5m',
  heartbeatTimeout: '20s',
  retry: { initialInterval: '1s', maximumAttempts: 7 },
} satisfies ActivityOptions;

/** Watches a bake, which ends it by its own deadline. A worker that is lost meanwhile costs nothing. */
export const BAKE = {
  startToCloseTimeout: '1d',
  heartbeatTimeout: '20s',
  retry: {
    initialInterval: '1s',
    maximumInterval: '10s',
    nonRetryableErrorTypes: [...REASONS.needsPerson, 'HostOffline'],
  },
} satisfies ActivityOptions;

/** A step of a KubernetesCluster. What fails in the end goes to its status, and a later round repeats it. */
export const KUBERNETES_STEP = { ...PROXMOX_READ, startToCloseTimeout: '30m' } satisfies ActivityOptions;

/** In milliseconds: when a KubernetesCluster looks again unasked, and for how long it leaves a step that has failed. */
export const KUBERNETES_RECHECK = {
  share: 0.05,
  soonest: 1_000,
  latest: 60_000,
  afterFailure: 30_000,
  backup: 10 * 60_000,
};

/** Runs for as long as it takes, on whichever worker is alive. */
export const LASTING = {
  startToCloseTimeout: '365d',
  heartbeatTimeout: '20s',
  retry: { initialInterval: '1s', maximumInterval: '10s' },
} satisfies ActivityOptions;

/** A look at a host, which first waits for migrations of any length. What fails in the end is shown. */
export const HOST_READ = { ...LASTING, retry: { ...QUICK_RETRIES, maximumAttempts: 5 } } satisfies ActivityOptions;

/** The command of `maintain --run`. A client that is lost leaves it to the next, and nothing cuts a running one short. */
export const HOST_COMMAND = { ...LASTING, cancellationType: 'WAIT_CANCELLATION_COMPLETED' } satisfies ActivityOptions;

/** A command that takes longer may have lost the computer that ran it. */
export const COMMAND_PATIENCE_MS = 30 * 60_000;

/** A command may end by rebooting its host, which shows only some seconds later. */
export const AFTER_COMMAND_MS = 10_000;

/** A host that is asked to reboot first gives its guests three minutes to shut down. */
export const REBOOT_PATIENCE_MS = 10 * 60_000;

/** Runs without end. It is all that an idle worker does, so it heartbeats seldom. */
export const OBSERVATION = { ...LASTING, heartbeatTimeout: '60s' } satisfies ActivityOptions;

/** Calls to Kubernetes or Temporal, which ride out an outage of any length. */
export const THROUGH_OUTAGES = {
  startToCloseTimeout: '30s',
  retry: { initialInterval: '500ms', maximumInterval: '30s' },
} satisfies ActivityOptions;

/** A read that only adds detail, and that nothing should wait long for. */
export const BEST_EFFORT = { scheduleToCloseTimeout: '10s', retry: { maximumAttempts: 1 } } satisfies ActivityOptions;

/** An owner's calls to all its children or Nodes at once, which take as long as the pool is large. */
export const POOL_ROUNDS = {
  ...THROUGH_OUTAGES,
  startToCloseTimeout: '10m',
  heartbeatTimeout: '20s',
} satisfies ActivityOptions;

/**
 * When a pool looks again unasked: after this share of the time since it last changed, within these bounds. `idle` is
 * the latest for one that is `Ready`, and has no Nodes to read.
 */
export const POOL_RECHECK = { share: 0.1, soonest: 1_000, latest: 60_000, idle: 10 * 60_000 };

/** In milliseconds. A restore leaves a longer gap than this between two rounds of a pool, which then looks at its VMs. */
export const SURVEY_AFTER_MS = { usual: 3_000, large: 20_000 };

/** How the step runner repeats a step, in milliseconds. Waits have no deadline; passing failures have. */
export const BACKOFF = { first: 1_000, longest: 30_000, deadline: 15 * 60_000 };

/** The pauses of a new VM whose address is on another that may be new too, and would then be removed. */
export const ADDRESS_RIVAL_PAUSES_MS = [1_000, 2_000, 4_000, 8_000, 15_000];

/** How soon a request to a shared workflow, or a lease, is sent again, in case that workflow was terminated. */
export const REMINDER = { first: 30_000, longest: 60_000 };

/** A deletion that could not finish is tried again by itself. */
export const DELETE_AGAIN = { first: 10_000, longest: 10 * 60_000 };

/** When a ManagedOSImage is looked at again without a nudge. No watch reports that a missing right was granted. */
export const OS_IMAGE_RECHECK = { unwatched: 30_000, idle: 4 * 60 * 60_000 };

/** How long a child's workflow takes to complete after its last report. */
export const CHILD_ENDING_MS = 250;

/** When Cluster API's objects are looked at again without a nudge. */
export const CLUSTER_API_RECHECK = { unwatched: 30_000, idle: 4 * 60 * 60_000 };

/** A step of a Gardener Worker. What fails in the end goes to the Worker's status, and the whole run is repeated. */
export const GARDENER_STEP = {
  startToCloseTimeout: '10m',
  heartbeatTimeout: '20s',
  retry: { initialInterval: 500, maximumAttempts: 4 },
} satisfies ActivityOptions;

/** In milliseconds. As in Gardener, a `wait` for machines that runs out is reported as an error, and then goes on. */
export const GARDENER_TIMING = {
  wait: 5 * 60_000,

  again: { first: 2_000, longest: 60_000 },
  idle: 2 * 60 * 60_000,
};

/** A command waits for the answer, and can do without it. */
export const STORE_CHECK = {
  startToCloseTimeout: '5s',
  allowEagerDispatch: false,
  retry: { maximumAttempts: 1 },
} satisfies ActivityOptions;

/** One round of tries takes four minutes. The next also has the events that came meanwhile. */
export const WEBHOOK_POST = {
  startToCloseTimeout: '20s',
  retry: { initialInterval: '1s', maximumInterval: '1m', maximumAttempts: 10 },
} satisfies ActivityOptions;

/** In milliseconds. A message goes once no event has come for a while. */
export const WEBHOOK = {
  quiet: 3_000,
  quietAfterHost: 15_000,
  gatherAtMost: 45_000,
  linger: 60_000,
  giveUpAfter: 3 * 24 * 60 * 60_000,
};
