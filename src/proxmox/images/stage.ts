import { storageOf } from '../../core/ids.ts';
import { needsUpload, type ImagePlace, type UrlImage } from '../../core/image.ts';
import type { Claim } from '../../core/machine/claim.ts';
import { ReasonError } from '../../core/reasons.ts';
import type { Inventory } from '../../core/scheduler/inventory.ts';
import type { UploadedFile } from '../client/encoding.ts';
import { ignoring } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { Volume } from '../client/replies.ts';
import { imageFileName, readImageVolume, uploadedFileName } from '../marks.ts';
import { createOnce } from '../vm/create.ts';
import { importedDisk } from '../vm/disks.ts';
import { locateOurs } from '../vm/locate.ts';

/** The image's volume, if all of it is there. */
export async function findImage(
  api: ProxmoxApi,
  image: UrlImage,
  { host, storage }: ImagePlace,
): Promise<string | undefined> {
  return imageAmong(await api.volumes(host, storage, { content: 'import' }), image);
}

export function imageAmong(volumes: Volume[], image: UrlImage): string | undefined {
  return volumes.find(({ volid, size }) => {
    const { fileName, bytes } = readImageVolume(volid);
    return fileName === imageFileName(image) && (needsUpload(image) ? size === bytes : bytes === undefined);
  })?.volid;
}

/** Returns the image's volume. Proxmox lists a download only once it is whole and verified. */
export async function downloadImage(
  api: ProxmoxApi,
  image: UrlImage,
  place: ImagePlace,
  notAfter: number,
): Promise<string> {
  const volid = `${place.storage}:import/${imageFileName(image)}`;
  if (await findImage(api, image, place)) return volid;

  const filename = imageFileName(image);
  const earlier = (await api.tasks.running(place.host, { typefilter: 'download' })).find(({ id }) => id === filename);
  if (earlier) await api.tasks.follow(earlier);
  if (earlier && (await findImage(api, image, place))) return volid;

  const verification = image.checksum ? { checksum: image.checksum, 'checksum-algorithm': image.checksumType } : {};
  try {
    await api.until(notAfter).download(place.host, place.storage, { url: image.url, filename, ...verification });
  } catch (error) {
    // Proxmox refuses to replace a file that another download has just put there.
    if (!(await findImage(api, image, place).catch(() => false))) throw error;
  }
  return volid;
}

/** The same, once Proxmox has copied what an earlier try sent. It does so on the host that received that. */
export async function awaitUploaded(api: ProxmoxApi, image: UrlImage, place: ImagePlace): Promise<string | undefined> {
  const present = await findImage(api, image, place);
  if (present) return present;
  const online = await api.onlineHosts();
  const copies = await Promise.all(
    online.map((node) => api.tasks.running(node, { typefilter: 'imgcopy' }).catch(ignoring('HostOffline'))),
  );
  await Promise.all(copies.flatMap((tasks = []) => tasks.map((task) => api.tasks.awaitEnd(task))));
  return findImage(api, image, place);
}

/** It has no deadline, since it belongs to no machine: one that lands late only fills the cache. */
export async function uploadImage(
  api: ProxmoxApi,
  image: UrlImage,
  place: ImagePlace,
  content: Omit<UploadedFile, 'name'>,
): Promise<string> {
  const name = uploadedFileName(image, content.size);
  await api.until(Infinity).uploadImport(place, { ...content, name });
  const volid = await findImage(api, image, place);
  if (volid) return volid;
  throw new ReasonError(
    'TransferFailed',
    `${name} did not arrive whole. Check that ${place.storage} is mounted on ${place.host}.`,
  );
}

/** It throws only if every host could be asked. */
export async function findHostsWithVolume(api: ProxmoxApi, { hosts }: Inventory, volume: string): Promise<string[]> {
  const storage = storageOf(volume);
  const answers = await Promise.all(
    hosts.map(async ({ name, unavailable, storages }) => {
      const own = storages.find((one) => one.name === storage && one.content.includes('import'));
      if (unavailable || own?.active === false) return undefined;
      return !!own && (await api.volumes(name, storage, { content: 'import' })).some(({ volid }) => volid === volume);
    }),
  );
  if (answers.some((has) => has !== false)) return hosts.filter((_, index) => answers[index]).map(({ name }) => name);
  const cure = `\`pvesm list ${storage} --content import\` shows what is there, and the token needs Datastore.Audit on it.`;
  throw new ReasonError(
    'ImageNotFound',
    `No host has the volume ${volume}. ${cure} Correct image.volume, or upload it and retry.`,
  );
}

/** A template has nothing but its disk. Its clones are given all the rest. */
export async function importTemplate(
  api: ProxmoxApi,
  claim: Claim,
  { name, tag, volid, holds }: { name: string; tag: string; volid: string; holds?: string },
  notAfter: number,
): Promise<string[]> {
  const config = {
    name,
    tags: tag,
    smbios1: `uuid=${claim.uuid}`,
    description: `Slipway's template of ${holds ?? volid}. \`slipway orphans\` lists it once nothing uses it.`,
    scsihw: 'virtio-scsi-pci',
    scsi0: await importedDisk(api, claim.placement, volid),
    boot: 'order=scsi0',
  };
  return createOnce(api, claim, () => api.until(notAfter).create(claim.placement, config));
}

/** Proxmox sets the flag before it converts the disk, so only the disk's name shows that it is done. */
export async function makeTemplate(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<string[]> {
  const { vm, config } = await locateOurs(api, claim);
  if (config.template !== '1') return api.until(notAfter).makeTemplate(vm);
  return /[:/]base-\d+-/.test(config.scsi0 ?? '') ? [] : api.until(notAfter).makeTemplate(vm, 'scsi0');
}
