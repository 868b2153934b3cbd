// A claim says where a machine's VM is or may be, and its stage says how much may be concluded from finding nothing there.
//
// `reserved`: the scheduler has given a place, and no create can have landed. Whatever holds the VMID is someone else's.
// `sent`: a create has gone out. A VM at the VMID that shows no identity yet may be ours, and a free VMID proves little
// while that request may still run. The stage goes back to `reserved` only if Proxmox plainly refused every try.
// `seen`: the VM has shown its UUID. From here on, a VM without that UUID is a newcomer's.
// `void`: there is no VM, and the place is given up. The files stay, and so does the UUID unless a VM has had it.
//
// Beside the stage, `notAfter` marks a doubt: some write got no answer. Nothing is concluded until that is outwaited.
import { z } from 'zod';
import type { TaggedAddress } from '../addresses/leases.ts';
import { storageOf } from '../ids.ts';
import { placementSchema, type CloneSource, type Placement } from '../scheduler/placement.ts';
import { flag, number, numbers, text, texts } from '../schema.ts';

const fileRef = z.strictObject({ host: text, volid: text });
export type FileRef = z.infer<typeof fileRef>;

/** It is on durable record before anything is written to Proxmox. */
export const claimSchema = z.strictObject({
  uuid: text,
  /** The Proxmox cluster's identity. A claim that lacks it learns it when its VM is next seen. */
  clusterId: text.optional(),
  placement: placementSchema,
  /** The `placement` workflow that granted it. */
  ledger: text.optional(),
  stage: z.enum(['reserved', 'sent', 'seen', 'void']),
  /** Seed ISOs that may have been uploaded. */
  seeds: z.array(fileRef),
  /** Disks known to be this machine's, to remove if Proxmox leaves them behind. */
  disks: z.array(fileRef),
  /** The volumes that its VM was last seen to have, in case that VM goes and leaves them behind. */
  volumes: z.array(fileRef.extend({ name: text })).optional(),
  /** The boot disk's size before the first resize, so that `+10G` is added once. */
  imageBytes: number.optional(),
  /** A write whose outcome is unknown may still land until this time. */
  notAfter: number.optional(),
  /** Taken over ready-made: only what is later changed in its manifest is written to it. */
  adopted: flag.optional(),
  /** The NICs' addresses, known once it has been started. From then on a retry only starts it again. */
  macs: texts.optional(),
  /** The drive of each extra disk, once those have changed. Others, such as a CSI driver, take drives too. */
  extraDrives: texts.optional(),
  /** Changes to NICs that wait until the VM is down. Proxmox would not keep them pending, but make them at once. */
  held: z.array(z.strictObject({ field: text, value: z.unknown().optional() })).optional(),
  /** The MTU that the seed gave each NIC in the guest, once the spec may no longer tell. */
  seedMtus: numbers.optional(),
  /** Tells whether the Secrets still hold what the seed was made from. */
  seedCheck: text.optional(),
  /** At which boots the guest needs its seed. Unset where that is not known, as for a VM that was taken over. */
  seedUse: z.enum(['firstBoot', 'everyBoot']).optional(),
  /** The drive whose seed was taken out for a migration, until one is back in. */
  emptiedDrive: text.optional(),
});
export type Claim = z.infer<typeof claimSchema>;
export type SeedUse = NonNullable<Claim['seedUse']>;

export const vmMayExist = (claim: Claim | undefined): claim is Claim =>
  claim?.stage === 'sent' || claim?.stage === 'seen';

/** A VM whose identity has just been read. */
export interface ObservedVm {
  uuid: string;
  clusterId: string;
  host: string;
  vmid: number;
  running: boolean;
  /** It still carries the mark that stands in for its UUID or tags. */
  unfinished: boolean;
  /** The boot disk's. */
  storage: string;
  diskBytes: number;
  /** Those that go with it, so none of its volumes. */
  disks: FileRef[];
  /** The disks that are volumes. Unset if its tags name none. */
  volumes?: Claim['volumes'];
  /** Our seed, or CAPPX's snippet. */
  seeds: FileRef[];
  macs: string[];
  /** Unset if its tags name none. */
  addresses?: TaggedAddress[];
  /** The installation that it names, if that is not the one that has read it. */
  otherInstallation?: string;
  /** It is finished, and names no installation. */
  unmarked?: boolean;
}

export const nameVms = (vms: { host: string; vmid: number }[]): string =>
  vms.map(({ vmid, host }) => `VM ${vmid} on ${host}`).join(' and ');

type Files = Partial<Pick<Claim, 'seeds' | 'disks'>>;

/** Every change to a claim. `holder` is where the claim is kept: a machine's record, or an attempt's status. */
export class ClaimKeeper {
  readonly #holder: { claim?: Claim };
  #outwaitedUntil = 0;

  constructor(holder: { claim?: Claim }) {
    this.#holder = holder;
  }

  /** Undefined until the machine has first been placed, or its VM found. */
  get stage(): Claim['stage'] | undefined {
    return this.#holder.claim?.stage;
  }

  get current(): Readonly<Claim> {
    if (!this.#holder.claim) throw new Error('This step needs a claim');
    return this.#holder.claim;
  }

  get placement(): Readonly<Placement> {
    return this.current.placement;
  }

  get vmMayExist(): boolean {
    return vmMayExist(this.#holder.claim);
  }

  /** Its VM was seen and is gone, so any other with its UUID is a copy. */
  get hasLostVm(): boolean {
    return this.stage === 'void' && (this.current.macs !== undefined || this.current.disks.length > 0);
  }

  /** When the latest write of unknown outcome has reached its host, unless that has been outwaited. */
  get openDoubt(): number | undefined {
    const { notAfter = 0 } = this.current;
    return notAfter > this.#outwaitedUntil ? notAfter : undefined;
  }

  // The stages.

  reserve(uuid: string, ledger: string, placement: Placement, clusterId: string): void {
    this.#holder.claim = { uuid, clusterId, ledger, placement, stage: 'reserved', ...this.#inheritedFiles() };
  }

  markCreateSent(): void {
    this.#change({ stage: 'sent' });
  }

  markCreateFailed(): void {
    if (this.current.notAfter === undefined) this.#change({ stage: 'reserved' });
  }

  markCreated(): void {
    this.#change({ stage: 'seen' });
  }

  /** For an attempt that was terminated, and so could not say what it had sent. */
  markCreateMaybeSent(notAfter: number): void {
    if (this.stage) this.#change({ notAfter, stage: this.stage === 'reserved' ? 'sent' : this.stage });
  }

  markSeen(vm: ObservedVm): void {
    const { placement } = this;
    const storage = (!placement.movesDisks && vm.storage) || placement.storage;
    const storageType = storage === placement.storage ? placement.storageType : '';
    this.#change({ stage: 'seen', placement: { ...placement, host: vm.host, storage, storageType } });
    this.learnCluster(vm.clusterId);
    this.addFiles(vm);
    this.noteVolumes(vm.volumes);
  }

  /** For a VM that no placement of ours accounts for. */
  takeOver(vm: ObservedVm, { adopted }: { adopted: boolean }): void {
    const { uuid, clusterId, host, vmid, storage } = vm;
    const seed = vm.seeds.find(({ volid }) => volid.includes(':iso/'));
    const isoStorage = seed ? storageOf(seed.volid) : '';
    const placement = { host, vmid, storage, isoStorage, shared: false, storageType: '' };
    this.#holder.claim = { uuid, clusterId, placement, stage: 'seen', adopted, ...this.#inheritedFiles() };
    this.addFiles(vm);
  }

  giveUp(): void {
    this.#change({ stage: 'void' });
  }

  // Doubt.

  doubt(notAfter: number): void {
    this.#change({ notAfter });
  }

  markOutwaited(notAfter: number): void {
    this.#outwaitedUntil = notAfter;
  }

  // What a deletion must remove.

  /** The seed of the claimed place comes first among the seeds. */
  addSeed(file: string, { host, isoStorage }: Placement = this.placement): void {
    this.#change({ seeds: union([{ host, volid: `${isoStorage}:iso/${file}` }], this.current.seeds) });
  }

  addFiles({ seeds = [], disks = [] }: Files): void {
    this.#change({ seeds: union(this.current.seeds, seeds), disks: union(this.current.disks, disks) });
  }

  markRemoved({ seeds = [], disks = [] }: Files, kept?: Files): void {
    const removed = without(seeds, kept?.seeds ?? []);
    this.#change({ seeds: without(this.current.seeds, removed), disks: without(this.current.disks, disks) });
  }

  // What the steps learn.

  /** Only from where the VM itself was seen, and only once. */
  learnCluster(clusterId: string | undefined): void {
    this.#change({ clusterId: this.current.clusterId ?? clusterId });
  }

  useTemplate(cloneSource: CloneSource): void {
    this.#place({ cloneSource });
  }

  useIsoStorage(isoStorage: string): void {
    this.#place({ isoStorage });
  }

  markDisksMoved(): void {
    this.#place({ movesDisks: false });
  }

  markMigrated(host: string): void {
    this.#place({ host });
  }

  noteImageSize(imageBytes: number | undefined): void {
    this.#change({ imageBytes });
  }

  noteSeed({ seedCheck, seedUse }: Pick<Claim, 'seedCheck' | 'seedUse'>): void {
    this.#change({ seedCheck, seedUse });
  }

  /** A disk that has been given a name is never again a leftover. */
  noteVolumes(volumes: Claim['volumes']): void {
    if (volumes ?? this.current.volumes) this.#change({ volumes, disks: without(this.current.disks, volumes ?? []) });
  }

  useExtraDrives(extraDrives: string[]): void {
    this.#change({ extraDrives });
  }

  hold(held: Claim['held']): void {
    this.#change({ held });
  }

  /** Only the first call counts. */
  noteSeedMtus(seedMtus: number[]): void {
    this.#change({ seedMtus: this.current.seedMtus ?? seedMtus });
  }

  /** Undefined once a seed is back in the drive, and the others are deleted. */
  markEmptied(emptiedDrive: string | undefined): void {
    this.#change({ emptiedDrive });
  }

  bookIn(ledger: string): void {
    this.#change({ ledger });
  }

  /** A migration takes the local disks along, perhaps under other names, and frees the old ones. */
  markMoved(vm: ObservedVm): void {
    this.#change({ disks: [] });
    this.#place({ importStorage: undefined });
    this.markSeen(vm);
  }

  markStarted(vm: ObservedVm): void {
    this.markSeen(vm);
    this.#change({ macs: vm.macs });
  }

  #change(change: Partial<Claim>): void {
    this.#holder.claim = { ...this.current, ...change };
  }

  #place(change: Partial<Placement>): void {
    this.#change({ placement: { ...this.placement, ...change } });
  }

  /** Files of an earlier claim stay on record until they are removed. */
  #inheritedFiles(): Required<Files> {
    const { seeds = [], disks = [] } = this.#holder.claim ?? {};
    return { seeds, disks };
  }
}

export const without = (files: FileRef[], others: FileRef[]): FileRef[] =>
  files.filter((file) => !others.some(({ host, volid }) => host === file.host && volid === file.volid));

const union = (known: FileRef[], added: FileRef[]): FileRef[] => [...known, ...without(added, known)];
