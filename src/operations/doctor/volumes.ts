// What would stop a volume from being kept, or from coming back.
import { volumeNameOf } from '../../core/machine/volumes.ts';
import { explained } from '../../core/reasons.ts';
import type { ProxmoxApi } from '../../proxmox/client/index.ts';
import { listVolumes, type ListedVolume } from '../../proxmox/volumes/list.ts';
import { requireNoSnapshot } from '../../proxmox/volumes/snapshots.ts';
import type { Finding } from './finding.ts';

/** Nothing where there are no volumes. */
export async function checkVolumes(api: ProxmoxApi): Promise<Finding[]> {
  const volumes = await listVolumes(api);
  const warnings = new Set<string>();
  for (const volume of volumes) {
    const warning = await troubleOf(api, volume);
    if (warning) warnings.add(warning);
  }
  if (warnings.size > 0) return [...warnings].map((message) => ({ check: 'volumes', level: 'warning', message }));
  const kept = volumes.filter(({ isKept }) => isKept).length;
  const message = `${volumes.length - kept} attached, and ${kept} kept for machines to come.`;
  return volumes.length > 0 ? [{ check: 'volumes', level: 'ok', message }] : [];
}

async function troubleOf(api: ProxmoxApi, volume: ListedVolume): Promise<string | undefined> {
  const { vm, disk, unread, machine = `VM ${vm.vmid}` } = volume;
  const name = volumeNameOf({ machine, name: volume.name });
  if (unread) return `The volume ${name} cannot be read. ${unread}`;
  if (!disk) return `VM ${vm.vmid} has the marks of the volume ${name}, but not its disk. Retry ${machine}.`;
  const shared = volume.isKept && (await api.diskStorage(vm.host, disk.storage))?.shared;
  if (shared && !(await api.privileges(`/vms/${vm.vmid}`)).includes('VM.Migrate'))
    return `The token lacks VM.Migrate on /vms, so the volume ${name} ties its machine to ${vm.host}, though ${disk.storage} is shared.`;
  return requireNoSnapshot(api, vm, [disk]).then(
    () => undefined,
    (error: unknown) => explained(error).message,
  );
}
