// The writes of a change in place. Each carries the digest of the config that it was worked out from, so one that is
// repeated or lands late does nothing.
import type { DesiredVm } from '../../core/machine/attempt.ts';
import type { Claim } from '../../core/machine/claim.ts';
import { devicesOf, nicFieldOf } from '../../core/machine/field-changes.ts';
import type { NetworkDevice } from '../../core/machine/spec.ts';
import type { DiskChange, SettingsChange } from '../../core/machine/vm-plans.ts';
import { ReasonError } from '../../core/reasons.ts';
import { formatSize } from '../../core/sizes.ts';
import { editProperties, parseProperties, type Params } from '../client/encoding.ts';
import { hasCode, ignoring } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import type { VmConfig } from '../client/replies.ts';
import { readInstallationLine, withInstallationLine } from '../marks.ts';
import { requireFreeWithNics } from './addresses.ts';
import { changeStorage } from './change-storage.ts';
import { NAME_FIELD } from './compare.ts';
import { hotplugFor } from './configure.ts';
import { finishOf, OPTION_KEYS, settingsOf } from './desired-config.ts';
import { emptyDisk, needsOwnController, withOptions } from './disks.ts';
import { locateOurs } from './locate.ts';
import { editNics } from './nics.ts';
import { editPciDevices, pciFieldOf } from './pci.ts';
import { drivesOf, isOwnedBy, tagsIn } from './read-config.ts';

const KEYS: Record<string, string> = {
  ...{ cpu: 'cores', sockets: 'sockets', cpuLimit: 'cpulimit' },
  ...{ ...OPTION_KEYS, description: 'description', protection: 'protection', tags: 'tags' },
};

export async function changeSettings(
  api: ProxmoxApi,
  claim: Claim,
  { desired, change }: { desired: DesiredVm; change: SettingsChange },
  notAfter: number,
): Promise<string[]> {
  const writes = api.until(notAfter);
  let { vm, config } = await locateOurs(api, claim);
  const values = valuesFor(desired, claim, config, change);
  // Proxmox judges new memory by the old balloon, even one that the same update deletes.
  if ('balloon' in values && values.balloon === undefined && config.balloon !== undefined) {
    await writes.setConfig(vm, { delete: 'balloon', digest: config.digest });
    ({ vm, config } = await locateOurs(api, claim));
  }
  const update = updateOf(values, config);
  return update ? writes.setConfig(vm, update).then(() => [], stayingPending) : [];
}

/** Writes the changes to NICs that have waited for the VM to be down. Returns false if it runs, and they wait on. */
export async function writeHeld(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<boolean> {
  const { vm, config } = await locateOurs(api, claim);
  if ((await api.status(vm)).status !== 'stopped') return false;
  const nics = editNics(config, claim.held ?? []);
  await requireFreeWithNics(api, { vm, config }, nics);
  const update = updateOf(nics, config);
  if (update) await api.until(notAfter).setConfig(vm, update);
  return true;
}

/** Undefined if there is nothing to write. */
function updateOf(values: Params, config: VmConfig): Params | undefined {
  const dropped = Object.keys(values).filter((key) => values[key] === undefined && config[key] !== undefined);
  if (dropped.length === 0 && Object.values(values).every((value) => value === undefined)) return undefined;
  return { ...values, delete: dropped.join(',') || undefined, digest: config.digest };
}

/** By Proxmox's key. Undefined deletes it. Of a key that holds several settings, only those of `fields` change. */
function valuesFor(desired: DesiredVm, claim: Claim, config: VmConfig, change: SettingsChange): Params {
  const { vm } = desired;
  const finish = finishOf(desired, []);
  const all = {
    ...settingsOf(desired, claim),
    ...finish,
    description: withInstallationLine(String(finish.description), readInstallationLine(config.description)),
    tags: tagsFor(desired, config, change.tagsToDrop),
  } as Params;

  function valuesOf(field: string, now: VmConfig): Params {
    const nic = nicFieldOf(field);
    if (nic && !nic.setting) return { [`net${nic.slot}`]: all[`net${nic.slot}`] };
    if (nic) return editNics(now, [{ field, value: devicesOf(vm)[nic.slot]?.[nic.setting as keyof NetworkDevice] }]);
    if (field === NAME_FIELD) return { name: all.name };
    const name = field.split('.')[2] ?? '';
    if (name === 'memory') return { memory: editProperties(now.memory, 'current', { current: all.memory }) };
    if (name === 'cpuType') return { cpu: cpuFor(now.cpu, all.cpu as string | undefined, change.cpuOptionsToDrop) };
    return { [KEYS[name] as string]: all[KEYS[name] as string] };
  }

  const values = editPciDevices(config, vm.hardware.pciDevices, change.fields);
  for (const field of change.fields.filter((one) => !pciFieldOf(one)))
    Object.assign(values, valuesOf(field, { ...config, ...values } as VmConfig));
  const hotplug = 'memory' in values || 'numa' in values ? hotplugFor(config, vm) : undefined;
  return hotplug ? { ...values, hotplug } : values;
}

/** Proxmox takes no options without a type, so its default is then spelt out. */
function cpuFor(present: string | undefined, wanted: string | undefined, toDrop: string[]): string | undefined {
  const replaced = ['cputype', ...toDrop, ...Object.keys(parseProperties(wanted, 'cputype'))];
  const kept = editProperties(present, 'cputype', Object.fromEntries(replaced.map((key) => [key, undefined])));
  return kept ? `${wanted ?? 'kvm64'},${kept}` : wanted;
}

function tagsFor({ vm }: DesiredVm, config: VmConfig, tagsToDrop: string[]): string | undefined {
  const wanted = vm.options.tags ?? [];
  const replaced = [...tagsToDrop, ...wanted].map((tag) => tag.toLowerCase());
  return [...tagsIn(config).filter((tag) => !replaced.includes(tag.toLowerCase())), ...wanted].join(';') || undefined;
}

/** For `catch`. What the guest would not take is kept as pending, so a restart completes it. */
function stayingPending(error: unknown): string[] {
  if (!hasCode(error, 'HotplugFailed')) throw error;
  return [`The running VM did not take a change, which now waits for a restart: ${error.text}`];
}

export async function changeDisk(
  api: ProxmoxApi,
  claim: Claim,
  change: DiskChange,
  notAfter: number,
): Promise<string[]> {
  const ours = await locateOurs(api, claim);
  const { vm, config } = ours;
  const { digest } = config;
  const writes = api.until(notAfter);
  const present = drivesOf(config).find(({ key }) => key === change.drive);
  const isOwn = present !== undefined && isOwnedBy(vm.vmid, present.volid);
  const scsihw = needsOwnController(change) ? 'virtio-scsi-single' : undefined;
  switch (change.to) {
    case 'grow':
      if (!present || present.bytes >= change.bytes) return [];
      return [
        ...(await writes.resize(vm, { disk: change.drive, size: formatSize(change.bytes), digest })),
        ...(await resizePending(api, claim, change, notAfter)),
      ];
    case 'move':
      return changeStorage(api, claim, ours, change, notAfter);
    case 'tune': {
      const { drive, option, options } = change;
      if (!present) return [];
      const tuned = { [drive]: withOptions(config[drive] ?? '', [option], options), scsihw };
      return writes.setConfigByTask(vm, { ...tuned, digest }).catch(stayingPending);
    }
    case 'add': {
      // Sent again, it would allocate a second disk and unplug the first.
      if (isOwn) return [];
      if (present)
        throw new ReasonError('CannotChange', `Someone else has taken ${change.drive}. Retry, and another is used.`);
      const disk = await emptyDisk(api, { ...claim.placement, host: vm.host }, change.disk);
      return writes.setConfigByTask(vm, { [change.drive]: disk, scsihw, digest }).catch(stayingPending);
    }
    case 'detach': {
      if (!isOwn) return [];
      const warnings = await writes.setConfigByTask(vm, { delete: change.drive, digest }).catch(stayingPending);
      const kept = `${present.volid} is detached. Its data stays, as an unused disk of VM ${vm.vmid}, until that VM is deleted.`;
      return [...warnings, kept];
    }
  }
}

/** Options that wait for a restart hold the disk's old size, which Proxmox would put back in the config with them. */
async function resizePending(
  api: ProxmoxApi,
  claim: Claim,
  { drive, bytes }: { drive: string; bytes: number },
  notAfter: number,
): Promise<string[]> {
  const { vm, config } = await locateOurs(api, claim);
  if (!drivesOf(config).some((one) => one.key === drive && one.bytes < bytes)) return [];
  const resized = config[drive]?.replace(/,size=[^,]*/, `,size=${formatSize(bytes)}`);
  return api.until(notAfter).setConfigByTask(vm, { [drive]: resized, digest: config.digest });
}

/** HA would start a stopped VM that it is given without a state. */
export async function setHa(api: ProxmoxApi, claim: Claim, wanted: boolean, notAfter: number): Promise<void> {
  const { vm } = await locateOurs(api, claim);
  const { status, ha } = await api.status(vm);
  if ((ha?.managed ?? false) === wanted) return;
  const writes = api.until(notAfter);
  const request = wanted
    ? writes.joinHa(vm.vmid, status === 'running' ? 'started' : 'stopped')
    : writes.leaveHa(vm.vmid);
  await request.catch(ignoring('HaAsWanted'));
}
