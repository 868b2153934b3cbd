import { storageOf } from '../../core/ids.ts';
import type { Claim } from '../../core/machine/claim.ts';
import { ReasonError } from '../../core/reasons.ts';
import { formatSize } from '../../core/sizes.ts';
import { hasCode } from '../client/errors.ts';
import type { ProxmoxApi } from '../client/index.ts';
import { locate, locateOurs, type OurVm, type Whereabouts } from './locate.ts';
import { drivesOf, isOwnedBy, volumeNameIn, volumeNamesOf } from './read-config.ts';

/** A storage's lock times out rather than queues, so bursts are thinned out here. */
const DESTROYS_PER_HOST = 4;

export function destroyVm(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<string[]> {
  const lane = api.transport.lane(`destroy/${claim.placement.host}`, DESTROYS_PER_HOST);
  return lane(async () => {
    const found = await locate(api, claim);
    if (found.state !== 'ours') return [];
    requireNoVolumes(found);
    const destroy = (): Promise<string[]> => api.until(notAfter).destroy(found.vm);
    const warnings = await destroy().catch(async (error: unknown) => {
      if (!hasCode(error, 'NoSuchStorage')) throw error;
      await detachLostDisks(api, claim, notAfter);
      return destroy();
    });
    // From here on, a VMID in use that the token may not see is a newcomer's.
    const after = (await api.isFree(found.vm.vmid)) ? undefined : await locate(api, { ...claim, stage: 'reserved' });
    if (after?.state === 'ours') throw new ReasonError('ConfigChanged', `VM ${found.vm.vmid} outlived its destroy.`);
    return warnings;
  });
}

/** Every destroy of a VM with disks comes this way. A volume's tag is on the VM from before it arrives until it has left. */
function requireNoVolumes({ vm, config }: OurVm): void {
  const names = volumeNamesOf(config);
  if (names.length === 0) return;
  const message = `VM ${vm.vmid} still has the volume ${names.join(' and ')}, so it is not destroyed. Delete it again.`;
  throw new ReasonError('VolumeBlocked', message);
}

/** Before 9.2, a drive on a storage that is no longer defined fails the whole destroy. */
async function detachLostDisks(api: ProxmoxApi, claim: Claim, notAfter: number): Promise<void> {
  const { vm, config } = await locateOurs(api, claim);
  const lost: string[] = [];
  for (const { key, volid } of drivesOf(config).filter(({ volid }) => volid.includes(':'))) {
    if (!(await api.isStorageDefined(vm.host, storageOf(volid)))) lost.push(key);
  }
  if (lost.length > 0) await api.until(notAfter).setConfig(vm, { delete: lost.join(','), digest: config.digest });
}

export interface OwnDisk {
  /** Such as `scsi0`, or `unused0` for one that is detached. */
  drive: string;
  /** Such as `50G`. */
  size: string;
  storage?: string;
  /** Set for a disk that is kept as a volume: its name in the manifest. */
  volume?: string;
}

/** The disks that are destroyed with a VM, and its volumes. Those of others, such as a CSI driver's, are only detached. */
export async function readOwnDisks(api: ProxmoxApi, claim: Whereabouts): Promise<OwnDisk[]> {
  const found = await locate(api, claim);
  if (found.state !== 'ours') return [];
  const { host, vmid } = found.vm;
  const disks = drivesOf(found.config).filter(({ volid, cdrom }) => !cdrom && isOwnedBy(vmid, volid));
  disks.sort((a, b) => a.key.localeCompare(b.key, 'en', { numeric: true }));
  return Promise.all(
    disks.map(async (disk) => {
      const { key, volid, bytes } = disk;
      const volume = volumeNameIn(found.config, disk);
      const storage = storageOf(volid);
      // The config has no size for a detached disk.
      const listed = bytes > 0 ? [] : await api.volumes(host, storage, { vmid });
      return {
        drive: key,
        size: formatSize(listed.find((one) => one.volid === volid)?.size ?? bytes),
        storage,
        ...(volume && { volume }),
      };
    }),
  );
}
