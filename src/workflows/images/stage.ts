import type { Connection } from '../../core/connection.ts';
import { digestOf } from '../../core/digest.ts';
import {
  imageRequestSchema,
  needsUpload,
  publishedNameOf,
  type ImageRequest,
  type UrlImage,
} from '../../core/image.ts';
import { escapeMarkdown } from '../../core/markdown.ts';
import { storageIdOf, type Placement } from '../../core/scheduler/placement.ts';
import type { Site } from '../../core/scheduler/protocol.ts';
import { nothing } from '../../core/schema.ts';
import { question, SIGNALS } from '../../core/signals.ts';
import type { StepContext } from '../attempt/context.ts';
import type { StepOptions } from '../attempt/step-runner.ts';
import { onSignal } from '../entity/messages.ts';
import { checkStart, unlessShared } from '../entity/run.ts';
import { showDetails } from '../entity/visibility.ts';
import { writeProxmox } from '../proxmox-calls.ts';
import { serve, signals, type Inbox } from '../shared-requests.ts';

/** One per image and storage: however many machines wait, there is one download. */
export function stageImage(input?: unknown): Promise<void> {
  checkStart(input, nothing, () => unlessShared('image'));
  return serve(question(imageRequestSchema), ({ connection, image, place }, askers) => {
    const what = `${fileOf(image)} on ${place.host}, storage ${place.storage}`;
    showDetails(escapeMarkdown(`Keeps ${what}. It ends a minute after the last machine has asked.`));
    if (needsUpload(image)) {
      onSignal(SIGNALS.transfer, (progress) => passOn(progress, askers()));
      return writeProxmox(`Upload ${what}, unless it is there`, (proxmox) =>
        proxmox.uploadImage(connection, image, place),
      );
    }
    return writeProxmox(`Download ${what}, unless it is there`, (proxmox, notAfter) =>
      proxmox.downloadImage(connection, image, place, notAfter),
    );
  });
}

/** With a great many machines waiting, the first few show it. */
export function passOn(progress: string, askers: string[]): void {
  showDetails(escapeMarkdown(progress));
  for (const asker of askers.slice(0, TOLD_OF_PROGRESS))
    void signals.signalIfRunning(asker, SIGNALS.transfer.name, progress);
}

const TOLD_OF_PROGRESS = 16;

/** Returns the image's volume, on the import storage of the claimed place. */
export function requestImage(
  context: StepContext,
  site: Site,
  image: UrlImage,
  options?: StepOptions,
): Promise<string> {
  const {
    claim: { placement },
    connection,
    steps,
    inbox,
  } = context;
  return showingTransfer(
    context,
    steps.retrying(() => askForImage(inbox, connection, site, image, placement), options),
  );
}

/** Shows what a shared workflow says of its progress, until its answer has come. */
export function showingTransfer<T>({ reporter }: StepContext, answer: Promise<T>): Promise<T> {
  let isWaiting = true;
  onSignal(SIGNALS.transfer, (progress) => isWaiting && reporter.announce('StagingImage', progress));
  answer.finally(() => (isWaiting = false)).catch(() => undefined);
  return answer;
}

/** One try of the same, for any place. */
export function askForImage(
  inbox: Inbox,
  connection: Connection,
  site: Site,
  image: UrlImage,
  { host, importStorage }: Placement,
): Promise<string> {
  if (!importStorage) throw new Error('An import was placed without a storage for its image');
  const { name: storage, shared } = importStorage;
  const id = sharedIdOf('image', site, storageIdOf({ host, storage, shared }), image);
  const workflow = { type: 'stageImage', id, summary: escapeMarkdown(`Downloads ${fileOf(image)} to ${storage}`) };
  return inbox.call<string>(workflow, { connection, image, place: { host, storage } } satisfies ImageRequest);
}

export const fileOf = ({ url }: UrlImage): string => publishedNameOf(url).slice(0, 60);

export const sharedIdOf = (kind: string, { source, site }: Site, storage: string, image: UrlImage): string =>
  `${kind}/${source}/${site}/${storage}/${fileOf(image)}-${digestOf([image.checksum ?? image.url, image.format]).slice(0, 8)}`;
