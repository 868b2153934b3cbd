// One attempt to move a VM off a host, live if it runs. Proxmox moves no VM with a local ISO in its drive, and gives no
// ISO back, so the seed is made again on the new host, and is out of the drive during the move.
import { CancellationScope } from '@temporalio/workflow';
import { storageOf } from '../../core/ids.ts';
import { desiredVmOf, removalOf, type AttemptInput, type AttemptStatus } from '../../core/machine/attempt.ts';
import { logEvent } from '../../core/machine/phases.ts';
import type { MovePlan } from '../../core/machine/vm-plans.ts';
import type { Placement } from '../../core/scheduler/placement.ts';
import { vmOf, type Attempt } from '../attempt/context.ts';
import { afterDoubt, outwaitDoubt } from '../attempt/doubt.ts';
import { operationKind, reviewVm } from '../attempt/operation.ts';
import { canRemakeSeed } from '../attempt/prepare-vm.ts';
import { runAttempt } from '../attempt/run.ts';
import { explain, failure } from '../failures.ts';
import { withRoom } from '../hosts/placement-client.ts';

export function migrateMachine(input: AttemptInput): Promise<AttemptStatus> {
  return runAttempt(migrating, input, async (attempt) => {
    const plan = await planMove(attempt);
    try {
      await withRoom(attempt, plan, async (target) => {
        if (!plan) return;
        if (plan.seed) await takeSeedAlong(attempt, plan.seed, target);
        await migrateVm(attempt, plan, target);
      });
    } catch (error) {
      explain(error);
      await CancellationScope.nonCancellable(() => restoreSeed(attempt).catch(explain));
      throw error;
    }
    await restoreSeed(attempt);
    await reviewVm(attempt);
  });
}

/** Undefined if the VM has left that host already. */
async function planMove(attempt: Attempt): Promise<MovePlan | undefined> {
  const { input, claim, steps } = attempt;
  const { ref, spec } = input;
  const { from = '', to } = input.operation?.migration ?? {};
  await outwaitDoubt(attempt);
  // An earlier attempt may have been cut off with the drive empty.
  await restoreSeed(attempt);
  return steps.read(`See what VM ${claim.placement.vmid} needs`, (proxmox) =>
    proxmox.planMove(vmOf(attempt), { ref, spec, from, to }),
  );
}

async function takeSeedAlong(attempt: Attempt, seed: NonNullable<MovePlan['seed']>, target: Placement): Promise<void> {
  attempt.claim.markEmptied(seed.drive);
  await copySeed(attempt, seed.file, target);
  await attempt.reporter.checkpoint();
  await attempt.steps.write('Eject the seed', (proxmox, notAfter) => proxmox.ejectSeed(vmOf(attempt), notAfter));
}

async function copySeed(attempt: Attempt, file: string, target: Placement): Promise<void> {
  const { input, claim, steps, reporter, connection } = attempt;
  if (!(await canRemakeSeed(attempt))) return reporter.warn([NO_SEED]);
  claim.addSeed(file, target);
  reporter.announce('WritingSeed', `Uploading the seed to ${target.host}.`);
  await reporter.checkpoint();
  const there = { connection, claim: { ...claim.current, placement: target } };
  const warnings = await steps.write(`Upload the seed to ${target.host}`, (proxmox, notAfter) =>
    proxmox.writeSeed(there, desiredVmOf(input), notAfter),
  );
  reporter.warn(warnings);
}

const NO_SEED = 'The VM goes on without a seed, since its Secrets no longer give the one that it booted with.';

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
}

/** Puts the seed of the host that the VM is on back in its drive, and deletes the others. */
async function restoreSeed(attempt: Attempt): Promise<void> {
  const { input, claim, steps, connection } = attempt;
  const { emptiedDrive: drive, seeds } = claim.current;
  if (!drive) return;
  await outwaitDoubt(attempt);
  const vm = await steps.read(`Look for VM ${claim.placement.vmid}`, (proxmox) => proxmox.inspectVm(vmOf(attempt)));
  if (!vm) return;
  claim.markMigrated(vm.host);
  const isos = seeds.filter(({ volid }) => volid.includes(':iso/'));
  const own = isos.find(({ host }) => host === vm.host);
  if (own) {
    await steps.write('Put the seed back', (proxmox, notAfter) =>
      proxmox.insertSeed(vmOf(attempt), { drive, volid: own.volid }, notAfter),
    );
    claim.useIsoStorage(storageOf(own.volid));
  }
  const files = { seeds: isos.filter((seed) => seed !== own), disks: [] };
  if (files.seeds.length > 0) {
    const kept = await steps.write('Delete the seed that is left behind', (proxmox, notAfter) =>
      proxmox.removeFiles(connection, removalOf(input, claim.current, files), notAfter),
    );
    claim.markRemoved(files, kept);
  }
  claim.markEmptied(undefined);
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
