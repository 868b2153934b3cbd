import type { Preparation } from '../../activities/machine/proxmox.ts';
import type { ResolvedImage } from '../../core/image.ts';
import { indistinguishable, type AttemptInput } from '../../core/machine/attempt.ts';
import { nameVms, type ObservedVm } from '../../core/machine/claim.ts';
import { isOnOwnRecord } from '../../core/machine/outdated.ts';
import type { PoolIdentity, Site } from '../../core/scheduler/protocol.ts';
import { failedFor, failure } from '../failures.ts';
import { PlacementClient } from '../hosts/placement-client.ts';
import { drawUuid } from '../identities.ts';
import type { Attempt } from './context.ts';
import { findClaimedVm, markAsOurs, refusalOf } from './find-vm.ts';
import type { StepOptions } from './step-runner.ts';

/** A host, a VMID and storages that are reserved for the machine, and on its claim. */
export interface Place {
  site: Site;
  /** For steps there: they give up when another place would serve better than waiting. */
  options: StepOptions;
  /** The image's volume, if it is there already. */
  staged?: string;
  waitForBuildSlot(): Promise<void>;
}

/**
 * Runs `build` on a reserved place, and again on another if that one is lost: someone else took the VMID, or the host
 * went offline. A UUID that some VM may have had is exchanged for a new one. If the machine turns out to have a VM,
 * that is returned and nothing is built.
 */
export async function withPlace<Built>(
  attempt: Attempt,
  image: ResolvedImage,
  build: (place: Place) => Promise<Built>,
): Promise<{ built: Built } | { found: ObservedVm }> {
  const { input, claim, reporter } = attempt;
  const { ref, spec } = input;
  const formerUuid = claim.stage ? claim.current.uuid : input.machineUuid;
  let prepared = await prepare(attempt, claim.hasLostVm && mayChangeUuid(input) ? await drawUuid() : formerUuid);
  const site = { source: ref.source, site: prepared.site };
  const avoidVmids = [...prepared.request.avoidVmids];
  const { node, vmID } = spec.scheduling;
  // A pinned VMID would have to be given up with the place.
  const giveUpOn = node === undefined && vmID === undefined ? (['HostOffline'] as const) : [];
  const imported = 'url' in image && !image.cache ? image : undefined;

  for (;;) {
    let isUuidSpent: boolean;
    const clusterId = claim.stage && claim.current.clusterId;
    const client = new PlacementClient(attempt, site, {
      ...prepared.request,
      avoidVmids,
      clusterId,
      adopt: input.adopt,
      memberOf: poolOf(input),
      image: imported,
    });
    try {
      const found = await client.reserve();
      if (found.length > 0) return { found: await takeOverFound(attempt, found, formerUuid) };
      claim.addSeed(prepared.seedFile);
      claim.noteSeed(prepared);
      reporter.enter('Provisioning');
      try {
        const { staged } = client;
        const waitForBuildSlot = (): Promise<void> => client.waitForBuildSlot();
        return { built: await build({ site, staged, options: { giveUpOn }, waitForBuildSlot }) };
      } catch (error) {
        isUuidSpent = failedFor(error, 'UuidSpent');
        const isPlaceLost = failedFor(error, 'VmidTaken', ...giveUpOn) && vmID !== claim.placement.vmid;
        if (!isUuidSpent && !isPlaceLost) throw error;
      }
    } finally {
      await client.end();
    }
    const landed = await findClaimedVm(attempt);
    if (landed) return { found: landed };
    if (isUuidSpent) prepared = await prepare(attempt, await drawUuid());
    else avoidVmids.push(claim.placement.vmid);
    reporter.enter('Scheduling');
    reporter.announce('Placing', 'Choosing another place.');
  }
}

const prepare = ({ input, steps }: Attempt, uuid: string): Promise<Preparation> =>
  steps.readLocally('Check the Secrets and the connection', (proxmox) => proxmox.prepare(input.ref, input.spec, uuid));

/** A `providerID` names the UUID, and a ProxmoxMachine in Kubernetes keeps it on its object. */
const mayChangeUuid = ({ ref, spec, member }: AttemptInput): boolean =>
  isOnOwnRecord(ref, member?.pool) && !spec.providerID;

const poolOf = ({ ref, spec, member }: AttemptInput): PoolIdentity | undefined =>
  member?.pool
    ? {
        ref: { ...ref, name: member.pool },
        cluster: spec.cluster.name,
        naming: spec.vm.kubeadm ? 'serial' : member.index ? 'ordinal' : undefined,
      }
    : undefined;

/** The machine's own UUID makes a VM ours. The tag alone does so only under `--adopt`. */
async function takeOverFound(attempt: Attempt, found: ObservedVm[], uuid: string): Promise<ObservedVm> {
  const { input, claim, reporter } = attempt;
  const [only, ...others] = found;
  const mayAdopt =
    others.length === 0 && (input.adopt || (only?.vmid === input.spec.scheduling.vmID && only && isCappxs(only)));
  const own = found.filter((one) => one.uuid === uuid);
  if (own.length > 1) throw failure(indistinguishable(own));
  const vm = own[0] ?? (mayAdopt ? only : undefined);
  if (!vm) throw only?.otherInstallation && others.length === 0 ? refusalOf(input, only) : alreadyExists(found);
  await markAsOurs(attempt, vm);
  claim.takeOver(vm, { adopted: !vm.unfinished });
  reporter.enter('Provisioning');
  return vm;
}

/** CAPPX had begun it, at the VMID that it wrote into this manifest. */
const isCappxs = ({ seeds }: ObservedVm): boolean => seeds.some(({ volid }) => volid.includes(':snippets/'));

function alreadyExists(found: ObservedVm[]): Error {
  const cure = found.length > 1 ? 'Remove the tag from all but one, then' : 'To take it over,';
  const message = `${nameVms(found)} already carries this machine's tag, but no record says that it is ours. ${cure} run \`slipway apply --adopt\`.`;
  return failure({ reason: 'AlreadyExists', message });
}
