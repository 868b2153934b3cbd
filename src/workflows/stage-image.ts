import { digestOf } from '../model/digest.ts';
import type { UrlImage } from '../model/image.ts';
import type { ImageRequest, Site } from '../model/requests.ts';
import { storageIdOf } from '../model/scheduling.ts';
import { SIGNALS } from '../model/schemas/signals.ts';
import type { StepContext } from './attempt/context.ts';
import type { StepOptions } from './attempt/step-runner.ts';
import { admit, unlessShared } from './doors.ts';
import { writeProxmox } from './proxmox-calls.ts';
import { serve } from './requests.ts';
import { escapeMarkdown, showDetails } from './visibility.ts';

/** One per image and storage: however many machines wait, there is one download. */
export function stageImage(input?: unknown): Promise<void> {
  admit(input, () => unlessShared('image'));
  return serve(SIGNALS.askImage, ({ connection, image, place }) => {
    const what = `${fileOf(image)} on ${place.host}, storage ${place.storage}`;
    showDetails(escapeMarkdown(`Keeps ${what}. It ends a minute after the last machine has asked.`));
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
