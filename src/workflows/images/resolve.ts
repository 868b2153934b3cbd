// Image resolution: from what the manifest names to something that Proxmox can make a disk from.
import { resolve, type ResolvedImage, type UrlImage } from '../../core/image.ts';
import type { DiskSource } from '../../core/machine/attempt.ts';
import type { MachineSpec } from '../../core/machine/spec.ts';
import type { Attempt } from '../attempt/context.ts';
import type { Place } from '../attempt/place.ts';
import { explain, failedFor, failure } from '../failures.ts';
import { fileOf, requestImage } from './stage.ts';
import { requestTemplate } from './template.ts';

/** Storage types on which a clone can share its template's disk. */
export const LINKING_TYPES = ['dir', 'nfs', 'cifs', 'btrfs', 'lvmthin', 'zfspool', 'rbd'];

export function resolveImage(spec: MachineSpec, remembered: ResolvedImage | undefined): ResolvedImage {
  const { vm, cluster } = spec;
  const image = resolve(spec, remembered);
  if (image) return image;
  const offered = cluster.machineImages.map(({ name, version }) => `${name} ${version}`).join(', ') || 'nothing';
  const wanted = 'name' in vm.image ? `${vm.image.name} ${vm.image.version}` : 'The image';
  const message = `${wanted} is not in spec.machineImages of cluster ${cluster.name}, which has ${offered}. Add it there.`;
  throw failure({ reason: 'ImageNotFound', message });
}

export function announceStaging({ claim, reporter, input }: Attempt, { staged }: Place, image: ResolvedImage): void {
  const { host } = claim.placement;
  if ('url' in image && !staged)
    reporter.announce(
      'StagingImage',
      `Getting ${input.spec.vm.kubeadm?.joins ? 'its template' : fileOf(image)} and the seed ready on ${host}.`,
    );
  else reporter.announce('WritingSeed', `Uploading the seed to ${host}.`);
}

/** Brings the image within reach of the claimed place. */
export async function stageDiskSource(attempt: Attempt, place: Place, image: ResolvedImage): Promise<DiskSource> {
  if ('template' in image) {
    const { cloneSource, movesDisks, storage, storageType } = attempt.claim.placement;
    const staysLinked = cloneSource?.storage === storage && LINKING_TYPES.includes(storageType);
    return { linked: cloneSource?.linkable !== false && (movesDisks || staysLinked) };
  }
  if ('volume' in image) return { volid: image.volume };
  if (image.cache === 'template') {
    const obstacle = await linkToTemplate(attempt, place, image);
    if (!obstacle) return { linked: true };
    const { kubeadm } = attempt.input.spec.vm;
    const effect = kubeadm
      ? 'No template is used, so the node downloads Kubernetes itself.'
      : 'image.cache: template has no effect, so the image is imported.';
    attempt.reporter.warn([`${effect} ${obstacle}`]);
    const stock = image;
    if (kubeadm)
      image = await attempt.steps.read("Find the image's checksum", (proxmox) => proxmox.withChecksum(stock));
  }
  return { volid: place.staged ?? (await requestImage(attempt, place.site, image, place.options)) };
}

/** Returns what stands in the way, if anything. */
async function linkToTemplate(attempt: Attempt, place: Place, image: UrlImage): Promise<string | undefined> {
  const { storage, storageType } = attempt.claim.placement;
  if (!LINKING_TYPES.includes(storageType)) return `Storage ${storage}, of type ${storageType}, has no linked clones.`;
  try {
    attempt.claim.useTemplate(await requestTemplate(attempt, place.site, image, place.options));

    return undefined;
  } catch (error) {
    // A template on shared storage is cloned by its own host, and a node must be replaceable when that host is lost.
    if (failedFor(error, 'PermissionDenied') || (attempt.input.spec.vm.kubeadm && failedFor(error, 'HostOffline')))
      return explain(error).message;
    throw error;
  }
}
