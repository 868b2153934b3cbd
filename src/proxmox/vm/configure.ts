import { storageOf } from '../../core/ids.ts';
import type { DesiredVm } from '../../core/machine/attempt.ts';
import type { Claim, FileRef } from '../../core/machine/claim.ts';
import type { VmSpec } from '../../core/machine/spec.ts';
import { ReasonError } from '../../core/reasons.ts';
import { formatSize } from '../../core/sizes.ts';
import { formatProperties, type Params, parseProperties } from '../client/encoding.ts';
import { hasCode, hasReason } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { VmConfig } from '../client/replies.ts';
import { templateObstacles } from '../images/clone-sources.ts';
import { ownTags } from '../installation.ts';
import { emptiedDriveSerial, isOurTag, readSeedVolume } from '../marks.ts';
import { volumeTag } from '../volumes/marks.ts';
import { asQ35, clonesOthersTemplate, finishOf, settingsOf, tagsOf } from './desired-config.ts';
import { drivesFor, formatOn, newDisksOf, optionsSetIn, withOptions } from './disks.ts';
import { locateOurs, type OurVm } from './locate.ts';
import {
  bootDevicesOf,
  bootDiskOf,
  cloudInitDrivesOf,
  disksOf,
  drivesOf,
  seedTagIn,
  tagsIn,
  volumeNamesOf,
  type Drive,
} from './read-config.ts';

/** Brings a VM that has never run in line with its spec. */
export async function configureVm(
  api: ProxmoxApi,
  claim: Claim,
  desired: DesiredVm,
  notAfter: number,
): Promise<string[]> {
  const warnings = await applySettings(api, claim, await locateOurs(api, claim), desired, notAfter);
  await markFinished(api, claim, await locateOurs(api, claim), desired, notAfter);
  return warnings;
}

/** Like every update here, it carries the digest of the config whose identity was checked. */
export async function applySettings(
  api: ProxmoxApi,
  claim: Claim,
  { vm, config }: OurVm,
  desired: DesiredVm,
  notAfter: number,
): Promise<string[]> {
  const writes = api.until(notAfter);
  const settings = settingsOf(desired, claim);
  const unwantedIn = (config: VmConfig): string[] =>
    clonesOthersTemplate(desired) ? unwantedOf(config, settings) : dropped(config, settings);

  // Proxmox judges an update by the old config: protection forbids dropping a drive, and a balloon less memory.
  const first = {
    protection: config.protection === '1' ? false : undefined,
    delete: unwantedIn(config).find((key) => key === 'balloon'),
  };
  if (first.protection === false || first.delete) {
    await writes.setConfig(vm, { ...first, digest: config.digest });
    ({ vm, config } = await locateOurs(api, claim));
  }

  const disks = Object.entries(await newDisksOf(api, desired.vm, claim.placement)).filter(([key]) => !config[key]);
  const tags = await tagsToKeep(api, config, desired);
  const warnings = [
    ...keptWarnings(config, settings),
    ...tags.map((tag) => `The VM keeps its template's tag ${tag}, which the datacenter lets no token remove.`),
  ];
  const changes = {
    ...drivesWithOptions(config, desired.vm),
    ...settings,
    ...(settings.machine && { machine: asQ35(config.machine) }),
    ...Object.fromEntries(disks),
    ...(config.scsihw === 'virtio-scsi-single' && { scsihw: undefined }),
    hotplug: hotplugFor(config, desired.vm),
    tags: [...tagsOf(desired), ...ownTags(api), ...volumeNamesOf(config).map(volumeTag), ...tags].join(';'),
    // Proxmox's own cloud-init drive has the same label as our seed, and the guest might read either.
    delete:
      [...cloudInitDrivesOf(config), ...unwantedIn(config)].filter((key) => !settings[key]).join(',') || undefined,
    digest: config.digest,
  };
  const update = disks.length > 0 ? writes.setConfigByTask(vm, changes) : writes.setConfig(vm, changes);
  return [...warnings, ...((await update.catch(namingTheSetting(api, claim, desired))) ?? [])];
}

/** Proxmox applies the keys of one update one by one, so the mark goes only after the update that sets the UUID. */
export async function markFinished(
  api: ProxmoxApi,
  claim: Claim,
  { vm, config }: OurVm,
  desired: DesiredVm,
  notAfter: number,
): Promise<void> {
  const order = bootOrderOf(config, requireBootDisk(config, claim).key, drivesFor(desired.vm, claim.placement).seed);
  await api.until(notAfter).setConfig(vm, { ...finishOf(desired, order), digest: config.digest });
}

/** For `catch`. Proxmox refuses a clone with the name of a privilege, and not of the template's setting that needs it. */
export const namingTheSetting =
  (api: ProxmoxApi, { placement: { cloneSource } }: Claim, desired: DesiredVm) =>
  async (error: unknown): Promise<never> => {
    if (!cloneSource || !hasReason(error, 'PermissionDenied') || hasCode(error, 'TagRefused')) throw error;
    const obstacles = await api
      .config(cloneSource)
      .then((config) => templateObstacles(api, { ...cloneSource, config }, desired.vm))
      .catch(() => []);
    throw obstacles.length > 0 ? new ReasonError('TemplateUnusable', obstacles.join(' ')) : error;
  };

/** Removing a tag takes the same right as setting it. */
async function tagsToKeep(api: ProxmoxApi, config: VmConfig, desired: DesiredVm): Promise<string[]> {
  const others = tagsIn(config).filter((tag) => !isOurTag(tag) && !tagsOf(desired).includes(tag));
  if (others.length === 0 || !clonesOthersTemplate(desired)) return [];
  const { 'allowed-tags': allowed } = await api.datacenterOptions();
  return others.filter((tag) => !allowed.includes(tag));
}

/**
 * Moves one disk of a clone to the storage that it was placed on, which the template's host could not write to.
 * Returns the volume that the disk was, or nothing once all are there.
 */
export async function moveDisk(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<FileRef | undefined> {
  const { storage } = claim.placement;
  const { vm, config } = await locateOurs(api, claim);
  const disk = disksOf(config).find(({ volid }) => storageOf(volid) !== storage);
  if (!disk) return undefined;
  const format = disk.key === 'tpmstate0' ? undefined : await formatOn(api, claim.placement);
  await api.until(notAfter).moveDisk(vm, { disk: disk.key, storage, format, digest: config.digest });
  return { host: vm.host, volid: disk.volid };
}

export const resizeDisk = async (api: ProxmoxApi, claim: Claim, bytes: number, notAfter: number): Promise<string[]> =>
  (await growBootDisk(api, claim, await locateOurs(api, claim), bytes, notAfter)).warnings;

/** The size is absolute, so a repeat changes nothing. */
export async function growBootDisk(
  api: ProxmoxApi,
  claim: Claim,
  { vm, config }: OurVm,
  bytes: number,
  notAfter: number,
): Promise<{ grown: boolean; warnings: string[] }> {
  const disk = requireBootDisk(config, claim);
  if (disk.bytes >= bytes) {
    const warning = `The boot disk is ${formatSize(disk.bytes)}, more than the ${formatSize(bytes)} asked for, and cannot shrink.`;
    return { grown: false, warnings: disk.bytes > bytes ? [warning] : [] };
  }
  const request = { disk: disk.key, size: formatSize(bytes), digest: config.digest };
  return { grown: true, warnings: await api.until(notAfter).resize(vm, request) };
}

function requireBootDisk(config: VmConfig, { placement }: Claim): Drive {
  const disk = bootDiskOf(config);
  if (disk) return disk;
  const cure = 'Give its template one, then delete the machine and apply it again.';
  throw new ReasonError('TemplateNotFound', `VM ${placement.vmid} has no boot disk. ${cure}`);
}

/** What an earlier spec set and the corrected one does not. */
const dropped = (config: VmConfig, settings: Params): string[] =>
  Object.keys(config).filter(
    (key) => (key in settings || /^(net|hostpci)\d+$/.test(key)) && settings[key] === undefined,
  );

// Takes the seed out of a built VM's CD drive, and puts it back.

/** Changing the medium mostly takes effect at once. Where it stays pending, the VM still needs its seed to start. */
export async function ejectSeed(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<void> {
  const { vm, config } = await locateOurs(api, claim);
  const seedDrive = async (): Promise<Drive | undefined> =>
    drivesOf(await api.config(vm, { current: true })).find(({ volid }) => readSeedVolume(volid)?.uuid === claim.uuid);
  const drive = await seedDrive();
  const seed = drive && readSeedVolume(drive.volid);
  if (drive && seed) {
    const empty = formatProperties('none', { media: 'cdrom', serial: emptiedDriveSerial(seed.tag, seed.uuid) });
    await api.until(notAfter).setConfig(vm, { [drive.key]: empty, digest: config.digest });
  }
  await restoreBootOrder(api, claim, notAfter);
  if (!drive || !(await seedDrive())) return;
  const message = `Proxmox keeps the eject pending. It takes effect when VM ${vm.vmid} is next shut down and started.`;
  throw new ReasonError('ConfigChanged', message);
}

/** Leaves a drive alone that someone has put to another use meanwhile. */
export async function insertSeed(
  api: ProxmoxApi,
  claim: Claim,
  { drive, volid }: { drive: string; volid: string },
  notAfter: number,
): Promise<void> {
  const { vm, config } = await locateOurs(api, claim);
  if (drivesOf(config).find(({ key }) => key === drive)?.volid === 'none') {
    const filled = formatProperties(volid, { media: 'cdrom' });
    await api.until(notAfter).setConfig(vm, { [drive]: filled, digest: config.digest });
  }
  await restoreBootOrder(api, claim, notAfter);
}

/** Proxmox appends a drive to the boot order when its medium changes, even if the same update sets that order. */
async function restoreBootOrder(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<void> {
  const { vm, config } = await locateOurs(api, claim);
  const order = bootDevicesOf(config);
  const drive = drivesOf(config).find((one) => order.includes(one.key) && seedTagIn(config, one));
  if (!drive) return;
  const boot = `order=${order.filter((key) => key !== drive.key).join(';')}`;
  await api.until(notAfter).setConfig(vm, { boot, digest: config.digest });
}

// What a clone must not keep of its template, to be the machine that its manifest asks for.

/** These were sized for the template's own CPUs and memory, or lead to networks that the manifest does not name. */
const unwantedOf = (config: VmConfig, settings: Params): string[] =>
  Object.keys(config)
    .filter((key) => /^(vcpus|cpulimit|shares|numa\d+|net\d+)$/.test(key) || (key === 'balloon' && config[key] !== '0'))
    .filter((key) => settings[key] === undefined);

/** With memory hot-plug on, a VM starts only with NUMA, and with memory that comes out in whole modules. */
export function hotplugFor(config: VmConfig, { hardware, options }: VmSpec): string | undefined {
  const kinds = config.hotplug?.split(',') ?? [];
  if (!kinds.includes('memory') || ((options.numa ?? config.numa === '1') && fitsModules(hardware.memory)))
    return undefined;
  return kinds.filter((kind) => kind !== 'memory').join(',') || '0';
}

/** The first GiB is fixed. Modules of 512 MiB follow, and double in size after every 32. */
function fitsModules(memoryMiB: number): boolean {
  let fitted = 1024;
  for (let module = 0; fitted < memoryMiB; module++) fitted += 512 * 2 ** Math.floor(module / 32);
  return fitted === memoryMiB;
}

/** The drives that must change. Where the manifest is silent, a template that says either way of `discard` is followed. */
function drivesWithOptions(config: VmConfig, { hardware }: VmSpec): Params {
  const drives = disksOf(config).flatMap(({ key }) => {
    const drive = config[key] ?? '';
    const wanted = key === bootDiskOf(config)?.key ? hardware.diskOptions : undefined;
    const names = [...optionsSetIn(wanted), ...(parseProperties(drive, 'file').discard ? [] : (['discard'] as const))];
    return /^(scsi|virtio|sata|ide)/.test(key) && names.length > 0 ? [[key, withOptions(drive, names, wanted)]] : [];
  });
  return Object.fromEntries(drives) as Params;
}

/** The boot disk, then the other drives that the template boots from, such as an installer's ISO. */
function bootOrderOf(config: VmConfig, bootDisk: string, seedDrive: string): string[] {
  const order = bootDevicesOf(config);
  const drives = drivesOf(config).filter(({ key, volid }) => key !== seedDrive && volid !== 'none');
  return [...new Set([bootDisk, ...order.filter((key) => drives.some((drive) => drive.key === key))])];
}

/** What stays, though the manifest does not ask for it and the scheduler did not count it. */
function keptWarnings(config: VmConfig, settings: Params): string[] {
  const kept = Object.keys(config).filter((key) => /^(affinity|hugepages|hostpci\d+)$/.test(key) && !settings[key]);
  return kept.length > 0 ? [`The VM keeps its template's ${kept.sort().join(', ')}.`] : [];
}
