// The marks that Slipway leaves on VMs and files. They outlive releases, so none may change.
import { createHash } from 'node:crypto';
import { isIP } from 'node:net';
import type { TaggedAddress } from '../core/addresses/leases.ts';
import { canonicalJson } from '../core/digest.ts';
import { uuidFromHash, type ObjectRef } from '../core/ids.ts';
import type { UrlImage } from '../core/image.ts';
import type { Recipe } from '../core/kubernetes/node.ts';
import { isVolumeTag } from './volumes/marks.ts';

const sha256 = (...parts: string[]): string => createHash('sha256').update(JSON.stringify(parts)).digest('hex');
const shortHash = (...parts: string[]): string => sha256(...parts).slice(0, 16);

/** Finds a machine's VM after its UUID is forgotten. It holds no source and no UID, since both can change. */
export const machineTag = (cluster: string, { namespace, name }: Omit<ObjectRef, 'source'>): string =>
  `slipway-${shortHash(cluster, namespace, name)}`;
export const isMachineTag = (tag: string): boolean => /^slipway-[0-9a-f]{16}$/.test(tag);

export const groupTag = (group: string): string => `slipway.group-${shortHash(group)}`;
export const isGroupTag = (tag: string): boolean => /^slipway\.group-[0-9a-f]{16}$/.test(tag);

export const TEMPLATE_TAG_PREFIX = 'slipway.template-';

/** Keeps a leased or static address taken for as long as its VM exists, whatever Temporal has forgotten. */
export const addressTag = (nic: number, address: string): string => `slipway.net${nic}-${address.replaceAll(':', '_')}`;

export function readAddressTag(tag: string): TaggedAddress | undefined {
  const [, nic, address = ''] = /^slipway\.net(\d+)-(.+)$/.exec(tag.replaceAll('_', ':')) ?? [];
  return isIP(address) ? { nic: Number(nic), field: isIP(address) === 4 ? 'ip' : 'ip6', address } : undefined;
}

export const addressesIn = (tags: string[]): TaggedAddress[] => tags.flatMap((tag) => readAddressTag(tag) ?? []);

/** Names the installation that manages a VM. */
export const installationTag = (installation: string): string => `slipway.installation-${installation}`;

export const readInstallationTag = (tag: string): string | undefined =>
  /^slipway\.installation-([0-9a-z]{12})$/.exec(tag)?.[1];

const INSTALLATION_LINE = /\n*^slipway-installation ([0-9a-z]{12})$/m;

export const readInstallationLine = (description = ''): string | undefined => INSTALLATION_LINE.exec(description)?.[1];

/** The description with this installation's name as its last line, or with no such line. */
export function withInstallationLine(description: string | undefined, installation?: string): string | undefined {
  const rest = description?.replace(INSTALLATION_LINE, '');
  if (!installation) return rest;
  return [rest?.trim(), `slipway-installation ${installation}`].filter(Boolean).join('\n\n');
}

export const isOurTag = (tag: string): boolean =>
  /^slipway(|\.group|\.template)-[0-9a-f]{16}$/.test(tag) ||
  !!readAddressTag(tag) ||
  !!readInstallationTag(tag) ||
  isVolumeTag(tag);

/** A template that Slipway makes needs no record: its identity follows from what it holds and the storage. */
export function templateIdentity(
  image: UrlImage,
  storage: string,
  recipe?: Recipe,
): { uuid: string; name: string; tag: string } {
  const hash = sha256(imageFileName(image), storage, ...(recipe ? [canonicalJson(recipe)] : []));
  return {
    uuid: uuidFromHash(hash),
    name: `slipway-${recipe ? `kubernetes-${recipe.version}` : 'image'}-${hash.slice(0, 8)}`,
    tag: `${TEMPLATE_TAG_PREFIX}${hash.slice(0, 16)}`,
  };
}

/** Stands in the description of a VM that cannot be born with its UUID (a clone) or its tags (in a pool). */
export const unfinishedMark = (uuid: string, tag: string): string => `slipway-unfinished uuid=${uuid} tag=${tag}`;

export function readUnfinishedMark(description = ''): { uuid: string; tag: string } | undefined {
  const [, uuid, tag] = /^slipway-unfinished uuid=([0-9a-f-]{36}) tag=(\S+)/.exec(description) ?? [];
  return uuid && tag ? { uuid, tag } : undefined;
}

export const seedFileName = (tag: string, uuid: string): string => `${tag}-${uuid}.iso`;

export function readSeedVolume(volid: string): { tag: string; uuid: string } | undefined {
  const [, tag, uuid] = /:iso\/(slipway-[0-9a-f]{16})-([0-9a-f-]{36})\.iso$/.exec(volid) ?? [];
  return tag && uuid ? { tag, uuid } : undefined;
}

/** The serial number of a drive whose seed was ejected: as much of the seed's name as fits in 20 bytes. */
export const emptiedDriveSerial = (tag: string, uuid: string): string => `${tag.slice(-16)}${uuid.slice(0, 4)}`;

/** The machine's tag, unless the VM has another UUID than the one that had the seed, as a clone does. */
export const tagInSerial = (serial: string, uuid: string): string | undefined =>
  /^[0-9a-f]{20}$/.test(serial) && uuid.startsWith(serial.slice(16)) ? `slipway-${serial.slice(0, 16)}` : undefined;

/** The name holds the checksum, so a file that is there is a verified one. Its extension declares the format. */
export function imageFileName({ url, checksum, format }: UrlImage): string {
  const stem = (new URL(url).pathname.split('/').pop() ?? '').replace(/\.\w+$/, '').replace(/[^\w.-]/g, '_');
  return `slipway-${stem.slice(0, 100)}-${shortHash(checksum ?? url)}.${format}`;
}

/** Proxmox lists an upload while it is still copying it, and after a crash, so the name says how large the whole is. */
export const uploadedFileName = (image: UrlImage, bytes: number): string =>
  imageFileName(image).replace(/-[0-9a-f]{16}\.\w+$/, `.bytes${bytes}$&`);

/** `fileName` is as `imageFileName` gives it. `bytes` is set for an upload. */
export function readImageVolume(volid: string): { fileName: string; bytes?: number } {
  const name = volid.slice(volid.lastIndexOf('/') + 1);
  const [, stem, bytes, rest] = /^(.*)\.bytes(\d+)(-[0-9a-f]{16}\.\w+)$/.exec(name) ?? [];
  return bytes ? { fileName: `${stem}${rest}`, bytes: Number(bytes) } : { fileName: name };
}

export const isImageVolume = (volid: string): boolean => /:import\/slipway-.*-[0-9a-f]{16}\.\w+$/.test(volid);

/** Known before the VM exists, so that the seed can match NICs by it. `02` marks it as locally administered. */
export const derivedMac = (uuid: string, nic: number): string =>
  `02${sha256(uuid, String(nic)).slice(0, 10)}`.toUpperCase().replace(/(..)(?!$)/g, '$1:');
