// Image resolution: from what the manifest names to something that Proxmox can make a disk from.
import type { AttemptInput, Origin } from '../model/attempt.ts';
import { resolve, type ResolvedImage, type UrlImage } from '../model/image.ts';
import { orderTemplate } from './build-template.ts';
import { explain, failedFor, failure } from './failures.ts';
import type { Steps } from './attempt/step-runner.ts';
import { orderImage, type Site } from './stage-image.ts';

/** Storage types on which a clone can share its template's disk. */
const LINKING_TYPES = ['dir', 'nfs', 'cifs', 'btrfs', 'lvmthin', 'zfspool', 'rbd'];

export function resolveImage({ spec: { vm, cluster }, image: remembered }: AttemptInput): ResolvedImage {
  const image = resolve(vm.image, cluster.machineImages, remembered);
  if (image) return image;
  const offered = cluster.machineImages.map(({ name, version }) => `${name} ${version}`).join(', ') || 'nothing';
  const wanted = 'name' in vm.image ? `${vm.image.name} ${vm.image.version}` : 'The image';
  const message = `${wanted} is not in spec.machineImages of cluster ${cluster.name}, which has ${offered}. Add it there.`;
  throw failure({ reason: 'ImageNotFound', message });
}

/** Brings the image within reach of the claimed place. */
export async function stageOrigin(steps: Steps, site: Site, image: ResolvedImage): Promise<Origin> {
  const { placement } = steps.claim;
  if ('template' in image) {
    const { cloneSource, movesDisks, storage, storageType } = placement;
    const staysLinked = cloneSource?.storage === storage && LINKING_TYPES.includes(storageType);
    return { linked: cloneSource?.linkable !== false && (movesDisks || staysLinked) };
  }
  if (image.cache === 'template') {
    const obstacle = await linkToTemplate(steps, site, image);
    if (!obstacle) return { linked: true };
    steps.warn([`image.cache: template has no effect, so the image is imported. ${obstacle}`]);
  }
  return { volid: await orderImage(steps, site, image) };
}

/** Returns what stands in the way, if anything. */
async function linkToTemplate(steps: Steps, site: Site, image: UrlImage): Promise<string | undefined> {
  const { placement } = steps.claim;
  if (!LINKING_TYPES.includes(placement.storageType)) {
    return `Storage ${placement.storage}, of type ${placement.storageType}, has no linked clones.`;
  }
  try {
    const cloneSource = await orderTemplate(steps, site, image);
    steps.amend({ placement: { ...placement, cloneSource } });
    await steps.record();
    return undefined;
  } catch (error) {
    if (failedFor(error, 'PermissionDenied')) return explain(error).message;
    throw error;
  }
}
