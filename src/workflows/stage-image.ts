import { setCurrentDetails } from '@temporalio/workflow';
import type { Connection } from '../model/connection.ts';
import { digestOf } from '../model/digest.ts';
import type { ImagePlace, UrlImage } from '../model/image.ts';
import { storageIdOf } from '../model/scheduling.ts';
import type { StepContext } from './attempt/context.ts';
import type { StepOptions } from './attempt/step-runner.ts';
import type { Site } from './placement/protocol.ts';
import { writeProxmox } from './proxmox-calls.ts';
import { serve } from './requests.ts';
import { escapeMarkdown } from './visibility.ts';

interface ImageRequest {
  connection: Connection;
  image: UrlImage;
  place: ImagePlace;
}

/** One per image and storage: however many machines wait, there is one download. */
export function stageImage(): Promise<void> {
  return serve(({ connection, image, place }: ImageRequest) => {
    const what = `${fileOf(image)} on ${place.host}, storage ${place.storage}`;
    setCurrentDetails(escapeMarkdown(`Keeps ${what}. It ends a minute after the last machine has asked.`));
    return writeProxmox(`Download ${what}, unless it is there`, (proxmox, notAfter) =>
      proxmox.downloadImage(connection, image, place, notAfter),
    );
  });
}

/** Returns the image's volume, on the import storage of the claimed place. */
export function requestImage(
  { claim, connection, steps, inbox }: StepContext,
  site: Site,
  image: UrlImage,
  options?: StepOptions,
): Promise<string> {
  const { host, importStorage } = claim.placement;
  if (!importStorage) throw new Error('An import was placed without a storage for its image');
  const { name: storage, shared } = importStorage;
  const id = sharedIdOf('image', site, storageIdOf({ host, storage, shared }), image);
  const workflow = { type: 'stageImage', id, summary: escapeMarkdown(`Downloads ${fileOf(image)} to ${storage}`) };
  const request: ImageRequest = { connection, image, place: { host, storage } };
  return steps.retrying(() => inbox.call<string>(workflow, request), options);
}

/** Without the URL's query, which may hold a signature. */
export const fileOf = ({ url }: UrlImage): string => (url.split(/[?#]/)[0]?.split('/').pop() ?? '').slice(0, 60);

export const sharedIdOf = (kind: string, { source, site }: Site, storage: string, image: UrlImage): string =>
  `${kind}/${source}/${site}/${storage}/${fileOf(image)}-${digestOf([image.checksum ?? image.url, image.format]).slice(0, 8)}`;
