import type { DiskMaker, DiskSpec } from '../cluster/disks.ts';
import type { Store } from '../cluster/store.ts';
import type { Task } from '../cluster/tasks.ts';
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
} from '../schema/devices.ts';
import type { Drive } from '../schema/devices.ts';
import { GiB, MiB, printSize, splitList } from '../schema/formats.ts';
import type { Values } from '../schema/params.ts';
import { vmOptions } from '../schema/vm-options.ts';
import { checkOptionRights } from './option-rights.ts';
import type { Call } from './route.ts';
import { checkVolumeAccess, parseVolumeName } from './storage.ts';

/** The VM options among a request's parameters, checked as far as they can be before a task starts. */
export function requestedOptions(call: Call): Values {
  const given = Object.entries(call.params).filter(([key]) => key in vmOptions);
  const { cdrom, ...options } = Object.fromEntries(given);
  if (cdrom) options.ide2 = `${cdrom},media=cdrom`;
  for (const [key, drive] of drivesOf(options)) checkDrive(call, key, drive);
  for (const [key, value] of Object.entries(options)) {
    checkOptionRights(call, key, value);
    if (isNicKey(key)) options[key] = printNic(readNic(value));
  }
  return options;
}

export const tidyTags = (tags: string): string => [...new Set(splitList(tags.toLowerCase()))].sort().join(';');

export const isNewDisk = (drive: Drive): boolean =>
  newDiskGiB(drive) !== undefined || drive.file.endsWith(':cloudinit');

function checkDrive(call: Call, key: string, drive: Drive): void {
  const { cluster, caller, node, vmid } = call;
  const source = drive['import-from'];
  if (!caller.isRoot && [drive.file, source].some((file) => file?.startsWith('/'))) {
    throw new ApiError('Only root can pass arbitrary filesystem paths. at /usr/share/perl5/PVE/Storage.pm line 651.');
  }
  if (source && newDiskGiB(drive) !== 0) {
    throw badParams({ [key]: "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>" });
  }
  if (!hasVolume(drive)) return;
  const store = cluster.storeOf(node, drive.file);
  if (isNewDisk(drive)) {
    caller.require(`/storage/${store.name}`, 'Datastore.AllocateSpace');
    if (!store.accepts('images')) throw badParams({ storage: `storage '${store.name}' does not support vm images` });
  } else {
    checkVolumeAccess(caller, drive.file, vmid);
    if (parseVolumeName(drive.file).content === 'iso' && drive.media !== 'cdrom') {
      throw badParams({ [key]: "explicit 'media=cdrom' is required for iso images" });
    }
  }
  if (source) checkImportSource(call, key, source);
}

function checkImportSource({ cluster, caller, node, vmid }: Call, key: string, source: string): void {
  cluster.storeOf(node, source);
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
  const store = call.cluster.storeOf(call.node, requested.file);
  if (!isNewDisk(requested)) {
    const volume = store.find(requested.file);
    if (!volume) throw new ApiError(`volume ${requested.file} does not exist`);
    return printDrive({ ...requested, size: printSize(volume.size) });
  }
  const { 'import-from': source, format, ...drive } = requested;
  const { volid, size } = await (source
    ? importDisk(work, store, source, format)
    : work.disks.make(store, { owner: call.vmid, format, ...blankDisk(key, drive) }));
  const details: Values = isCloudInit(drive) ? { media: 'cdrom' } : { size: printSize(size) };
  const value = printDrive({ ...drive, ...details, file: volid });
  task?.print(`${key}: successfully created disk '${value}'`);
  return value;
}

/** The size asked for is ignored where the disk's purpose fixes it. */
function blankDisk(key: string, drive: Drive): Pick<DiskSpec, 'size' | 'cloudInit'> {
  const isFixed = isCloudInit(drive) || key === 'efidisk0' || key === 'tpmstate0';
  return { size: isFixed ? 4 * MiB : Math.round((newDiskGiB(drive) ?? 0) * GiB), cloudInit: isCloudInit(drive) };
}

function importDisk(
  { call, disks, task }: DriveWork,
  store: Store,
  volid: string,
  format?: string,
): ReturnType<DiskMaker['make']> {
  const { cluster, node, vmid } = call;
  const source = cluster.volume(node, volid);
  if (!source) throw new ApiError(`failed to stat '${cluster.storeOf(node, volid).path(volid)}'`);
  const spec = { owner: vmid, size: source.virtualSize ?? source.size, format: format ?? source.format, source };
  const copy = (): ReturnType<DiskMaker['make']> => disks.make(store, spec, cluster.seconds.import);
  const reword = (cause: string): string => `cannot import from '${volid}' - ${cause}`;
  if (task) return task.attempt(copy, reword);
  return copy().catch((error: unknown) => Promise.reject(new ApiError(reword(errorText(error)))));
}
