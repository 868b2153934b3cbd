// One attempt to bring a built VM in line with its spec. It starts and stops nothing: a restart is an attempt of its own.
import { desiredVmOf, type AttemptInput, type AttemptStatus } from '../../core/machine/attempt.ts';
import { seedMtusOf } from '../../core/machine/field-changes.ts';
import { acceptPower } from '../../core/machine/operations.ts';
import { logEvent } from '../../core/machine/phases.ts';
import type { ChangePlan, DiskChange, SettingsChange } from '../../core/machine/vm-plans.ts';
import { formatSize } from '../../core/sizes.ts';
import { vmOf, type Attempt } from '../attempt/context.ts';
import { afterDoubt } from '../attempt/doubt.ts';
import { operationKind, reviewVm } from '../attempt/operation.ts';
import { runAttempt } from '../attempt/run.ts';
import { changeVolumes } from '../attempt/volumes.ts';
import { withRoom } from '../hosts/placement-client.ts';

export function changeMachine(input: AttemptInput): Promise<AttemptStatus> {
  return runAttempt(changing, input, async (attempt) => {
    const plan = await planChange(attempt);
    const { settings, disks, volumes, ha } = plan;
    await withRoom(attempt, plan.room, async () => {
      // Protection forbids a detach, so it is lifted before one and set after.
      const protects = input.spec.vm.options.protection === true;
      if (settings && !protects) await changeSettings(attempt, settings);
      if (disks.length + volumes.length > 0) await changeDisks(attempt, plan);
      if (settings && protects) await changeSettings(attempt, settings);
    });
    attempt.claim.hold(plan.held);
    await writeHeld(attempt);
    if (ha !== undefined) await setHa(attempt, ha);
    await reviewVm(attempt);
  });
}

async function planChange(attempt: Attempt): Promise<ChangePlan> {
  const { input, claim, steps, reporter } = attempt;
  const { ref, spec, mayHaveVm, operation: { change = { earlier: [] }, stoppedOnRequest } = {} } = input;
  claim.noteSeedMtus(seedMtusOf(change.earlier[0] ?? spec.vm));
  const plan = await steps.read(`Compare VM ${claim.placement.vmid} with its spec`, (proxmox) =>
    proxmox.planChange(vmOf(attempt), { ref, spec, mayHaveVm, change, stoppedOnRequest }),
  );
  reporter.warn(plan.warnings);
  reporter.noteOutcome({ changed: plan.changed });
  if (plan.changed.length > 0) reporter.announce('Changing', `Changing ${plan.changed.join('; ')}.`);
  return plan;
}

async function changeSettings(attempt: Attempt, change: SettingsChange): Promise<void> {
  const warnings = await attempt.steps.write('Change the settings', (proxmox, notAfter) =>
    proxmox.changeSettings(vmOf(attempt), { desired: desiredVmOf(attempt.input), change }, notAfter),
  );
  attempt.reporter.warn(warnings);
}

/** Makes the changes to NICs that have waited for the VM to be down, if it is. */
export async function writeHeld(attempt: Attempt): Promise<void> {
  const { claim, steps } = attempt;
  if (!claim.current.held) return;
  const isWritten = await steps.write('Change the NICs', (proxmox, notAfter) =>
    proxmox.writeHeld(vmOf(attempt), notAfter),
  );
  if (isWritten) claim.hold(undefined);
}

async function changeDisks(attempt: Attempt, plan: ChangePlan): Promise<void> {
  const { disks, volumes, extraDrives, lastingDrives } = plan;
  const { claim, steps, reporter } = attempt;
  claim.useExtraDrives(extraDrives);
  await reporter.checkpoint(); // A new disk's drive is durable before it is allocated, so no later try adds a second.
  for (const change of disks) {
    const warnings = await steps.write(
      summaryOf(change),
      (proxmox, notAfter) => proxmox.changeDisk(vmOf(attempt), change, notAfter),
      // A move holds the VM's lock for as long as it copies.
      change.to === 'move' ? afterDoubt(attempt) : {},
    );
    reporter.warn(warnings);
  }
  reporter.warn(await changeVolumes(attempt, volumes));
  claim.useExtraDrives(lastingDrives);
}

function summaryOf(change: DiskChange): string {
  if (change.to === 'grow') return `Grow ${change.drive} to ${formatSize(change.bytes)}`;
  if (change.to === 'move') return `Move ${change.drive} to ${change.storage}`;
  if (change.to === 'tune') return `Set ${change.option} of ${change.drive}`;
  return change.to === 'add' ? `Add a disk of ${change.disk.size} as ${change.drive}` : `Detach ${change.drive}`;
}

const setHa = (attempt: Attempt, wanted: boolean): Promise<void> =>
  attempt.steps.write(wanted ? 'Make it an HA resource' : 'Take it out of HA', (proxmox, notAfter) =>
    proxmox.setHa(vmOf(attempt), wanted, notAfter),
  );

export const changing = operationKind('change', {
  opening: () => ({ reason: 'Changing', message: 'Comparing the VM with its spec.' }),
  afterwards(record, { changed = [] }, { change }) {
    const { status, due } = record;
    if (changed.length > 0) logEvent(record, 'Changed', `${changed.join('; ')}.`, Date.now());
    if (change?.restart && status.restartNeeded && (!due.power || due.power.failure)) acceptPower(record, 'restart');
    if (changed.some((text) => /networkDevice/i.test(text))) due.addresses = true;
  },
});
