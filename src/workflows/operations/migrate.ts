// One attempt to move a VM off a host, live if it runs. Proxmox moves no VM with a local ISO in its drive, and gives no
// ISO back, so the seed is made again on the new host, and is out of the drive during the move.
import { CancellationScope } from '@temporalio/workflow';
import type { AttemptInput, AttemptStatus } from '../../core/machine/attempt.ts';
import { logEvent } from '../../core/machine/phases.ts';
import type { MovePlan } from '../../core/machine/vm-plans.ts';
import type { BarredHost, Placement } from '../../core/scheduler/placement.ts';
import type { SeedFate } from '../../core/seed/move.ts';
import { vmOf, type Attempt } from '../attempt/context.ts';
import { afterDoubt, outwaitDoubt } from '../attempt/doubt.ts';
import { operationKind, reviewVm } from '../attempt/operation.ts';
import { planSeed, remakeSeed, restoreSeed } from '../attempt/remake-seed.ts';
import { runAttempt } from '../attempt/run.ts';
import { explain, failedFor, failure } from '../failures.ts';
import { withRoom } from '../hosts/placement-client.ts';

type SeedPlan = NonNullable<MovePlan['seed']> & { fate: SeedFate };

/** A cause that lies with the VM fails on every host, and each try may copy its disks. */
const MOST_TARGETS = 3;

export function migrateMachine(input: AttemptInput): Promise<AttemptStatus> {
  return runAttempt(migrating, input, async (attempt) => {
    await moveToAnyTarget(attempt, []);
    await restoreSeed(attempt);
    await reviewVm(attempt);
  });
}

/** A target on which the migration fails is passed over, unless it was asked for. */
async function moveToAnyTarget(attempt: Attempt, refused: BarredHost[]): Promise<void> {
  const plan = await planMove(attempt, refused);
  const seed = plan?.seed && { ...plan.seed, fate: await planSeed(attempt, plan.seed.drive) };
  let tried: string | undefined;
  try {
    await withRoom(attempt, plan, async (target) => {
      if (!plan) return;
      if (seed) await takeSeedAlong(attempt, seed, target);
      tried = target.host;
      await migrateVm(attempt, plan, target);
    });
  } catch (error) {
    const { message } = explain(error);
    await CancellationScope.nonCancellable(() => restoreSeed(attempt).catch(explain));
    const mayTryAnother = !plan?.request.existing?.host && refused.length + 1 < MOST_TARGETS;
    if (!tried || !mayTryAnother || !failedFor(error, 'CannotMigrate', 'StorageFull')) throw error;
    const failed: BarredHost = { host: tried, reason: 'MigrationFailed', detail: `${tried} has been tried` };
    await moveToAnyTarget(attempt, [...refused, failed]).catch((next: unknown) => {
      throw failedFor(next, 'NoRoom') ? error : next;
    });
    attempt.reporter.warn([`It could not move to ${tried}. ${message}`]);
  }
}

/** Undefined if the VM has left that host already. */
async function planMove(attempt: Attempt, refused: BarredHost[]): Promise<MovePlan | undefined> {
  const { input, claim, steps } = attempt;
  const { ref, spec } = input;
  const { from = '', to } = input.operation?.migration ?? {};
  await outwaitDoubt(attempt);
  // An earlier attempt may have been cut off with the drive empty.
  await restoreSeed(attempt);
  return steps.read(`See what VM ${claim.placement.vmid} needs`, (proxmox) =>
    proxmox.planMove(vmOf(attempt), { ref, spec, from, to, refused }),
  );
}

async function takeSeedAlong(attempt: Attempt, seed: SeedPlan, target: Placement): Promise<void> {
  attempt.claim.markEmptied(seed.drive);
  if (seed.fate === 'remake') await remakeSeed(attempt, seed.file, target);
  else await attempt.reporter.checkpoint();
  await attempt.steps.write('Eject the seed', (proxmox, notAfter) => proxmox.ejectSeed(vmOf(attempt), notAfter));
}

async function migrateVm(attempt: Attempt, { request }: MovePlan, to: Placement): Promise<void> {
  const { claim, steps, reporter } = attempt;
  const from = request.existing?.placement ?? claim.placement;
  reporter.announce('Migrating', `Migrating VM ${from.vmid} from ${from.host} to ${to.host}.`);
  const { vm, warnings } = await steps.write(
    `Migrate VM ${from.vmid} to ${to.host}`,
    (proxmox, notAfter) => proxmox.migrateVm(vmOf(attempt), { from, to }, notAfter),
    afterDoubt(attempt),
  );
  reporter.warn(warnings);
  if (vm.host === from.host)
    throw failure({ reason: 'CannotMigrate', message: `VM ${vm.vmid} has stayed on ${vm.host}.` });
  claim.markMoved(vm);
  const standIns = vm.host === to.host ? Object.entries(to.targetStorages ?? {}) : [];
  reporter.warn(standIns.map(([old, next]) => `Its disks of ${old} are now on ${next}, which ${to.host} has instead.`));
}

export const migrating = operationKind('migrate', {
  opening: (operation) => ({
    reason: 'Migrating',
    message: `Finding a host other than ${operation?.migration?.from}.`,
  }),
  afterwards(record, { claim }, { migration }) {
    logEvent(record, 'Moved', `From ${migration?.from} to ${claim?.placement.host}.`, Date.now());
  },
  // A VM that has stayed is the drain's to report. The machine has failed only if its seed is not yet in order.
  afterFailure({ due, claim }) {
    if (due.migration?.failure && !claim?.emptiedDrive) due.migration = undefined;
  },
});
