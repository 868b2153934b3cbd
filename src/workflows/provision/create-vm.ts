// The steps from no VM to one that exists.
import type { Created } from '../../proxmox/create-vm.ts';
import type { AttemptInput, Origin, Sighting } from '../../model/attempt.ts';
import type { ResolvedImage } from '../../model/image.ts';
import { vmMayExist } from '../../model/machine.ts';
import { explain, failedFor, failure, together } from '../failures.ts';
import { resolveImage, stageOrigin } from '../resolve-image.ts';
import { fileOf, type Site } from '../stage-image.ts';
import { Booking } from '../placement/client.ts';
import { claimVm, findClaimedVm } from '../attempt/find-vm.ts';
import { blueprintOf, claimSeed, moveDisks, writeSeed } from './prepare-vm.ts';
import { schedule, sendCreate } from './place.ts';
import { writeProxmox, type Steps } from '../attempt/step-runner.ts';

/** Returns the new VM, or one that turned out to be the machine's already. */
export async function placeAndCreate(steps: Steps, input: AttemptInput): Promise<Created | Sighting> {
  const { ref, spec } = input;
  const image = (steps.progress.image = resolveImage(input));
  const uuid = steps.progress.claim?.uuid ?? input.machineUuid;
  const { site, want, seedFile } = await steps.glance('Check the Secrets and the connection', (proxmox) =>
    proxmox.prepare(ref, spec, uuid),
  );

  for (;;) {
    const booking = new Booking(steps.inbox, { source: ref.source, site, machine: want.machine });
    try {
      const found = await schedule(steps, booking, want);
      if (found.length > 0) return claimFound(steps, input, found, uuid);
      claimSeed(steps, seedFile);
      const created = await createThere(steps, input, booking, { source: ref.source, site }, image);
      if (created) return created;
    } finally {
      await booking.end({ vmMayExist: vmMayExist(steps.progress.claim) });
    }
    const landed = await findClaimedVm(steps);
    if (landed) return landed;
    want.avoidVmids.push(steps.claim.placement.vmid);
    steps.progress.phase = 'Scheduling';
    steps.announce('Placing', 'Choosing another place.');
  }
}

/** Undefined if the place is lost: someone else took the VMID, or the host went offline. */
async function createThere(
  steps: Steps,
  input: AttemptInput,
  booking: Booking,
  site: Site,
  image: ResolvedImage,
): Promise<Created | undefined> {
  const { host, vmid } = steps.claim.placement;
  steps.progress.phase = 'Provisioning';
  if ('url' in image) steps.announce('StagingImage', `Getting ${fileOf(image)} and the seed ready on ${host}.`);
  else steps.announce('WritingSeed', `Uploading the seed to ${host}.`);
  await steps.record();

  // A pinned VMID would have to be given up with the place.
  const { node, vmID } = input.spec.scheduling;
  steps.impatientWith = node === undefined && vmID === undefined ? ['HostOffline'] : [];
  try {
    const [origin] = await together(
      () => stageOrigin(steps, site, image),
      () => writeSeed(steps, input),
    );
    const created = await sendCreate(steps, booking, () => createVm(steps, input, origin));
    await moveDisks(steps);
    await removeLeftovers(steps);
    return created;
  } catch (error) {
    if (!failedFor(error, 'VmidTaken', ...steps.impatientWith) || vmID === vmid) throw error;
    return undefined;
  } finally {
    steps.impatientWith = [];
  }
}

async function createVm(steps: Steps, input: AttemptInput, origin: Origin): Promise<Created> {
  const { host, vmid, storage, cloneSource } = steps.claim.placement;
  const how = 'volid' in origin ? `importing its disk to ${storage}` : `cloning template ${cloneSource?.vmid}`;
  steps.announce('CreatingVm', `Creating VM ${vmid} on ${host}, ${how}.`);
  const created = await steps.write(`Create VM ${vmid} on ${host}`, (proxmox, notAfter) =>
    proxmox.createVm(steps.target, { blueprint: blueprintOf(input), origin }, notAfter),
  );
  steps.warn(created.warnings);
  return created;
}

/** Seeds at places that were given up, and disks of failed creates. What stays is removed with the machine. */
async function removeLeftovers(steps: Steps): Promise<void> {
  const { seeds, disks } = steps.claim;
  const [current, ...others] = seeds;
  // On a shared storage, the same volume on another host is the seed in use.
  const shared = steps.claim.placement.isoShared ?? true;
  const obsolete = others.filter(({ volid }) => volid !== current?.volid || !shared);
  if (obsolete.length + disks.length === 0) return;
  try {
    await writeProxmox('Remove what earlier tries left', (proxmox, notAfter) =>
      proxmox.removeFiles(steps.connection, { seeds: obsolete, disks }, notAfter),
    );
    steps.amend({ seeds: seeds.filter((seed) => !obsolete.includes(seed)), disks: [] });
  } catch (error) {
    steps.warn([`Files of an earlier try stay until the machine is deleted. ${explain(error).message}`]);
  }
}

/** The machine's own UUID makes a VM ours. The tag alone does so only under `--adopt`. */
function claimFound(steps: Steps, { adopt, spec }: AttemptInput, found: Sighting[], uuid: string): Sighting {
  const [only, ...others] = found;
  const mayAdopt = others.length === 0 && (adopt || (only?.vmid === spec.scheduling.vmID && only && isCappxs(only)));
  const vm = found.find((one) => one.uuid === uuid) ?? (mayAdopt ? only : undefined);
  if (!vm) throw alreadyExists(found);
  claimVm(steps, vm, { adopted: !vm.unfinished });
  steps.progress.phase = 'Provisioning';
  return vm;
}

/** CAPPX had begun it, at the VMID that it wrote into this manifest. */
const isCappxs = ({ seeds }: Sighting): boolean => seeds.some(({ volid }) => volid.includes(':snippets/'));

function alreadyExists(found: Sighting[]): Error {
  const vms = found.map(({ vmid, host }) => `VM ${vmid} on ${host}`).join(' and ');
  const cure = found.length > 1 ? 'Remove the tag from all but one, then' : 'To take it over,';
  const message = `${vms} already carries this machine's tag, but no record says that it is ours. ${cure} run \`slipway apply --adopt\`.`;
  return failure({ reason: 'AlreadyExists', message });
}
