// The steps by which a VM keeps the seed that it has booted from, wherever it goes.
import { storageOf } from '../../core/ids.ts';
import { desiredVmOf, removalOf } from '../../core/machine/attempt.ts';
import type { FileRef } from '../../core/machine/claim.ts';
import type { Placement } from '../../core/scheduler/placement.ts';
import type { SeedFate } from '../../core/seed/move.ts';
import { failedFor, failure } from '../failures.ts';
import { vmOf, type Attempt } from './context.ts';
import { outwaitDoubt } from './doubt.ts';

/** Fails if the VM must stay with its seed. */
export const planSeed = ({ input, claim, steps }: Attempt, drive: string): Promise<SeedFate> =>
  steps.readLocally('See what becomes of the seed', (proxmox) =>
    proxmox.planSeed({ spec: input.spec, claim: claim.current, drive }),
  );

export const canRemakeSeed = ({ input, claim, steps }: Attempt): Promise<boolean> =>
  steps.readLocally('See whether the seed can be made again', (proxmox) =>
    proxmox.canRemakeSeed(claim.current, input.spec.vm),
  );

export const findIsoStorage = async ({ input, claim, steps, connection }: Attempt): Promise<string> =>
  input.spec.cluster.storage.iso ||
  steps.read('Find a storage for the seed', (proxmox) => proxmox.findIsoStorage(connection, claim.placement.host));

/** `name` is the seed's file name, or a volume that ends in it. */
export async function remakeSeed(attempt: Attempt, name: string, place: Placement): Promise<FileRef> {
  const { input, claim, steps, reporter } = attempt;
  const file = name.replace(/^.*\//, '');
  const seed = { host: place.host, volid: `${place.isoStorage}:iso/${file}` };
  claim.addSeed(file, place);
  reporter.announce('WritingSeed', `Uploading the seed to ${place.host}.`);
  await reporter.checkpoint();
  const order = { desired: desiredVmOf(input), to: { ...seed, shared: place.isoShared } };
  const warnings = await steps.write(`Upload the seed to ${place.host}`, (proxmox, notAfter) =>
    proxmox.remakeSeed(vmOf(attempt), order, notAfter),
  );
  reporter.warn(warnings);
  return seed;
}

/** After a migration, however it has ended: puts a seed back in the drive, and deletes those on other hosts. */
export async function restoreSeed(attempt: Attempt): Promise<void> {
  const { input, claim, steps, connection } = attempt;
  const { emptiedDrive: drive, seeds, uuid } = claim.current;
  if (!drive) return;
  await outwaitDoubt(attempt);
  const vm = await steps.read(`Look for VM ${claim.placement.vmid}`, (proxmox) => proxmox.inspectVm(vmOf(attempt)));
  if (!vm) return;
  claim.markMigrated(vm.host);
  const isos = seeds.filter(({ volid }) => volid.endsWith(`${uuid}.iso`));
  const own = isos.find(({ host }) => host === vm.host) ?? (isos[0] && (await bringSeed(attempt, drive, isos[0])));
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

/** For a VM on a host that has no seed of it, as when HA has chosen another. Undefined if it goes on without. */
async function bringSeed(attempt: Attempt, drive: string, from: FileRef): Promise<FileRef | undefined> {
  const { claim, reporter } = attempt;
  const { host, vmid } = claim.placement;
  const fate = await planSeed(attempt, drive).catch((error: unknown) => {
    if (!failedFor(error, 'CannotMigrate')) throw error;
    const message = `VM ${vmid} is on ${host} without its seed, which cannot be made again. Migrate it to ${from.host}, which has the seed, and retry.`;
    throw failure({ reason: 'CannotMigrate', message });
  });
  if (fate === 'drop') return void reporter.warn([NO_SEED]);
  claim.useIsoStorage(await findIsoStorage(attempt));
  return remakeSeed(attempt, from.volid, claim.placement);
}

const NO_SEED = 'The VM goes on without a seed. That cannot be made again, and its guest has no more use for it.';
