import type { Params } from '../../clients/proxmox/encoding.ts';
import type { ProxmoxApi } from '../../clients/proxmox/index.ts';
import type { VmConfig } from '../../clients/proxmox/replies.ts';
import type { Blueprint } from '../../model/attempt.ts';
import type { Claim } from '../../model/machine.ts';
import { ReasonError } from '../../model/reasons.ts';
import { formatSize } from '../../model/sizes.ts';
import { locateOurs } from './locate.ts';
import { bootDiskOf, drivesOf, type Drive } from './sighting.ts';
import { clonesOthersTemplate, finishOf, newDisksOf, settingsOf, tagsOf } from './vm-config.ts';

/**
 * Brings a VM that has never run in line with its blueprint. Proxmox applies the keys of one update one by one, so
 * the mark goes only in a later update than the one that sets the UUID. Each carries the digest of the config whose
 * identity was checked.
 */
export async function configureVm(
  api: ProxmoxApi,
  claim: Claim,
  blueprint: Blueprint,
  notAfter: number,
): Promise<string[]> {
  const writes = api.until(notAfter);
  let { vm, config } = await locateOurs(api, claim);
  if (config.protection === '1') {
    // Copied from a template, it would forbid dropping the template's cloud-init drive.
    await writes.setConfig(vm, { protection: false, digest: config.digest });
    ({ vm, config } = await locateOurs(api, claim));
  }

  const settings = settingsOf(blueprint, claim);
  const disks = Object.entries(newDisksOf(blueprint, claim.placement.storage)).filter(([key]) => !config[key]);
  const unwanted = [...cloudInitDrives(config), ...(clonesOthersTemplate(blueprint) ? [] : dropped(config, settings))];
  const warnings = await writes.setConfigByTask(vm, {
    ...settings,
    ...Object.fromEntries(disks),
    ...(config.scsihw === 'virtio-scsi-single' && { scsihw: undefined }),
    tags: tagsOf(blueprint),
    delete: unwanted.join(',') || undefined,
    digest: config.digest,
  });

  ({ vm, config } = await locateOurs(api, claim));
  await writes.setConfig(vm, { ...finishOf(blueprint, requireBootDisk(config, claim).key), digest: config.digest });
  return warnings;
}

/** The size is absolute, so a repeat changes nothing. */
export async function resizeDisk(api: ProxmoxApi, claim: Claim, bytes: number, notAfter: number): Promise<string[]> {
  const { vm, config } = await locateOurs(api, claim);
  const disk = requireBootDisk(config, claim);
  if (disk.bytes === bytes) return [];
  if (disk.bytes > bytes) {
    return [
      `The boot disk is ${formatSize(disk.bytes)}, more than the ${formatSize(bytes)} asked for, and cannot shrink.`,
    ];
  }
  return api.until(notAfter).resize(vm, { disk: disk.key, size: formatSize(bytes), digest: config.digest });
}

function requireBootDisk(config: VmConfig, { placement }: Claim): Drive {
  const disk = bootDiskOf(config);
  if (disk) return disk;
  const cure = 'Give its template one, then delete the machine and apply it again.';
  throw new ReasonError('TemplateNotFound', `VM ${placement.vmid} has no boot disk. ${cure}`);
}

/** Proxmox's own cloud-init drive has the same label as our seed, and the guest might read either. */
const cloudInitDrives = (config: VmConfig): string[] =>
  drivesOf(config)
    .filter(({ volid }) => /cloudinit(\.\w+)?$/.test(volid))
    .map(({ key }) => key);

/** What an earlier spec set and the corrected one does not. */
const dropped = (config: VmConfig, settings: Params): string[] =>
  Object.keys(config).filter(
    (key) => (key in settings || /^(net|hostpci)\d+$/.test(key)) && settings[key] === undefined,
  );
