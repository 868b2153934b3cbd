import type { DiskMaker, DiskSpec } from '../cluster/disks.ts';
import { findAtPath } from '../cluster/outages.ts';
import { storageOf, type Store, type Volume } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
import type { StorageConfig } from '../config.ts';
import { ApiError, badParams, errorText } from '../errors.ts';
import {
  drivesOf,
  hasVolume,
  isCloudInit,
  isNicKey,
  newDiskGiB,
  printDrive,
  printNic,
  readNic,
  type Drive,
} from '../schema/devices.ts';
import { GiB, MiB, printSize, splitList } from '../schema/formats.ts';
import type { Values } from '../schema/params.ts';
import { vmOptions } from '../schema/vm-options.ts';
import { checkOptionRights, checkResourceRights } from './option-rights.ts';
import type { Call } from './route.ts';
import { checkVolumeAccess, parseVolumeName } from './volumes.ts';

/** The VM options among a request's parameters, checked as far as they can be before a task starts. */
export function requestedOptions(call: Call): Values {
  const given = Object.entries(call.params).filter(([key]) => key in vmOptions);
  const { cdrom, ...options } = Object.fromEntries(given);
  if (cdrom) options.ide2 = `${cdrom},media=cdrom`;
  for (const [key, drive] of drivesOf(options)) checkDrive(call, key, drive);
  for (const [key, value] of Object.entries(options)) {
    checkOptionRights(call, key);
    if (!isNicKey(key)) continue;
    checkResourceRights(call, key, value);
    options[key] = printNic(readNic(value));
  }
  return options;
}

export const tidyTags = (tags: string): string => [...new Set(splitList(tags.toLowerCase()))].sort().join(';');

export const isNewDisk = (drive: Drive): boolean =>
  newDiskGiB(drive) !== undefined || drive.file.endsWith(':cloudinit');

function checkDrive(call: Call, key: string, drive: Drive): void {
  const { cluster, caller, vmid } = call;
  const source = drive['import-from'];
  if (!caller.isRoot && [drive.file, source].some((file) => file?.startsWith('/'))) {
    throw new ApiError('Only root can pass arbitrary filesystem paths. at /usr/share/perl5/PVE/Storage.pm line 651.');
  }
  if (source && newDiskGiB(drive) !== 0) {
    throw badParams({ [key]: "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>" });
  }
  if (drive.file === 'cdrom') caller.require('/', 'Sys.Console');
  if (!hasVolume(drive)) return;
  const storage = storageOf(drive.file);
  if (isNewDisk(drive)) {
    caller.require(`/storage/${storage}`, 'Datastore.AllocateSpace');
    checkHoldsDisks(cluster.definition(storage));
  } else {
    cluster.definition(storage);
    checkVolumeAccess(caller, drive.file, vmid);
    if (parseVolumeName(drive.file).content === 'iso' && drive.media !== 'cdrom') {
      throw badParams({ [key]: "explicit 'media=cdrom' is required for iso images" });
    }
  }
  if (source) checkImportSource(call, key, source);
}

export function checkHoldsDisks({ name, content }: StorageConfig): void {
  if (!content.includes('images')) throw badParams({ storage: `storage '${name}' does not support vm images` });
}

function checkImportSource({ cluster, caller, vmid }: Call, key: string, source: string): void {
  cluster.definition(storageOf(source));
  const { content, owner } = parseVolumeName(source);
  if (content !== 'images' && content !== 'import') {
    throw badParams({ [key]: `${source} has wrong type '${content}' - needs to be 'images' or 'import'` });
  }
  if (owner) caller.require(`/vms/${owner}`, 'VM.Clone');
  else checkVolumeAccess(caller, source, vmid);
}

export interface DriveWork {
  call: Call;
  disks: DiskMaker;
  task?: Task;
}

/** Allocates, imports or looks up a drive's volume, and gives the drive as the config will hold it. */
export async function realiseDrive(work: DriveWork, key: string, requested: Drive): Promise<string> {
  if (!hasVolume(requested)) return printDrive(requested);
  const { call, task } = work;
  const store = (): Store => call.cluster.storeOf(call.node, requested.file);
  if (!isNewDisk(requested))
    return printDrive({ ...requested, size: printSize(attachedVolume(store(), key, requested).size) });
  const { 'import-from': source, format, ...drive } = requested;
  const blank = source ? undefined : { owner: call.vmid, ...blankDisk(key, requested, store()) };
  const made = await (blank ? work.disks.make(store(), blank) : importDisk(work, store, source as string, format));
  // A blank disk shows the size that was asked for, and a copy the size that it has.
  const { volid, size } = { ...made, size: blank?.size ?? made.size };
  const details: Values = isCloudInit(drive) ? { media: 'cdrom' } : { size: printSize(size) };
  const value = printDrive({ ...drive, ...details, file: volid });
  task?.print(`${key}: successfully created disk '${value}'`);
  return value;
}

function attachedVolume(store: Store, key: string, { file, format }: Drive): Volume {
  const volume = store.find(file);
  if (!volume) throw new ApiError(store.missingText(file));
  const actual = volume.format === 'iso' ? 'raw' : volume.format;
  if (!format || format === actual) return volume;
  throw new ApiError(
    `drive '${key}' - volume '${file}' - 'format=${format}' option different from storage format '${actual}'`,
  );
}

/** The size asked for is ignored where the disk's purpose fixes it. */
function blankDisk(key: string, drive: Drive, store: Store): Omit<DiskSpec, 'owner'> {
  const cloudInit = isCloudInit(drive);
  const isFixed = cloudInit || key === 'efidisk0' || key === 'tpmstate0';
  const format = drive.format ?? (cloudInit && store.holdsFiles ? 'qcow2' : undefined);
  return { size: isFixed ? 4 * MiB : Math.ceil(((newDiskGiB(drive) ?? 0) * GiB) / 1024) * 1024, cloudInit, format };
}

/** An image file is looked at before any storage is activated, so one that is out of reach seems to be missing. */
function importDisk(
  { call, disks, task }: DriveWork,
  target: () => Store,
  volid: string,
  format?: string,
): Promise<Volume> {
  const { cluster, node, vmid } = call;
  const { owner } = parseVolumeName(volid);
  const from = cluster.storeAnyState(node, volid);
  const sourcePath = from?.path(volid) ?? volid;
  const source = findAtPath(from, node, volid);
  if (!source && !owner) throw new ApiError(`failed to stat '${sourcePath}'`);
  const copy = async (): Promise<Volume> => {
    if (!source) throw new ApiError(`could not get size of ${volid}`);
    // Even on a shared storage, another VM's disk can be read only on that VM's host.
    if ((cluster.guests.get(owner ?? 0)?.node ?? node) !== node)
      throw new ApiError(`owner VM ${owner} not on local node`);
    task?.print(`create full clone of drive (${volid})`);
    const store = target();
    cluster.storeOf(node, volid);
    const spec = { owner: vmid, size: source.virtualSize ?? source.size, format, source, sourcePath };
    return disks.copy(store, spec, cluster.seconds.import);
  };
  const reword = (cause: string): string => `cannot import from '${volid}' - ${cause}`;
  if (task) return task.attempt(copy, reword);
  return copy().catch((error: unknown) => Promise.reject(new ApiError(reword(errorText(error)))));
}
