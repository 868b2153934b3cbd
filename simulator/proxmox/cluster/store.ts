import type { StorageConfig } from '../config.ts';
import { GiB, MiB } from '../schema/formats.ts';
import { Bandwidth } from './bandwidth.ts';

export interface Volume {
  volid: string;
  content: string;
  format: string;
  /** A disk's virtual size; a file's length. */
  size: number;
  /** The bytes really written, which is all that a thin storage gives up. */
  written: number;
  ctime: number;
  /** The VMID in a disk's name. */
  owner?: number;
  /** The template disk under a linked clone. */
  base?: Volume;
  /** The size of the disk inside an image file. */
  virtualSize?: number;
  checksum?: string;
  /** Where the data was downloaded from. Disks inherit it from their image. */
  url?: string;
  data?: Buffer;
  /** Names a disk's contents to a guest runner. Unlike the volid, it outlasts a migration and is never reused. */
  diskId?: string;
}

/** One set of volumes: a local storage on one node, or a shared storage on all of them. */
export class Store {
  readonly config: StorageConfig;
  /** Null for a shared storage. */
  readonly node: string | null;
  readonly bandwidth: Bandwidth;
  /** Disks being allocated or filled right now. */
  allocations = 0;
  used: number;
  readonly #volumes = new Map<string, Volume>();
  readonly #bareFolders = new Map<string, Store>();
  readonly #owned = new Map<number | undefined, Set<Volume>>();

  constructor(config: StorageConfig, node: string | null) {
    this.config = config;
    this.node = node;
    this.bandwidth = new Bandwidth(config.parallel);
    this.used = Math.round(config.usedGiB * GiB);
  }

  get name(): string {
    return this.config.name;
  }

  get shared(): boolean {
    return this.node === null;
  }

  get holdsFiles(): boolean {
    return ['dir', 'nfs', 'cifs', 'cephfs', 'btrfs'].includes(this.config.type);
  }

  get root(): string {
    return this.config.path ?? (this.name === 'local' ? '/var/lib/vz' : `/mnt/pve/${this.name}`);
  }

  /** The formats that it offers for disks, in order. */
  get formats(): string[] {
    const { type } = this.config;
    if (type === 'dir') return ['qcow2', 'raw', 'subvol', 'vmdk'];
    if (type === 'nfs' || type === 'cifs') return ['qcow2', 'raw', 'vmdk'];
    return type === 'btrfs' || type === 'zfspool' ? ['raw', 'subvol'] : ['raw'];
  }

  /** A copy never fails on its format: one that the storage lacks gives way to the storage's default. */
  formatFor(wanted: string | undefined): string {
    return this.formats.find((format) => format === wanted) ?? (this.holdsFiles ? this.config.format : 'raw');
  }

  /** The folder under the mount point, on that node's root disk. What is written there is hidden by the next mount. */
  bareFolder(node: string): Store {
    const folder = this.#bareFolders.get(node) ?? new Store({ ...this.config, usedGiB: 0 }, this.node);
    this.#bareFolders.set(node, folder);
    return folder;
  }

  get thin(): boolean {
    return this.config.thin ?? !['lvm', 'zfspool'].includes(this.config.type);
  }

  get isLvm(): boolean {
    return ['lvm', 'lvmthin'].includes(this.config.type);
  }

  /** LVM allocates whole extents, and Proxmox pads a zvol to a whole MiB. */
  sizeFor(bytes: number): number {
    const unit = this.isLvm ? 4 * MiB : this.config.type === 'zfspool' ? MiB : 1;
    return Math.ceil(bytes / unit) * unit;
  }

  /** What whoever activates a volume hears if it is not there. On ZFS, Proxmox first waits five minutes for it. */
  missingText(volid: string): string {
    const name = volid.slice(this.name.length + 1);
    if (this.config.type === 'lvmthin') return `no such logical volume ${this.name}/${name}`;
    if (this.config.type === 'zfspool') return `timeout: no zvol device link for '${name}' found after 300 sec.`;
    return `volume '${volid}' does not exist`;
  }

  get total(): number {
    return Math.round(this.config.sizeGiB * GiB);
  }

  get free(): number {
    return Math.max(0, this.total - this.used);
  }

  get volumes(): Volume[] {
    return [...this.#volumes.values()];
  }

  accepts(content: string): boolean {
    return this.config.content.some((type) => type === content);
  }

  find(volid: string): Volume | undefined {
    return this.#volumes.get(volid);
  }

  ownedBy(vmid: number): Volume[] {
    return [...(this.#owned.get(vmid) ?? [])];
  }

  /** ZFS reserves nothing for a clone, even where it does for other disks. */
  reserves(volume: Volume): boolean {
    return !this.thin && !volume.base;
  }

  footprint(volume: Volume): number {
    return this.reserves(volume) ? volume.size : volume.written;
  }

  /** Replaces any volume of the same name. */
  put(volume: Volume): void {
    this.remove(volume.volid);
    this.#volumes.set(volume.volid, volume);
    this.#owned.set(volume.owner, (this.#owned.get(volume.owner) ?? new Set<Volume>()).add(volume));
    this.used += this.footprint(volume);
  }

  remove(volid: string): void {
    const volume = this.#volumes.get(volid);
    if (!volume) return;
    this.#volumes.delete(volid);
    this.#owned.get(volume.owner)?.delete(volume);
    this.used -= this.footprint(volume);
  }

  change(volume: Volume, changes: Partial<Volume>): void {
    this.remove(volume.volid);
    this.put(Object.assign(volume, changes));
  }

  /** Where the volume lies on the host, as error texts give it. */
  path(volid: string): string {
    const name = volid.slice(this.name.length + 1);
    if (this.config.type === 'zfspool') return `/dev/zvol/${this.name}/${name.replace(/^.*\//, '')}`;
    if (!this.holdsFiles) return `/dev/${this.name}/${name}`;
    return `${this.root}/${name
      .replace(/^.*base-[^/]+\//, '')
      .replace(/^(?=iso\/)/, 'template/')
      .replace(/^(?=\d)/, 'images/')}`;
  }
}

export const storageOf = (volid: string): string => volid.slice(0, volid.indexOf(':'));

/** What a volume's name says about it; undefined if no storage would use that name. */
export function describeName(volid: string): Pick<Volume, 'content' | 'format' | 'owner'> | undefined {
  const name = volid.slice(volid.indexOf(':') + 1);
  const extension = /\.(\w+)$/.exec(name)?.[1];
  const folder = /^(iso|import|snippets|vztmpl|backup)\/[^/]+$/.exec(name)?.[1];
  if (folder === 'iso') return /\.(iso|img)$/i.test(name) ? { content: 'iso', format: 'iso' } : undefined;
  if (folder === 'import' && !/\.(qcow2|raw|vmdk|ova)$/.test(name)) return undefined;
  if (folder) return { content: folder, format: folder === 'snippets' ? 'snippet' : (extension ?? 'raw') };
  const owner = /(?:^|\/)(?:vm|base|subvol)-(\d+)-[^/]+$/.exec(name)?.[1];
  return owner ? { content: 'images', format: extension ?? 'raw', owner: Number(owner) } : undefined;
}

export const isBase = (volid: string): boolean => /[:/]base-[^/]+$/.test(volid);
