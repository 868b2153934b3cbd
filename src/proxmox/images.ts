import type { ProxmoxApi } from '../clients/proxmox/index.ts';
import type { ImagePlace, UrlImage } from '../model/image.ts';
import type { Claim } from '../model/machine.ts';
import { createOnce } from './create-vm.ts';
import { importedDisk } from './disks.ts';
import { locateOurs } from './locate.ts';
import { imageFileName } from './marks.ts';

export const imageVolumeOf = (image: UrlImage, storage: string): string => `${storage}:import/${imageFileName(image)}`;

export async function hasImage(api: ProxmoxApi, image: UrlImage, { host, storage }: ImagePlace): Promise<boolean> {
  const volid = imageVolumeOf(image, storage);
  return (await api.volumes(host, storage, { content: 'import' })).some((volume) => volume.volid === volid);
}

/** Returns the image's volume. Proxmox lists a download only once it is whole and verified. */
export async function downloadImage(
  api: ProxmoxApi,
  image: UrlImage,
  place: ImagePlace,
  notAfter: number,
): Promise<string> {
  const volid = imageVolumeOf(image, place.storage);
  if (await hasImage(api, image, place)) return volid;

  const filename = imageFileName(image);
  const earlier = (await api.tasks.running(place.host, { typefilter: 'download' })).find(({ id }) => id === filename);
  if (earlier) await api.tasks.follow(earlier);
  if (earlier && (await hasImage(api, image, place))) return volid;

  const verification = image.checksum ? { checksum: image.checksum, 'checksum-algorithm': image.checksumType } : {};
  try {
    await api.until(notAfter).download(place.host, place.storage, { url: image.url, filename, ...verification });
  } catch (error) {
    // Proxmox refuses to replace a file that another download has just put there.
    if (!(await hasImage(api, image, place).catch(() => false))) throw error;
  }
  return volid;
}

/** A template has nothing but its disk. Its clones are given all the rest. */
export async function importTemplate(
  api: ProxmoxApi,
  claim: Claim,
  { name, tag, volid }: { name: string; tag: string; volid: string },
  notAfter: number,
): Promise<string[]> {
  const config = {
    name,
    tags: tag,
    smbios1: `uuid=${claim.uuid}`,
    description: `Slipway's template of ${volid}. \`slipway orphans\` lists it once nothing uses it.`,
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
