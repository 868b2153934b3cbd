import { desiredVmOf } from '../../model/attempt.ts';
import { vmOf, type Attempt } from '../attempt/context.ts';
import type { StepOptions } from '../attempt/step-runner.ts';

export async function uploadSeed(attempt: Attempt, options?: StepOptions): Promise<void> {
  const { input, claim, steps, reporter } = attempt;
  const warnings = await steps.write(
    `Upload the seed to ${claim.placement.host}`,
    (proxmox, notAfter) => proxmox.writeSeed(vmOf(attempt), desiredVmOf(input), notAfter),
    options,
  );
  reporter.warn(warnings);
}

/** For a VM that was found rather than placed, whose claim may name neither a seed nor a storage for one. */
export async function uploadSeedAgain(attempt: Attempt): Promise<void> {
  const { input, claim, steps, reporter, connection } = attempt;
  const { uuid, placement } = claim.current;
  reporter.announce('WritingSeed', `Uploading the seed to ${placement.host}.`);
  claim.useIsoStorage(
    placement.isoStorage ||
      input.spec.cluster.storage.iso ||
      (await steps.read('Find a storage for the seed', (proxmox) =>
        proxmox.findIsoStorage(connection, placement.host),
      )),
  );
  const prepared = await steps.readLocally('Check the Secrets', (proxmox) =>
    proxmox.prepare(input.ref, input.spec, uuid),
  );
  claim.addSeed(prepared.seedFile);
  claim.noteSeed(prepared);
  await reporter.checkpoint();
  await uploadSeed(attempt);
}
